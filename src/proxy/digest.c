/* OpenSSL's current interfaces allocate, and look the algorithm up under a lock, on each use. */
#define OPENSSL_SUPPRESS_DEPRECATED

#include "proxy/digest.h"

#include <openssl/sha.h>

static void hash_two(struct slice first, struct slice second, uint8_t digest[DIGEST_SIZE])
{
    SHA256_CTX sha;

    SHA256_Init(&sha);
    SHA256_Update(&sha, first.data, first.size);
    SHA256_Update(&sha, second.data, second.size);
    SHA256_Final(digest, &sha);
}

void digest_sha256(struct slice bytes, uint8_t digest[DIGEST_SIZE])
{
    hash_two(bytes, SLICE(""), digest);
}

static void hash_keyed(struct slice key, char pad, struct slice bytes, uint8_t digest[DIGEST_SIZE])
{
    char block[SHA256_CBLOCK] = { 0 };

    if (key.size > sizeof block)
        digest_sha256(key, (uint8_t *)block);
    else
        slice_copy(block, key);
    for (size_t i = 0; i < sizeof block; i++)
        block[i] = (char)(block[i] ^ pad);
    hash_two((struct slice){ block, sizeof block }, bytes, digest);
}

void digest_hmac(struct slice key, struct slice bytes, uint8_t digest[DIGEST_SIZE])
{
    uint8_t inner[DIGEST_SIZE];

    hash_keyed(key, 0x36, bytes, inner);
    hash_keyed(key, 0x5c, (struct slice){ (const char *)inner, sizeof inner }, digest);
}

char *digest_put_hex(char *at, const uint8_t digest[DIGEST_SIZE])
{
    for (size_t i = 0; i < DIGEST_SIZE; i++) {
        *at++ = hex_digit(digest[i] / 16);
        *at++ = hex_digit(digest[i]);
    }
    return at;
}
