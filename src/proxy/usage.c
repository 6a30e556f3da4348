#include "proxy/usage.h"

#include <pthread.h>

#include "base/block.h"
#include "base/clock.h"
#include "base/hash.h"

/* A worker comes here only when it starts or stops using a sandbox, and seldom meets another. */
enum {
    SHARD_BITS = 6,
    SHARDS = 1 << SHARD_BITS,
    CACHE_LINE = 64
};

static struct slice key_of(const struct table_entry *entry)
{
    return usage_id(CONTAINER_OF(entry, struct usage, entry));
}

static struct shard {
    _Alignas(CACHE_LINE) pthread_mutex_t lock;
    struct table table;
} shards[SHARDS] = { [0 ... SHARDS - 1] = { PTHREAD_MUTEX_INITIALIZER, { .key_of = key_of } } };

static atomic_bool recording;

static struct shard *shard_of(uint64_t hash)
{
    return &shards[hash >> (64 - SHARD_BITS)];
}

static struct usage *usage_new(struct shard *shard, struct slice id, uint64_t hash)
{
    struct usage *usage = block_zeroed(sizeof *usage + id.size);

    if (usage == NULL)
        return NULL;
    usage->id_size = (uint8_t)id.size;
    slice_copy(usage->id, id);
    if (table_add_hashed(&shard->table, &usage->entry, hash))
        return usage;
    block_free(usage);
    return NULL;
}

struct usage *usage_hold(struct slice id)
{
    uint64_t hash = hash_bytes(id);
    struct shard *shard = shard_of(hash);

    pthread_mutex_lock(&shard->lock);
    struct table_entry *entry = table_find_hashed(&shard->table, id, hash);
    struct usage *usage =
        entry != NULL ? CONTAINER_OF(entry, struct usage, entry) : usage_new(shard, id, hash);

    if (usage != NULL)
        usage->holders++;
    pthread_mutex_unlock(&shard->lock);
    return usage;
}

static bool has_news(const struct usage *usage)
{
    return recording &&
           (usage->last_data != 0 || usage->in_flight > 0 || usage->collected_in_flight > 0);
}

static void free_if_unneeded(struct shard *shard, struct usage *usage)
{
    if (usage->holders > 0 || has_news(usage))
        return;
    table_remove(&shard->table, &usage->entry);
    block_free(usage);
}

void usage_release(struct usage *usage)
{
    struct shard *shard = shard_of(usage->entry.hash);

    pthread_mutex_lock(&shard->lock);
    usage->holders--;
    free_if_unneeded(shard, usage);
    pthread_mutex_unlock(&shard->lock);
}

void usage_note_data(struct usage *usage, enum direction direction, size_t size)
{
    if (!atomic_load_explicit(&recording, memory_order_relaxed))
        return;
    if (size > 0)
        atomic_fetch_add_explicit(&usage->bytes[direction], size, memory_order_relaxed);
    atomic_store_explicit(&usage->last_data, clock_now(), memory_order_release);
}

static struct activity take_activity(struct usage *usage, uint64_t unix_offset)
{
    uint64_t last_data = atomic_exchange(&usage->last_data, 0);

    usage->collected_in_flight = usage->in_flight;
    return (struct activity){
        usage_id(usage),
        last_data == 0 ? 0 : last_data + unix_offset,
        { atomic_exchange(&usage->bytes[FROM_CLIENT], 0),
          atomic_exchange(&usage->bytes[TO_CLIENT], 0) },
        usage->collected_in_flight,
    };
}

void usage_collect(void (*take)(void *owner, const struct activity *activity), void *owner)
{
    uint64_t unix_offset = clock_unix_ms() - clock_precise_us() / 1000;

    for (struct shard *shard = shards; shard < shards + SHARDS; shard++) {
        pthread_mutex_lock(&shard->lock);
        for (struct table_entry *entry = table_next(&shard->table, NULL), *next; entry != NULL;
             entry = next) {
            struct usage *usage = CONTAINER_OF(entry, struct usage, entry);

            next = table_next(&shard->table, entry);
            if (take != NULL && has_news(usage)) {
                struct activity activity = take_activity(usage, unix_offset);

                take(owner, &activity);
            }
            free_if_unneeded(shard, usage);
        }
        pthread_mutex_unlock(&shard->lock);
    }
}

void usage_record_activity(bool on)
{
    recording = on;
    if (!on)
        usage_collect(NULL, NULL);
}
