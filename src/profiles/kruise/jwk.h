/* An identity provider's public keys, and the signatures that they check (RFC 7517 and 7518).
 * A set never changes once it has been read, so threads share it freely. */
#ifndef SANDGATE_PROFILES_KRUISE_JWK_H
#define SANDGATE_PROFILES_KRUISE_JWK_H

#include <jansson.h>

#include "base/buffer.h"
#include "base/error.h"

struct key_set;

/* From a JWKS document. One key that is unfit to check signatures refuses the whole set. */
struct key_set *key_set_read(const json_t *document, struct slice issuer, struct error *error);
/* Sets are counted, atomically. Both accept NULL. */
struct key_set *key_set_retain(struct key_set *set);
void key_set_release(struct key_set *set);

struct slice key_set_issuer(const struct key_set *set);
bool key_set_has(const struct key_set *set, struct slice key_id);
/* False also for an algorithm that is not this key's. */
bool key_set_verifies(const struct key_set *set, struct slice key_id, struct slice algorithm,
                      struct slice message, struct slice signature);

/* Appends what unpadded base64url text stands for. */
bool base64url_decode(struct slice text, struct buffer *bytes);

#endif
