#include "store/keyspace.h"

#include <stdlib.h>

#include "base/list.h"
#include "store/backend.h"

enum {
    FIRST_BUCKETS = 4,
    SWEEP_BUCKETS = 16384
};

struct supplies {
    size_t count;
    struct supply {
        struct cell *key, *field;
    } each[];
};

static struct cell *cell_at(const struct table_entry *entry)
{
    return entry == NULL ? NULL : CONTAINER_OF(entry, struct cell, entry);
}

struct slice cell_name(const struct cell *cell)
{
    return (struct slice){ cell->bytes, cell->name_size };
}

struct slice cell_value(const struct cell *cell)
{
    return (struct slice){ cell->bytes + cell->name_size, cell->value_size };
}

bool cell_is_live(const struct cell *cell, uint64_t now)
{
    return cell->expires_at == 0 || now < cell->expires_at;
}

uint64_t cell_ttl(const struct cell *cell, uint64_t now)
{
    return cell->expires_at == 0 ? 0 : cell->expires_at - now;
}

const struct cell *cell_field(const struct cell *hash, struct slice name)
{
    return cell_at(table_find(hash->fields, name));
}

const struct cell *cells_next(const struct table *cells, const struct cell *cell)
{
    return cell_at(table_next(cells, cell == NULL ? NULL : &cell->entry));
}

static struct slice key_of(const struct table_entry *entry)
{
    return cell_name(cell_at(entry));
}

/* Adding to a table that has buckets cannot fail. */
static bool open_table(struct table *table)
{
    *table = (struct table){ key_of, calloc(FIRST_BUCKETS, sizeof(struct table_entry *)) };
    table->bucket_count = table->buckets == NULL ? 0 : FIRST_BUCKETS;
    return table->buckets != NULL;
}

static void close_table(struct table *table, void (*free_one)(void *cell))
{
    for (struct table_entry *entry = table_next(table, NULL), *next; entry != NULL; entry = next) {
        next = table_next(table, entry);
        free_one(cell_at(entry));
    }
    table_clear(table);
}

static void free_key(void *key)
{
    struct cell *cell = key;

    if (cell != NULL && cell->fields != NULL) {
        close_table(cell->fields, free);
        free(cell->fields);
    }
    free(cell);
}

static struct cell *make_cell(struct slice name, struct slice value)
{
    struct cell *cell = malloc(sizeof *cell + name.size + value.size);

    if (cell != NULL) {
        *cell =
            (struct cell){ .name_size = (uint32_t)name.size, .value_size = (uint32_t)value.size };
        slice_copy(slice_copy(cell->bytes, name), value);
    }
    return cell;
}

static struct cell *make_hash(struct slice name)
{
    struct cell *cell = make_cell(name, SLICE(""));

    if (cell == NULL || (cell->fields = malloc(sizeof *cell->fields)) == NULL ||
        !open_table(cell->fields)) {
        free_key(cell);
        return NULL;
    }
    return cell;
}

static void drop(struct table *table, struct cell *cell)
{
    if (cell != NULL)
        table_remove(table, &cell->entry);
    free_key(cell);
}

/* Takes *cell, in place of any of the same name. */
static struct cell *put(struct table *table, struct cell **cell)
{
    struct cell *taken = *cell;

    *cell = NULL;
    drop(table, cell_at(table_find(table, cell_name(taken))));
    table_add(table, &taken->entry);
    return taken;
}

bool keyspace_open(struct keyspace *keyspace)
{
    keyspace->sweep_position = 0;
    return open_table(&keyspace->cells);
}

void keyspace_close(struct keyspace *keyspace)
{
    close_table(&keyspace->cells, free_key);
}

static struct cell *find_live(const struct keyspace *keyspace, struct slice key, uint64_t now)
{
    struct cell *cell = cell_at(table_find(&keyspace->cells, key));

    return cell != NULL && cell_is_live(cell, now) ? cell : NULL;
}

const struct cell *keyspace_find(const struct keyspace *keyspace, struct slice key, uint64_t now)
{
    return find_live(keyspace, key, now);
}

void keyspace_sweep(struct keyspace *keyspace, uint64_t now)
{
    struct table *cells = &keyspace->cells;

    for (size_t left = size_min(SWEEP_BUCKETS, cells->bucket_count); left > 0; left--) {
        size_t bucket = keyspace->sweep_position++ % cells->bucket_count;

        for (struct cell *cell = cell_at(cells->buckets[bucket]), *next; cell != NULL;
             cell = next) {
            next = cell_at(cell->entry.next);
            if (!cell_is_live(cell, now))
                drop(cells, cell);
        }
    }
}

static enum store_result check_condition(const struct cell *cell,
                                         const struct store_condition *condition)
{
    if (cell != NULL && condition->field.size > 0) {
        if (cell->fields == NULL)
            return STORE_BAD_VALUE;
        cell = cell_field(cell, condition->field);
    }
    if (condition->test != STORE_IF_EQUAL)
        return (cell != NULL) == (condition->test == STORE_IF_PRESENT) ? STORE_OK : STORE_CONFLICT;
    if (cell != NULL && cell->fields != NULL)
        return STORE_BAD_VALUE;
    return cell != NULL && slice_equals(cell_value(cell), condition->value) ? STORE_OK
                                                                            : STORE_CONFLICT;
}

struct store_reply keyspace_check(const struct keyspace *keyspace, const struct store_write *write,
                                  uint64_t now)
{
    for (size_t i = 0; i < write->condition_count; i++) {
        const struct store_condition *condition = &write->conditions[i];
        enum store_result result =
            check_condition(find_live(keyspace, condition->key, now), condition);

        if (result == STORE_BAD_VALUE)
            return store_wrong_type;
        if (result == STORE_CONFLICT)
            return (struct store_reply){ STORE_CONFLICT, .failed_condition = i };
    }
    for (size_t i = 0; i < write->change_count; i++) {
        const struct store_change *change = &write->changes[i];
        bool on_field = change->action == STORE_SET_FIELD || change->action == STORE_DELETE_FIELD;
        const struct cell *cell = on_field ? find_live(keyspace, change->key, now) : NULL;

        if (cell != NULL && cell->fields == NULL)
            return store_wrong_type;
    }
    return (struct store_reply){ STORE_OK };
}

static bool gather(struct supply *supply, const struct store_change *change)
{
    if (change->action == STORE_SET)
        return (supply->key = make_cell(change->key, change->value)) != NULL;
    if (change->action == STORE_SET_FIELD)
        return (supply->key = make_hash(change->key)) != NULL &&
               (supply->field = make_cell(change->field, change->value)) != NULL;
    return true;
}

struct supplies *supplies_gather(const struct store_change *changes, size_t count)
{
    struct supplies *supplies = calloc(1, sizeof *supplies + count * sizeof(struct supply));

    if (supplies == NULL)
        return NULL;
    supplies->count = count;
    for (size_t i = 0; i < count; i++) {
        if (!gather(&supplies->each[i], &changes[i])) {
            supplies_free(supplies);
            return NULL;
        }
    }
    return supplies;
}

void supplies_free(struct supplies *supplies)
{
    for (size_t i = 0; supplies != NULL && i < supplies->count; i++) {
        free_key(supplies->each[i].key);
        free(supplies->each[i].field);
    }
    free(supplies);
}

static void apply(struct keyspace *keyspace, const struct store_change *change,
                  struct supply *supply, uint64_t now)
{
    struct table *cells = &keyspace->cells;
    struct cell *cell = find_live(keyspace, change->key, now);
    uint64_t expires_at = change->ttl_ms == 0 ? 0 : now + change->ttl_ms;

    switch (change->action) {
    case STORE_SET:
        put(cells, &supply->key)->expires_at = expires_at;
        break;
    case STORE_DELETE:
        drop(cells, cell);
        break;
    case STORE_SET_FIELD:
        if (cell == NULL || cell->fields == NULL)
            cell = put(cells, &supply->key);
        put(cell->fields, &supply->field);
        break;
    case STORE_DELETE_FIELD:
        if (cell == NULL || cell->fields == NULL)
            break;
        drop(cell->fields, cell_at(table_find(cell->fields, change->field)));
        if (cell->fields->count == 0)
            drop(cells, cell);
        break;
    case STORE_EXPIRE:
        if (cell != NULL)
            cell->expires_at = expires_at;
        break;
    case STORE_SET_SCORE:
        break;
    }
}

void keyspace_apply(struct keyspace *keyspace, const struct store_change *changes,
                    struct supplies *supplies, uint64_t now)
{
    for (size_t i = 0; i < supplies->count; i++)
        apply(keyspace, &changes[i], &supplies->each[i], now);
}

bool keyspace_change(struct keyspace *keyspace, const struct store_change *changes, size_t count,
                     uint64_t now)
{
    struct supplies *supplies = supplies_gather(changes, count);

    if (supplies == NULL)
        return false;
    keyspace_apply(keyspace, changes, supplies, now);
    supplies_free(supplies);
    return true;
}
