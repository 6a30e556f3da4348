/* The process's current keys, and each thread's memory of the tokens that they have verified. A
 * token that was seen before costs a hash, and takes no lock. Thread-safe. */
#ifndef SANDGATE_PROFILES_KRUISE_VERIFIER_H
#define SANDGATE_PROFILES_KRUISE_VERIFIER_H

#include "profiles/kruise/jwt.h"

/* Takes the caller's reference, and has all threads forget their tokens. Accepts NULL. */
void verifier_use_keys(struct key_set *keys);
bool verifier_has_keys(void);
/* Has a token named a key that we lack, since the last call? */
bool verifier_take_doubt(void);

enum jwt_verdict verifier_check(struct slice token, const struct jwt_demand *demand);

#endif
