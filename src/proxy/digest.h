/* SHA-256 and its HMAC, cheap enough for every request: no allocation, and no lock. */
#ifndef SANDGATE_PROXY_DIGEST_H
#define SANDGATE_PROXY_DIGEST_H

#include "base/slice.h"

enum {
    DIGEST_SIZE = 32,
    DIGEST_HEX_SIZE = 2 * DIGEST_SIZE
};

void digest_sha256(struct slice bytes, uint8_t digest[DIGEST_SIZE]);
void digest_hmac(struct slice key, struct slice bytes, uint8_t digest[DIGEST_SIZE]);
/* In lower case. Returns the place after it. */
char *digest_put_hex(char *at, const uint8_t digest[DIGEST_SIZE]);

#endif
