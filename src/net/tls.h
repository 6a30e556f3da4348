/* TLS contexts: certificates, trust and protocol choices. They do not change once made, may be
 * used from any thread, and are counted: each connection keeps its context alive. */
#ifndef SANDGATE_NET_TLS_H
#define SANDGATE_NET_TLS_H

#include <openssl/types.h>

#include "base/error.h"
#include "base/slice.h"

/* PEM files. The certificate file may go on with its chain. */
struct tls_identity {
    const char *certificate, *key;
};

/* Serves the identities that match the client's SNI, or else the first. NULL on failure. */
SSL_CTX *tls_server_context(const struct tls_identity *identities, size_t count,
                            struct error *error);
/* Trusts ca_file, or the system's roots if it is NULL. identity may be NULL. */
SSL_CTX *tls_client_context(const char *ca_file, const struct tls_identity *identity,
                            struct error *error);
/* Trusts only the certificates in this PEM text, which has its name from source. */
SSL_CTX *tls_client_context_trusting(struct slice pem, const char *source, struct error *error);
/* Both accept NULL. */
void tls_context_hold(SSL_CTX *context);
void tls_context_release(SSL_CTX *context);

struct tls_peer {
    SSL_CTX *context;        /* NULL for cleartext */
    const char *server_name; /* a name or an IP address, which the certificate must bear */
    bool skip_verify;
    enum {
        ALPN_NONE,
        ALPN_HTTP1,
        ALPN_HTTP2
    } protocol;
};

/* Both return NULL when memory has run out. */
SSL *tls_accept(SSL_CTX *context);
SSL *tls_connect(const struct tls_peer *peer);

bool tls_is_established(const SSL *ssl);
bool tls_chose_http2(const SSL *ssl);
/* Once established: frees what only the handshake needed. */
void tls_forget_handshake(SSL *ssl);

#endif
