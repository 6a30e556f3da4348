#include "admin/callers.h"

#include <openssl/sha.h>
#include <stdlib.h>

#include "base/list.h"
#include "base/table.h"

struct callers {
    struct table by_digest;
    size_t references;
};

struct member {
    struct table_entry entry;
    uint8_t digest[SHA256_DIGEST_LENGTH];
    struct caller caller;
    struct caller_load load;
    struct network networks[]; /* and then the owner's name */
};

bool caller_owns(const struct caller *caller, const char *owner)
{
    return caller->owner == NULL || (owner != NULL && strcmp(owner, caller->owner) == 0);
}

bool caller_may_route_to(const struct caller *caller, const char *address)
{
    struct address ip;

    if (caller->network_count == 0)
        return true;
    if (!address_parse_ip(slice_of(address), &ip))
        return false;
    for (size_t i = 0; i < caller->network_count; i++) {
        if (network_contains(&caller->networks[i], &ip))
            return true;
    }
    return false;
}

struct caller_load *caller_load(const struct caller *caller)
{
    return &CONTAINER_OF(caller, struct member, caller)->load;
}

bool token_is_valid(struct slice token)
{
    for (size_t i = 0; i < token.size; i++) {
        if (token.data[i] <= ' ' || token.data[i] > '~')
            return false;
    }
    return token.size > 0;
}

static struct slice digest_of(const struct table_entry *entry)
{
    return (struct slice){ (const char *)((const struct member *)entry)->digest,
                           SHA256_DIGEST_LENGTH };
}

struct callers *callers_new(void)
{
    struct callers *callers = malloc(sizeof *callers);

    if (callers != NULL)
        *callers = (struct callers){ .by_digest.key_of = digest_of, .references = 1 };
    return callers;
}

struct callers *callers_retain(struct callers *callers)
{
    callers->references++;
    return callers;
}

void callers_release(struct callers *callers)
{
    if (callers == NULL || --callers->references > 0)
        return;
    for (struct table_entry *entry = table_next(&callers->by_digest, NULL), *next; entry != NULL;
         entry = next) {
        next = table_next(&callers->by_digest, entry);
        free(entry);
    }
    table_clear(&callers->by_digest);
    free(callers);
}

bool callers_add(struct callers *callers, struct slice token, const struct caller *caller,
                 struct error *error)
{
    struct slice owner = slice_of(caller->owner);
    size_t count = caller->network_count;

    if (callers_find(callers, token) != NULL)
        return error_set(error, "this token is given twice");
    struct member *member =
        calloc(1, sizeof *member + count * sizeof(struct network) + owner.size + 1);

    if (member == NULL)
        return error_set(error, "out of memory");
    char *name = (char *)(member->networks + count);

    for (size_t i = 0; i < count; i++)
        member->networks[i] = caller->networks[i];
    slice_copy(name, owner);
    member->caller =
        (struct caller){ caller->owner == NULL ? NULL : name, member->networks, count };
    if (SHA256((const uint8_t *)token.data, token.size, member->digest) == NULL ||
        !table_add(&callers->by_digest, &member->entry)) {
        free(member);
        return error_set(error, "out of memory");
    }
    return true;
}

/* Tokens are never compared. The table works on a keyed hash of their digests, so its timing says
 * nothing about how much of a guess was right. */
const struct caller *callers_find(const struct callers *callers, struct slice token)
{
    uint8_t digest[SHA256_DIGEST_LENGTH];

    if (token.size == 0 || SHA256((const uint8_t *)token.data, token.size, digest) == NULL)
        return NULL;
    const struct member *member = (const struct member *)table_find(
        &callers->by_digest, (struct slice){ (const char *)digest, sizeof digest });

    return member == NULL ? NULL : &member->caller;
}
