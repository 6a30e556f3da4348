#include "net/tickets.h"

#include <ctype.h>
#include <endian.h>
#include <errno.h>
#include <openssl/core_names.h>
#include <openssl/rand.h>
#include <openssl/ssl.h>
#include <pthread.h>
#include <stdio.h>
#include <string.h>

#include "base/clock.h"

enum {
    SECRET_FILE_MAX = 4096,
    /* What OpenSSL wants from the callback. */
    TICKET_UNUSABLE = 0,
    TICKET_GOOD = 1,
    TICKET_GOOD_BUT_RENEW = 2,
    TICKET_FAILURE = -1,
};

/* The 16 bytes by which a ticket names its key. */
struct key_name {
    uint64_t period; /* big-endian */
    uint8_t tag[8];
};

/* One SHA-512 digest, cut up. */
union key {
    uint8_t digest[64];
    struct {
        uint8_t tag[8], cipher[16], mac[32];
    };
};

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static struct ticket_options configured;
static struct own_ticket_secrets own;

/* Fetched once, since each fetch takes a lock that all threads share. */
static EVP_MD *sha512;
static EVP_CIPHER *aes;

static bool digest_secret(const char *bytes, size_t size, struct ticket_secret *secret,
                          struct error *error)
{
    if (size > SECRET_FILE_MAX)
        return error_set(error, "it has more than %d bytes", SECRET_FILE_MAX);
    for (; size > 0 && isspace((unsigned char)bytes[0]); size--)
        bytes++;
    while (size > 0 && isspace((unsigned char)bytes[size - 1]))
        size--;
    if (size < TICKET_SECRET_SIZE)
        return error_set(error, "it has fewer than %d bytes; `openssl rand -hex 32` makes one",
                         TICKET_SECRET_SIZE);
    return EVP_Q_digest(NULL, "SHA256", NULL, bytes, size, secret->bytes, NULL) ||
           error_set(error, "out of memory");
}

static bool read_secret(const char *path, struct ticket_secret *secret, struct error *error)
{
    char bytes[SECRET_FILE_MAX + 1];
    FILE *file = fopen(path, "re");

    if (file == NULL)
        return error_set(error, "%s", strerror(errno));
    size_t size = fread(bytes, 1, sizeof bytes, file);
    bool ok = ferror(file) ? error_set(error, "%s", strerror(errno))
                           : digest_secret(bytes, size, secret, error);

    fclose(file);
    return ok;
}

bool tickets_read_secret(struct ticket_options *options, const char *file, struct error *error)
{
    if (options->secret_count == TICKET_SECRETS_MAX)
        return error_set(error, "there can be at most %d ticket secrets", TICKET_SECRETS_MAX);
    return read_secret(file, &options->secrets[options->secret_count++], error) ||
           error_set(error, "cannot use the ticket secret %s: %s", file, error->text);
}

void tickets_configure(const struct ticket_options *options)
{
    pthread_mutex_lock(&lock);
    configured = *options;
    pthread_mutex_unlock(&lock);
}

struct own_ticket_secrets tickets_export(void)
{
    pthread_mutex_lock(&lock);
    struct own_ticket_secrets copy = own;

    pthread_mutex_unlock(&lock);
    return copy;
}

void tickets_import(const struct own_ticket_secrets *secrets)
{
    pthread_mutex_lock(&lock);
    own = *secrets;
    pthread_mutex_unlock(&lock);
}

/* Under the lock. */
static size_t add_own_secret(uint64_t period, bool may_draw, struct ticket_secret *secret)
{
    size_t slot = period % 2;

    if (may_draw && own.periods[slot] != period &&
        RAND_priv_bytes(own.secrets[slot].bytes, TICKET_SECRET_SIZE) == 1)
        own.periods[slot] = period;
    *secret = own.secrets[slot];
    return own.periods[slot] == period;
}

/* Fills in the secrets that may have sealed this ticket, or for NULL may seal one now, and returns
 * the present period. */
static uint64_t choose_secrets(const struct key_name *name, struct ticket_options *chosen)
{
    pthread_mutex_lock(&lock);
    uint64_t now = clock_unix_ms() / configured.rotation_ms;
    uint64_t period = name == NULL ? now : be64toh(name->period);

    *chosen = configured;
    /* The next period is allowed for a replica whose clock is ahead. */
    if (period < now - 1 || period > now + 1)
        chosen->secret_count = 0;
    else if (configured.secret_count == 0)
        chosen->secret_count = add_own_secret(period, name == NULL, &chosen->secrets[0]);
    pthread_mutex_unlock(&lock);
    return now;
}

static bool derive(const struct ticket_secret *secret, const struct key_name *name, union key *key)
{
    struct {
        struct ticket_secret secret;
        uint64_t period;
    } input = { *secret, name->period };

    return EVP_Digest(&input, sizeof input, key->digest, NULL, sha512, NULL);
}

static bool use_key(const union key *key, const unsigned char *iv, EVP_CIPHER_CTX *cipher,
                    EVP_MAC_CTX *mac, bool sealing)
{
    OSSL_PARAM parameters[] = {
        OSSL_PARAM_construct_octet_string(OSSL_MAC_PARAM_KEY, (void *)key->mac, sizeof key->mac),
        OSSL_PARAM_construct_utf8_string(OSSL_MAC_PARAM_DIGEST, "SHA256", 0),
        OSSL_PARAM_construct_end(),
    };

    return EVP_CipherInit_ex2(cipher, aes, key->cipher, iv, sealing, NULL) &&
           EVP_MAC_CTX_set_params(mac, parameters);
}

static int seal_ticket(unsigned char *name_bytes, unsigned char *iv, EVP_CIPHER_CTX *cipher,
                       EVP_MAC_CTX *mac)
{
    struct ticket_options chosen;
    struct key_name name = { .period = htobe64(choose_secrets(NULL, &chosen)) };
    union key key;

    if (chosen.secret_count == 0 || !derive(&chosen.secrets[0], &name, &key) ||
        RAND_bytes(iv, EVP_CIPHER_get_iv_length(aes)) != 1 || !use_key(&key, iv, cipher, mac, true))
        return TICKET_FAILURE;
    memcpy(name.tag, key.tag, sizeof name.tag);
    memcpy(name_bytes, &name, sizeof name);
    return TICKET_GOOD;
}

static int open_ticket(const SSL *ssl, const unsigned char *name_bytes, const unsigned char *iv,
                       EVP_CIPHER_CTX *cipher, EVP_MAC_CTX *mac)
{
    struct ticket_options chosen;
    struct key_name name;
    union key key;

    memcpy(&name, name_bytes, sizeof name);
    uint64_t now = choose_secrets(&name, &chosen);

    for (size_t i = 0; i < chosen.secret_count; i++) {
        if (!derive(&chosen.secrets[i], &name, &key) ||
            CRYPTO_memcmp(key.tag, name.tag, sizeof name.tag) != 0)
            continue;
        if (!use_key(&key, iv, cipher, mac, false))
            return TICKET_FAILURE;
        /* A TLS 1.3 client uses each ticket once. */
        bool lasts = i == 0 && be64toh(name.period) >= now && SSL_version(ssl) < TLS1_3_VERSION;

        return lasts ? TICKET_GOOD : TICKET_GOOD_BUT_RENEW;
    }
    return TICKET_UNUSABLE;
}

static int on_ticket(SSL *ssl, unsigned char *name, unsigned char *iv, EVP_CIPHER_CTX *cipher,
                     EVP_MAC_CTX *mac, int sealing)
{
    return sealing ? seal_ticket(name, iv, cipher, mac) : open_ticket(ssl, name, iv, cipher, mac);
}

static void fetch_algorithms(void)
{
    sha512 = EVP_MD_fetch(NULL, "SHA512", NULL);
    aes = EVP_CIPHER_fetch(NULL, "AES-128-CBC", NULL);
}

bool tickets_enable(SSL_CTX *context)
{
    static pthread_once_t once = PTHREAD_ONCE_INIT;

    pthread_once(&once, fetch_algorithms);
    return sha512 != NULL && aes != NULL &&
           SSL_CTX_set_tlsext_ticket_key_evp_cb(context, on_ticket);
}
