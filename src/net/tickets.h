/* The keys that seal TLS session tickets. They belong to the process, so sessions outlive a
 * context. Each period of wall-clock time has its own key, derived from a secret: replicas that
 * share the secret rotate together without talking. Thread-safe. */
#ifndef SANDGATE_NET_TICKETS_H
#define SANDGATE_NET_TICKETS_H

#include <openssl/types.h>
#include <stddef.h>
#include <stdint.h>

#include "base/error.h"

enum {
    TICKET_SECRET_SIZE = 32,
    TICKET_SECRETS_MAX = 4
};

struct ticket_secret {
    uint8_t bytes[TICKET_SECRET_SIZE];
};

struct ticket_options {
    uint64_t rotation_ms;
    /* The first seals, and all open. With none, the process draws its own. */
    struct ticket_secret secrets[TICKET_SECRETS_MAX];
    size_t secret_count;
};

/* The process's own secrets: one for each of the last two periods, so that older tickets cannot be
 * opened even by someone who has our memory. */
struct own_ticket_secrets {
    uint64_t periods[2];
    struct ticket_secret secrets[2];
};

/* Appends the file's secret. White space at its ends does not count. */
bool tickets_read_secret(struct ticket_options *options, const char *file, struct error *error);
/* Before the first handshake, and again at any time. */
void tickets_configure(const struct ticket_options *options);
bool tickets_enable(SSL_CTX *context);

/* To carry sessions over to another process. */
struct own_ticket_secrets tickets_export(void);
void tickets_import(const struct own_ticket_secrets *secrets);

#endif
