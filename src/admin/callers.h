/* Who may call the admin API: the digests of the tokens, and what each is limited to. A set gets
 * no more tokens once it is in use, and is counted, so that a call outlives a reload. */
#ifndef SANDGATE_ADMIN_CALLERS_H
#define SANDGATE_ADMIN_CALLERS_H

#include "base/address.h"
#include "base/error.h"

struct caller {
    const char *owner; /* NULL for one who may act for every owner */
    /* Where its routes may lead; anywhere if there are none. */
    const struct network *networks;
    size_t network_count;
};

static inline bool caller_is_limited(const struct caller *caller)
{
    return caller->owner != NULL || caller->network_count > 0;
}

/* May it see and change what belongs to this owner, which is NULL for nobody? */
bool caller_owns(const struct caller *caller, const char *owner);
/* A name is never within a caller's networks, since it may resolve elsewhere tomorrow. */
bool caller_may_route_to(const struct caller *caller, const char *address);

/* What a token has in progress. */
struct caller_load {
    size_t calls, costly_calls, body_size;
};

/* Of a caller that callers_find() gave. It lasts as long as the set. */
struct caller_load *caller_load(const struct caller *caller);

/* Can it be sent in a header as it is? */
bool token_is_valid(struct slice token);

struct callers;

/* NULL when memory has run out. */
struct callers *callers_new(void);
struct callers *callers_retain(struct callers *callers);
/* Accepts NULL. */
void callers_release(struct callers *callers);

/* Copies the caller. The error never repeats the token. */
bool callers_add(struct callers *callers, struct slice token, const struct caller *caller,
                 struct error *error);
/* NULL for an unknown token. The time taken does not depend on how near a guess is. */
const struct caller *callers_find(const struct callers *callers, struct slice token);

#endif
