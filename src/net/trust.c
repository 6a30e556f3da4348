#include "net/trust.h"

#include <openssl/err.h>
#include <openssl/evp.h>
#include <openssl/pem.h>
#include <openssl/ssl.h>
#include <stdlib.h>
#include <string.h>

/* Returns the size, which is 0 for text that is not base64. */
static int decode_base64(unsigned char *to, const char *text, size_t text_size)
{
    EVP_ENCODE_CTX *decoder = EVP_ENCODE_CTX_new();
    int size = 0, rest = 0;

    if (decoder == NULL)
        return 0;
    EVP_DecodeInit(decoder);
    bool ok =
        EVP_DecodeUpdate(decoder, to, &size, (const unsigned char *)text, (int)text_size) >= 0 &&
        EVP_DecodeFinal(decoder, to + size, &rest) > 0;

    EVP_ENCODE_CTX_free(decoder);
    return ok ? size + rest : 0;
}

static bool add_certificates(X509_STORE *store, const unsigned char *pem, int size)
{
    BIO *input = BIO_new_mem_buf(pem, size);
    bool added = false;

    for (X509 *next;
         input != NULL && (next = PEM_read_bio_X509(input, NULL, NULL, NULL)) != NULL;) {
        added |= X509_STORE_add_cert(store, next) == 1;
        X509_free(next);
    }
    BIO_free(input);
    return added;
}

X509_STORE *trust_from_base64(const char *text, struct error *error)
{
    size_t size = strlen(text);
    unsigned char *pem = malloc(size + 1);
    X509_STORE *store = X509_STORE_new();
    bool ok = pem == NULL || store == NULL
                  ? error_set(error, "out of memory")
                  : add_certificates(store, pem, decode_base64(pem, text, size)) ||
                        error_set(error, "expected base64 of PEM certificates");

    ERR_clear_error();
    free(pem);
    if (ok)
        return store;
    X509_STORE_free(store);
    return NULL;
}

bool trust_only(SSL_CTX *context, const char *base64, struct error *error)
{
    X509_STORE *store = trust_from_base64(base64, error);

    if (store != NULL)
        SSL_CTX_set_cert_store(context, store);
    return store != NULL;
}
