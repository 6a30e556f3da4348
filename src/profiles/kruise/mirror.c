#include "profiles/kruise/mirror.h"

#include <stdlib.h>

#include "base/buffer.h"
#include "base/clock.h"
#include "base/list.h"
#include "base/table.h"
#include "profiles/kruise/record.h"

enum {
    /* For so long a deleted object's version keeps late news from reviving it. */
    GRAVE_MS = 10 * 60 * 1000
};

struct entry {
    struct table_entry by_key, by_id;
    struct slice key, version;
    struct slice id; /* empty when deleted, or when another object has taken it */
    enum sandbox_state state;
    uint64_t ends_at;
    /* The rounds in which it was last heard of at all, and in a list. Each list begins a round. */
    uint64_t heard_round, listed_round;
    struct link grave;
    uint64_t buried_at;
    char text[];
};

struct mirror {
    struct embedded *store;
    struct table by_key, by_id;
    struct link graves; /* the oldest first */
    uint64_t round;
    struct buffer list_version;
};

static struct slice key_of(const struct table_entry *entry)
{
    return CONTAINER_OF(entry, const struct entry, by_key)->key;
}

static struct slice id_of(const struct table_entry *entry)
{
    return CONTAINER_OF(entry, const struct entry, by_id)->id;
}

static struct entry *find_by_key(const struct mirror *mirror, struct slice key)
{
    struct table_entry *found = table_find(&mirror->by_key, key);

    return found == NULL ? NULL : CONTAINER_OF(found, struct entry, by_key);
}

static struct entry *find_by_id(const struct mirror *mirror, struct slice id)
{
    struct table_entry *found = table_find(&mirror->by_id, id);

    return found == NULL ? NULL : CONTAINER_OF(found, struct entry, by_id);
}

struct mirror *mirror_new(struct embedded *store)
{
    struct mirror *mirror = malloc(sizeof *mirror);

    if (mirror != NULL)
        *mirror = (struct mirror){ store, { key_of }, { id_of } };
    return mirror;
}

static void take_id_from(struct mirror *mirror, struct entry *entry)
{
    if (entry == NULL || entry->id.size == 0)
        return;
    table_remove(&mirror->by_id, &entry->by_id);
    entry->id.size = 0;
}

static void forget(struct mirror *mirror, struct entry *entry)
{
    take_id_from(mirror, entry);
    table_remove(&mirror->by_key, &entry->by_key);
    link_remove(&entry->grave);
    free(entry);
}

void mirror_free(struct mirror *mirror)
{
    if (mirror == NULL)
        return;
    for (struct table_entry *at = table_next(&mirror->by_key, NULL), *next; at != NULL; at = next) {
        next = table_next(&mirror->by_key, at);
        forget(mirror, CONTAINER_OF(at, struct entry, by_key));
    }
    table_clear(&mirror->by_key);
    table_clear(&mirror->by_id);
    buffer_clear(&mirror->list_version);
    free(mirror);
}

static void forget_old_graves(struct mirror *mirror)
{
    LIST_EACH (link, &mirror->graves) {
        struct entry *entry = CONTAINER_OF(link, struct entry, grave);

        if (clock_now() - entry->buried_at < GRAVE_MS)
            break;
        forget(mirror, entry);
    }
}

static struct slice put_joined(char **at, struct slice first, struct slice joint,
                               struct slice second)
{
    char *start = *at;

    *at = slice_copy(slice_copy(slice_copy(start, first), joint), second);
    return (struct slice){ start, (size_t)(*at - start) };
}

static struct entry *make_entry(const struct sandbox_object *object, bool is_gone)
{
    static const struct slice nothing = { 0 };
    size_t names = object->namespace.size + object->name.size + sizeof SANDBOX_ID_JOINT;
    struct entry *entry =
        malloc(sizeof *entry + 2 * names + object->version.size + object->id_label.size);

    if (entry == NULL)
        return NULL;
    *entry = (struct entry){ .state = object->state, .ends_at = object->ends_at };
    char *at = entry->text;

    entry->key = put_joined(&at, object->namespace, SLICE("/"), object->name);
    entry->version = put_joined(&at, object->version, nothing, nothing);
    if (!is_gone)
        entry->id = object->id_label.size > 0
                        ? put_joined(&at, object->id_label, nothing, nothing)
                        : put_joined(&at, object->namespace, SLICE(SANDBOX_ID_JOINT), object->name);
    /* As in a target, since a host has no letter case. */
    for (char *c = at - entry->id.size; c < at; c++)
        *c = ascii_lower(*c);
    return entry;
}

static bool withdraw(struct mirror *mirror, struct entry *entry)
{
    if (entry->id.size > 0 && !kruise_record_delete(mirror->store, entry->id))
        return false;
    take_id_from(mirror, entry);
    return true;
}

static void bury(struct mirror *mirror, struct entry *entry)
{
    link_remove(&entry->grave);
    entry->state = SANDBOX_ENDED;
    entry->buried_at = clock_now();
    list_append(&mirror->graves, &entry->grave);
}

/* Takes entry. A record is never left without an entry that could withdraw it. */
static bool replace(struct mirror *mirror, struct entry *old, struct entry *entry,
                    const struct sandbox_object *object)
{
    if (old != NULL && !slice_equals(old->id, entry->id) && !withdraw(mirror, old)) {
        free(entry);
        return false;
    }
    if (old != NULL)
        forget(mirror, old);
    if (!table_add(&mirror->by_key, &entry->by_key)) {
        free(entry);
        return false;
    }
    if (entry->id.size == 0) {
        bury(mirror, entry);
        return true;
    }
    take_id_from(mirror, find_by_id(mirror, entry->id));
    if (!table_add(&mirror->by_id, &entry->by_id)) {
        entry->id.size = 0;
        return false;
    }
    return kruise_record_write(mirror->store, entry->id, object);
}

static bool is_stale(const struct mirror *mirror, enum news news, const struct entry *entry,
                     const struct entry *old)
{
    /* The last list knew better, also where it had nothing to say. */
    if (news == NEWS_READ &&
        resource_version_compare(entry->version, buffer_view(&mirror->list_version)) <= 0)
        return true;
    if (old == NULL || (news == NEWS_LISTED && old->heard_round != mirror->round))
        return false;
    int order = resource_version_compare(entry->version, old->version);

    return order < 0 || (order == 0 && entry->id.size > 0);
}

bool mirror_learn(struct mirror *mirror, enum news news, const json_t *json)
{
    struct sandbox_object object;

    forget_old_graves(mirror);
    if (!sandbox_object_read(json, &object) ||
        (news != NEWS_DELETED && (object.version.size == 0 || object.uid.size == 0)))
        return true;
    struct entry *entry = make_entry(&object, news == NEWS_DELETED || object.is_being_deleted);

    if (entry == NULL)
        return false;
    struct entry *old = find_by_key(mirror, entry->key);

    if (old != NULL && news == NEWS_LISTED)
        old->listed_round = mirror->round;
    if (old != NULL && object.version.size == 0) {
        free(entry);
        if (!withdraw(mirror, old))
            return false;
        bury(mirror, old);
        return true;
    }
    if (is_stale(mirror, news, entry, old)) {
        free(entry);
        return true;
    }
    /* Only one that has been ready has streams to keep. For the rest, a miss asks afresh. */
    if (object.state == SANDBOX_UNREADY && (old == NULL || old->state < SANDBOX_UNREADY))
        entry->state = object.state = SANDBOX_STARTING;
    entry->heard_round = mirror->round;
    entry->listed_round = news == NEWS_LISTED ? mirror->round : 0;
    return replace(mirror, old, entry, &object);
}

void mirror_begin_list(struct mirror *mirror)
{
    mirror->round++;
}

bool mirror_end_list(struct mirror *mirror, struct slice version)
{
    for (struct table_entry *at = table_next(&mirror->by_key, NULL), *next; at != NULL; at = next) {
        struct entry *entry = CONTAINER_OF(at, struct entry, by_key);

        next = table_next(&mirror->by_key, at);
        if (entry->listed_round == mirror->round ||
            (entry->heard_round == mirror->round &&
             resource_version_compare(entry->version, version) > 0))
            continue;
        if (!withdraw(mirror, entry))
            return false;
        forget(mirror, entry);
    }
    buffer_clear(&mirror->list_version);
    buffer_append(&mirror->list_version, version);
    return !mirror->list_version.failed;
}

enum sandbox_state mirror_state(const struct mirror *mirror, struct slice id)
{
    const struct entry *entry = find_by_id(mirror, id);

    if (entry == NULL)
        return SANDBOX_UNKNOWN;
    return entry->ends_at <= clock_unix_ms() ? SANDBOX_ENDED : entry->state;
}

struct slice mirror_key(const struct mirror *mirror, struct slice id)
{
    const struct entry *entry = find_by_id(mirror, id);

    return entry == NULL ? SLICE("") : entry->key;
}
