#include "base/table.h"

#include <stdlib.h>

#include "base/hash.h"

enum {
    FEWEST_BUCKETS = 16
};

struct table_entry **table_bucket(const struct table *table, uint64_t hash)
{
    return &table->buckets[hash & (table->bucket_count - 1)];
}

static void chain(struct table *table, struct table_entry *entry)
{
    struct table_entry **bucket = table_bucket(table, entry->hash);

    entry->next = *bucket;
    *bucket = entry;
}

static void grow(struct table *table)
{
    struct table larger = *table;

    larger.bucket_count = size_max(2 * table->bucket_count, FEWEST_BUCKETS);
    larger.buckets = calloc(larger.bucket_count, sizeof(struct table_entry *));
    if (larger.buckets == NULL)
        return;
    for (struct table_entry *entry = table_next(table, NULL), *next; entry != NULL; entry = next) {
        next = table_next(table, entry);
        chain(&larger, entry);
    }
    free(table->buckets);
    *table = larger;
}

struct table_entry *table_find(const struct table *table, struct slice key)
{
    return table_find_hashed(table, key, hash_bytes(key));
}

struct table_entry *table_find_hashed(const struct table *table, struct slice key, uint64_t hash)
{
    if (table->count == 0)
        return NULL;
    struct table_entry *entry = *table_bucket(table, hash);

    while (entry != NULL && (entry->hash != hash || !slice_equals(table->key_of(entry), key)))
        entry = entry->next;
    return entry;
}

bool table_add(struct table *table, struct table_entry *entry)
{
    return table_add_hashed(table, entry, hash_bytes(table->key_of(entry)));
}

bool table_add_hashed(struct table *table, struct table_entry *entry, uint64_t hash)
{
    if (table->count >= table->bucket_count)
        grow(table);
    if (table->buckets == NULL)
        return false;
    entry->hash = hash;
    chain(table, entry);
    table->count++;
    return true;
}

void table_remove(struct table *table, struct table_entry *entry)
{
    struct table_entry **at = table_bucket(table, entry->hash);

    while (*at != entry)
        at = &(*at)->next;
    *at = entry->next;
    table->count--;
}

struct table_entry *table_next(const struct table *table, const struct table_entry *entry)
{
    if (entry != NULL && entry->next != NULL)
        return entry->next;
    size_t bucket = entry == NULL ? 0 : (entry->hash & (table->bucket_count - 1)) + 1;

    while (bucket < table->bucket_count && table->buckets[bucket] == NULL)
        bucket++;
    return bucket < table->bucket_count ? table->buckets[bucket] : NULL;
}

void table_clear(struct table *table)
{
    free(table->buckets);
    *table = (struct table){ .key_of = table->key_of };
}
