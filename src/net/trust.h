/* Trusted certificates that come as text, where there is no file to name. */
#ifndef SANDGATE_NET_TRUST_H
#define SANDGATE_NET_TRUST_H

#include <openssl/types.h>

#include "base/error.h"

/* From base64 of a PEM file, which may be broken into lines. The caller owns the store, which is
 * NULL unless there is at least one certificate. */
X509_STORE *trust_from_base64(const char *text, struct error *error);
/* Has a context that is not in use yet trust those certificates alone. */
bool trust_only(SSL_CTX *context, const char *base64, struct error *error);

#endif
