/* The cluster's Sandbox objects as far as we know them. News of an object may come from a list, the
 * watch or a single read, in any order; the mirror keeps the newest, and has each change in the
 * embedded store before it returns. It belongs to one thread. */
#ifndef SANDGATE_PROFILES_KRUISE_MIRROR_H
#define SANDGATE_PROFILES_KRUISE_MIRROR_H

#include "profiles/kruise/object.h"
#include "store/embedded.h"

struct mirror;

enum news {
    NEWS_LISTED,
    NEWS_CHANGED,
    NEWS_DELETED,
    NEWS_READ
};

/* NULL when memory has run out. */
struct mirror *mirror_new(struct embedded *store);
/* Leaves the store as it is. Accepts NULL. */
void mirror_free(struct mirror *mirror);

/* Stale news and invalid objects are ignored. False when memory has run out: only a new list then
 * makes the mirror true again. */
bool mirror_learn(struct mirror *mirror, enum news news, const json_t *object);

/* Before a list is asked for. It overrules all that is known by then, whatever the versions, since
 * a cluster that was restored from a backup counts them again. */
void mirror_begin_list(struct mirror *mirror);
/* After its last page: drops what it lacked. False as above. */
bool mirror_end_list(struct mirror *mirror, struct slice version);

enum sandbox_state mirror_state(const struct mirror *mirror, struct slice id);
/* "namespace/name" of the object that has this ID, or empty. Valid until the next change. */
struct slice mirror_key(const struct mirror *mirror, struct slice id);

#endif
