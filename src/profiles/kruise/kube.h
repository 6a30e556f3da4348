/* Reads from the Kubernetes API server, as a service account. It belongs to one thread. */
#ifndef SANDGATE_PROFILES_KRUISE_KUBE_H
#define SANDGATE_PROFILES_KRUISE_KUBE_H

#include <jansson.h>

#include "base/buffer.h"
#include "http/client.h"
#include "http/url.h"

struct kube_options {
    struct http_origin server;
    SSL_CTX *tls;           /* NULL for cleartext, where no token is sent */
    const char *token_file; /* read for each call, since the kubelet rotates it */
};

struct kube_client;

/* The options must outlive it. NULL when memory has run out. */
struct kube_client *kube_client_new(const struct kube_options *options, size_t max_connections,
                                    uint64_t timeout_ms);
/* Cancel its calls first. Accepts NULL. */
void kube_client_free(struct kube_client *client);

/* As http_client_call() and http_client_stream(), for a GET. Both clear the target. */
struct http_call *kube_get(struct kube_client *client, struct buffer *target, http_done_fn *done,
                           void *owner, struct error *error);
struct http_call *kube_stream(struct kube_client *client, struct buffer *target,
                              const struct http_reader *reader, void *owner, struct error *error);

/* Takes whatever the API server may have stored. NULL for anything but a JSON object. */
json_t *kube_parse(struct slice text);
/* The object in a reply with status 200; otherwise NULL, with the server's own reason. */
json_t *kube_reply_object(const struct http_reply *reply, struct error *error);

#endif
