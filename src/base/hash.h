/* SipHash-1-3 under a key drawn at start-up, so that peers cannot choose colliding keys. */
#ifndef SANDGATE_BASE_HASH_H
#define SANDGATE_BASE_HASH_H

#include "base/slice.h"

uint64_t hash_bytes(struct slice bytes);

#endif
