/* The embedded store's keys and values, with the meaning that Redis gives them. No locks, no I/O
 * and no clock: `now` is Unix time in milliseconds. Reading changes nothing. */
#ifndef SANDGATE_STORE_KEYSPACE_H
#define SANDGATE_STORE_KEYSPACE_H

#include "base/table.h"
#include "store/store.h"

/* A key with its value, or a field of a hash. */
struct cell {
    struct table_entry entry;
    struct table *fields; /* NULL unless it is a hash */
    uint64_t expires_at;  /* 0 for never */
    uint32_t name_size, value_size;
    char bytes[];
};

struct keyspace {
    struct table cells;
    size_t sweep_position;
};

struct slice cell_name(const struct cell *cell);
struct slice cell_value(const struct cell *cell);
bool cell_is_live(const struct cell *cell, uint64_t now);
/* As store_value has it. */
uint64_t cell_ttl(const struct cell *cell, uint64_t now);
const struct cell *cell_field(const struct cell *hash, struct slice name);
/* The cell after this one in no special order, or the first for NULL. */
const struct cell *cells_next(const struct table *cells, const struct cell *cell);

/* False when memory has run out. */
bool keyspace_open(struct keyspace *keyspace);
void keyspace_close(struct keyspace *keyspace);
const struct cell *keyspace_find(const struct keyspace *keyspace, struct slice key, uint64_t now);
/* Frees what has expired in the next part of the keyspace. */
void keyspace_sweep(struct keyspace *keyspace, uint64_t now);

/* A write takes three steps, so that it is made whole or not at all. The first says what the
 * reply is unless a later one fails. */
struct store_reply keyspace_check(const struct keyspace *keyspace, const struct store_write *write,
                                  uint64_t now);

/* All the memory that the changes can need. NULL when there is not enough. */
struct supplies *supplies_gather(const struct store_change *changes, size_t count);
/* Frees what was not used. Accepts NULL. */
void supplies_free(struct supplies *supplies);

void keyspace_apply(struct keyspace *keyspace, const struct store_change *changes,
                    struct supplies *supplies, uint64_t now);

/* The last two steps in one. False when memory has run out. */
bool keyspace_change(struct keyspace *keyspace, const struct store_change *changes, size_t count,
                     uint64_t now);

#endif
