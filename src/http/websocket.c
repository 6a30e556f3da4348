#include "http/websocket.h"

#include <openssl/evp.h>
#include <openssl/rand.h>
#include <openssl/sha.h>

#define ACCEPT_SUFFIX "258EAFA5-E914-47DA-95CA-C5AB0DC85B11"

enum {
    NONCE_SIZE = 16,
    ACCEPT_SPACE = 29
};

static struct slice base64(char *space, const unsigned char *bytes, int size)
{
    return (struct slice){ space, (size_t)EVP_EncodeBlock((unsigned char *)space, bytes, size) };
}

void websocket_add_key(struct head *request, char space[WEBSOCKET_KEY_SPACE])
{
    unsigned char nonce[NONCE_SIZE] = { 0 };

    request->failed |= RAND_bytes(nonce, sizeof nonce) != 1;
    head_remove(request, FIELD_BIT(FIELD_WEBSOCKET_KEY));
    head_add_known(request, FIELD_WEBSOCKET_KEY, base64(space, nonce, sizeof nonce));
}

bool websocket_is_accepted(const struct head *request, const struct head *reply)
{
    struct slice key = slice_first(head_value(request, FIELD_WEBSOCKET_KEY), WEBSOCKET_KEY_SPACE);
    char text[WEBSOCKET_KEY_SPACE + sizeof ACCEPT_SUFFIX], accept[ACCEPT_SPACE];
    char *end = slice_copy(slice_copy(text, key), SLICE(ACCEPT_SUFFIX));
    unsigned char digest[SHA_DIGEST_LENGTH];

    return SHA1((unsigned char *)text, (size_t)(end - text), digest) != NULL &&
           slice_equals(head_value(reply, FIELD_WEBSOCKET_ACCEPT),
                        base64(accept, digest, sizeof digest));
}
