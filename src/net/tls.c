#include "net/tls.h"

#include <openssl/err.h>
#include <openssl/pem.h>
#include <openssl/ssl.h>
#include <openssl/x509v3.h>
#include <pthread.h>
#include <stdlib.h>

#include "base/address.h"

/* AES-128-GCM first: it is the cheapest wherever the CPU has AES instructions. */
#define TLS13_CIPHERS "TLS_AES_128_GCM_SHA256:TLS_AES_256_GCM_SHA384:TLS_CHACHA20_POLY1305_SHA256"
#define TLS12_CIPHERS "ECDHE+AESGCM+AES128:ECDHE+AESGCM:ECDHE+CHACHA20"
/* A system-wide list may put P-384 first, which makes each handshake several times dearer. */
#if OPENSSL_VERSION_PREREQ(3, 5)
#define GROUPS "?*X25519MLKEM768/*X25519:P-256/P-384:P-521"
#else
#define GROUPS "X25519:P-256:P-384:P-521"
#endif
#define WIRE_HTTP1 "\x08http/1.1"
#define WIRE_HTTP2 "\x02h2"

/* Each identity is parsed into a context of its own, from which connections borrow it. */
struct alternatives {
    size_t count;
    SSL_CTX *contexts[];
};

static int alternatives_index;

static bool fail(struct error *error, const char *what, const char *file)
{
    unsigned long code = ERR_peek_error();
    const char *reason =
        ERR_SYSTEM_ERROR(code) ? strerror(ERR_GET_REASON(code)) : ERR_reason_error_string(code);

    if (ERR_GET_REASON(code) == PEM_R_NO_START_LINE || ERR_GET_LIB(code) == ERR_LIB_OSSL_DECODER)
        reason = "the file holds none in PEM form";
    ERR_clear_error();
    return error_set(error, "cannot use %s%s: %s", what, file, reason == NULL ? "unknown" : reason);
}

static int refuse_passphrase(char *space, int size, int writing, void *argument)
{
    return -1;
}

static SSL_CTX *new_context(const SSL_METHOD *method, const struct tls_identity *identity,
                            struct error *error)
{
    SSL_CTX *context = SSL_CTX_new(method);
    bool ok = context != NULL && SSL_CTX_set_min_proto_version(context, TLS1_2_VERSION) &&
              SSL_CTX_set_ciphersuites(context, TLS13_CIPHERS) &&
              SSL_CTX_set1_groups_list(context, GROUPS) &&
              SSL_CTX_set_cipher_list(context, TLS12_CIPHERS);

    if (!ok) {
        fail(error, "TLS", "");
    } else if (identity != NULL) {
        SSL_CTX_set_default_passwd_cb(context, refuse_passphrase);
        if (!SSL_CTX_use_certificate_chain_file(context, identity->certificate))
            ok = fail(error, "the certificate ", identity->certificate);
        else if (!SSL_CTX_use_PrivateKey_file(context, identity->key, SSL_FILETYPE_PEM) ||
                 !SSL_CTX_check_private_key(context))
            ok = fail(error, "the key ", identity->key);
    }
    if (!ok) {
        SSL_CTX_free(context);
        return NULL;
    }
    SSL_CTX_set_options(context, SSL_OP_NO_RENEGOTIATION | SSL_OP_CIPHER_SERVER_PREFERENCE |
                                     SSL_OP_PRIORITIZE_CHACHA);
    SSL_CTX_set_mode(context, SSL_MODE_RELEASE_BUFFERS | SSL_MODE_NO_AUTO_CHAIN);
    /* Tickets resume sessions without a cache that all threads would have to lock. */
    SSL_CTX_set_session_cache_mode(context, SSL_SESS_CACHE_OFF);
    return context;
}

/* By our preference, since Node lists HTTP/1.1 first. */
static int choose_protocol(SSL *ssl, const unsigned char **chosen, unsigned char *chosen_size,
                           const unsigned char *offered, unsigned offered_size, void *argument)
{
    static const unsigned char ours[] = WIRE_HTTP2 WIRE_HTTP1;
    int outcome = SSL_select_next_proto((unsigned char **)chosen, chosen_size, ours,
                                        sizeof ours - 1, offered, offered_size);

    return outcome == OPENSSL_NPN_NEGOTIATED ? SSL_TLSEXT_ERR_OK : SSL_TLSEXT_ERR_NOACK;
}

/* Offers every match, so that OpenSSL can choose between an RSA and an ECDSA one. */
static int choose_certificates(SSL *ssl, void *argument)
{
    const struct alternatives *alternatives = argument;
    const char *name = SSL_get_servername(ssl, TLSEXT_NAMETYPE_host_name);
    bool cleared = false;

    for (size_t i = alternatives->count; name != NULL && i-- > 0;) {
        SSL_CTX *context = alternatives->contexts[i];
        X509 *certificate = SSL_CTX_get0_certificate(context);
        STACK_OF(X509) *chain = NULL;

        if (X509_check_host(certificate, name, 0, 0, NULL) != 1)
            continue;
        if (!cleared)
            SSL_certs_clear(ssl);
        cleared = true;
        SSL_CTX_get0_chain_certs(context, &chain);
        if (!SSL_use_cert_and_key(ssl, certificate, SSL_CTX_get0_privatekey(context), chain, 1))
            return 0;
    }
    return 1;
}

static void free_alternatives(void *context, void *pointer, CRYPTO_EX_DATA *data, int index,
                              long number, void *argument)
{
    struct alternatives *alternatives = pointer;

    for (size_t i = 0; alternatives != NULL && i < alternatives->count; i++)
        SSL_CTX_free(alternatives->contexts[i]);
    free(alternatives);
}

static void register_alternatives(void)
{
    alternatives_index = SSL_CTX_get_ex_new_index(0, NULL, NULL, NULL, free_alternatives);
}

static bool add_alternatives(SSL_CTX *context, const struct tls_identity *identities, size_t count,
                             struct error *error)
{
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    struct alternatives *alternatives = calloc(1, sizeof *alternatives + count * sizeof(SSL_CTX *));

    pthread_once(&once, register_alternatives);
    if (alternatives == NULL || !SSL_CTX_set_ex_data(context, alternatives_index, alternatives)) {
        free(alternatives);
        return error_set(error, "out of memory");
    }
    alternatives->count = count;
    for (size_t i = 0; i < count; i++) {
        alternatives->contexts[i] = new_context(TLS_server_method(), &identities[i], error);
        if (alternatives->contexts[i] == NULL)
            return false;
    }
    SSL_CTX_set_cert_cb(context, choose_certificates, alternatives);
    return true;
}

SSL_CTX *tls_server_context(const struct tls_identity *identities, size_t count,
                            struct error *error)
{
    SSL_CTX *context = new_context(TLS_server_method(), &identities[0], error);

    if (context == NULL || (count > 1 && !add_alternatives(context, identities, count, error))) {
        SSL_CTX_free(context);
        return NULL;
    }
    SSL_CTX_set_alpn_select_cb(context, choose_protocol, NULL);
    SSL_CTX_set_num_tickets(context, 1);
    return context;
}

SSL_CTX *tls_client_context(const char *ca_file, const struct tls_identity *identity,
                            struct error *error)
{
    SSL_CTX *context = new_context(TLS_client_method(), identity, error);

    if (context != NULL && !(ca_file == NULL ? SSL_CTX_set_default_verify_paths(context)
                                             : SSL_CTX_load_verify_file(context, ca_file))) {
        fail(error, "the trusted certificates ", ca_file == NULL ? "of the system" : ca_file);
        SSL_CTX_free(context);
        return NULL;
    }
    ERR_clear_error();
    return context;
}

SSL_CTX *tls_client_context_trusting(struct slice pem, const char *source, struct error *error)
{
    SSL_CTX *context = new_context(TLS_client_method(), NULL, error);
    BIO *text = BIO_new_mem_buf(pem.data, (int)pem.size);
    size_t count = 0;

    for (X509 *root; context != NULL && text != NULL &&
                     (root = PEM_read_bio_X509(text, NULL, refuse_passphrase, NULL)) != NULL;) {
        count += X509_STORE_add_cert(SSL_CTX_get_cert_store(context), root) == 1;
        X509_free(root);
    }
    BIO_free(text);
    if (context != NULL && count == 0) {
        fail(error, "the trusted certificates ", source);
        SSL_CTX_free(context);
        return NULL;
    }
    ERR_clear_error();
    return context;
}

void tls_context_hold(SSL_CTX *context)
{
    if (context != NULL)
        SSL_CTX_up_ref(context);
}

void tls_context_release(SSL_CTX *context)
{
    SSL_CTX_free(context);
}

/* An error left in the thread's queue would be blamed on another connection. */
static SSL *discard(SSL *ssl)
{
    SSL_free(ssl);
    ERR_clear_error();
    return NULL;
}

/* Since OpenSSL 3.2, taking a role allocates. A failure shows only in the state, and any further
 * use would crash. */
static SSL *in_role(SSL *ssl, void (*take_role)(SSL *))
{
    if (ssl == NULL)
        return discard(ssl);
    take_role(ssl);
    return SSL_in_before(ssl) ? ssl : discard(ssl);
}

SSL *tls_accept(SSL_CTX *context)
{
    return in_role(SSL_new(context), SSL_set_accept_state);
}

SSL *tls_connect(const struct tls_peer *peer)
{
    struct slice offer = peer->protocol == ALPN_HTTP2 ? SLICE(WIRE_HTTP2) : SLICE(WIRE_HTTP1);
    SSL *ssl = SSL_new(peer->context);
    struct address literal;

    /* SSL_set1_host() takes IP addresses too; SNI does not. */
    if (ssl == NULL || !SSL_set1_host(ssl, peer->server_name) ||
        (!address_parse_ip(slice_of(peer->server_name), &literal) &&
         !SSL_set_tlsext_host_name(ssl, peer->server_name)) ||
        (peer->protocol != ALPN_NONE &&
         SSL_set_alpn_protos(ssl, (const unsigned char *)offer.data, (unsigned)offer.size) != 0))
        return discard(ssl);
    SSL_set_verify(ssl, peer->skip_verify ? SSL_VERIFY_NONE : SSL_VERIFY_PEER, NULL);
    return in_role(ssl, SSL_set_connect_state);
}

bool tls_is_established(const SSL *ssl)
{
    return SSL_is_init_finished(ssl);
}

bool tls_chose_http2(const SSL *ssl)
{
    const unsigned char *name;
    unsigned size;

    SSL_get0_alpn_selected(ssl, &name, &size);
    return slice_equals((struct slice){ (const char *)name, size }, SLICE("h2"));
}

/* Giving a key a type anew is the way to empty it while the connection still refers to it. */
static void empty_key(EVP_PKEY *key)
{
    if (key != NULL && !EVP_PKEY_set_type(key, EVP_PKEY_X25519))
        ERR_clear_error();
    EVP_PKEY_free(key);
}

/* With renegotiation off, nothing uses the key exchange's two keys again. */
void tls_forget_handshake(SSL *ssl)
{
    EVP_PKEY *ours = NULL, *theirs = NULL;

    SSL_get_tmp_key(ssl, &ours);
    SSL_get_peer_tmp_key(ssl, &theirs);
    empty_key(ours);
    empty_key(theirs);
}
