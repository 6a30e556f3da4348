#include "profiles/kruise/kube.h"

#include <errno.h>
#include <stdio.h>
#include <stdlib.h>

#include "base/json_text.h"
#include "http/syntax.h"

enum {
    CONNECT_TIMEOUT_MS = 5000,
    REPLY_MAX = 128 * 1024 * 1024,
};

struct kube_client {
    const struct kube_options *options;
    struct http_client *http;
};

struct kube_client *kube_client_new(const struct kube_options *options, size_t max_connections,
                                    uint64_t timeout_ms)
{
    struct kube_client *client = malloc(sizeof *client);

    if (client == NULL)
        return NULL;
    client->options = options;
    client->http = http_client_new(&(struct http_client_options){
        .server = { options->server.host,
                    options->server.port,
                    GUARD_NONE,
                    CONNECT_TIMEOUT_MS,
                    { options->tls } },
        .max_connections = max_connections,
        .timeout_ms = timeout_ms,
        .max_reply_size = REPLY_MAX,
    });
    if (client->http != NULL)
        return client;
    free(client);
    return NULL;
}

void kube_client_free(struct kube_client *client)
{
    if (client != NULL)
        http_client_free(client->http);
    free(client);
}

static bool read_bearer(const char *path, struct buffer *bearer, struct error *error)
{
    FILE *file = fopen(path, "re");
    char word[16 * 1024];

    if (file == NULL)
        return error_set(error, "cannot read %s: %s", path, strerror(errno));
    struct slice token =
        slice_without_bom(slice_of(fscanf(file, " %16383s", word) == 1 ? word : ""));

    fclose(file);
    if (token.size == 0 || span_target(token) != token.size)
        return error_set(error, "%s holds no token", path);
    buffer_append(bearer, SLICE("Bearer "));
    buffer_append(bearer, token);
    return true;
}

static struct http_call *call(struct kube_client *client, struct buffer *target, http_done_fn *done,
                              const struct http_reader *reader, void *owner, struct error *error)
{
    struct head head = { .method = SLICE("GET"), .target = buffer_view(target) };
    struct buffer bearer = { 0 };
    struct http_call *made = NULL;

    if (client->options->tls == NULL || read_bearer(client->options->token_file, &bearer, error)) {
        head_add_known(&head, FIELD_ACCEPT, SLICE("application/json"));
        head_add(&head, SLICE("User-Agent"), SLICE("sandgate"));
        if (buffer_size(&bearer) > 0)
            head_add_known(&head, FIELD_AUTHORIZATION, buffer_view(&bearer));
        if (!head.failed && !target->failed && !bearer.failed)
            made = reader != NULL
                       ? http_client_stream(client->http, &head, SLICE(""), reader, owner)
                       : http_client_call(client->http, &head, SLICE(""), done, owner);
        if (made == NULL)
            error_set(error, "out of memory");
    }
    head_release(&head);
    buffer_clear(&bearer);
    buffer_clear(target);
    return made;
}

struct http_call *kube_get(struct kube_client *client, struct buffer *target, http_done_fn *done,
                           void *owner, struct error *error)
{
    return call(client, target, done, NULL, owner, error);
}

struct http_call *kube_stream(struct kube_client *client, struct buffer *target,
                              const struct http_reader *reader, void *owner, struct error *error)
{
    return call(client, target, NULL, reader, owner, error);
}

json_t *kube_parse(struct slice text)
{
    json_t *json = json_loadb(text.data, text.size, JSON_ALLOW_NUL | JSON_DECODE_INT_AS_REAL, NULL);

    if (json_is_object(json))
        return json;
    json_decref(json);
    return NULL;
}

json_t *kube_reply_object(const struct http_reply *reply, struct error *error)
{
    if (reply->head == NULL) {
        error_set(error, "%s", reply->failure);
        return NULL;
    }
    json_t *json = kube_parse(reply->body);

    if (reply->head->status == 200) {
        if (json == NULL)
            error_set(error, "the reply is not a JSON object");
        return json;
    }
    struct slice message = json_text_at(json, "message");

    error_set(error, "status %u%s%.*s", reply->head->status, message.size > 0 ? ": " : "",
              SLICE_ARGS(message));
    json_decref(json);
    return NULL;
}
