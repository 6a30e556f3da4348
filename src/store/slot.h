/* How Redis Cluster divides keys among its slots. */
#ifndef SANDGATE_STORE_SLOT_H
#define SANDGATE_STORE_SLOT_H

#include "base/slice.h"

enum {
    SLOT_COUNT = 16384
};

/* The part of the key that decides its slot: its {hash tag}, or else all of it. */
struct slice key_tag(struct slice key);
uint16_t key_slot(struct slice key);

#endif
