/* How far a word is from the one that was meant. Letter case, and `_` for `-`, do not count. */
#ifndef SANDGATE_APP_SPELLING_H
#define SANDGATE_APP_SPELLING_H

#include "base/slice.h"

/* The number of letters added, dropped, changed or swapped. Only the first 64 of each count. */
size_t spelling_distance(struct slice a, struct slice b);

#endif
