/* An intrusive hash table with byte-string keys, at 16 bytes an entry. It owns its buckets, but
 * not its entries or their keys. To make one, zero it and set key_of. Not thread-safe. */
#ifndef SANDGATE_BASE_TABLE_H
#define SANDGATE_BASE_TABLE_H

#include "base/slice.h"

struct table_entry {
    struct table_entry *next;
    uint64_t hash;
};

struct table {
    struct slice (*key_of)(const struct table_entry *entry);
    struct table_entry **buckets;
    size_t bucket_count, count;
};

struct table_entry *table_find(const struct table *table, struct slice key);
/* The key must be absent. False when memory has run out. */
bool table_add(struct table *table, struct table_entry *entry);
/* The same two, for a caller that has hash_bytes() of the key already. */
struct table_entry *table_find_hashed(const struct table *table, struct slice key, uint64_t hash);
bool table_add_hashed(struct table *table, struct table_entry *entry, uint64_t hash);
/* Where the first entry with such a hash is noted, for prefetching. The table must not be empty. */
struct table_entry **table_bucket(const struct table *table, uint64_t hash);
void table_remove(struct table *table, struct table_entry *entry);
/* The entry after this one in no special order, or the first for NULL. To remove entries on the
 * way, ask for the next one first. */
struct table_entry *table_next(const struct table *table, const struct table_entry *entry);
/* Frees the buckets and forgets all entries. */
void table_clear(struct table *table);

#endif
