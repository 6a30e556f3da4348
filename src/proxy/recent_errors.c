#include "proxy/recent_errors.h"

#include <pthread.h>
#include <stdlib.h>

#include "base/clock.h"
#include "base/hash.h"

enum {
    SHELF_SIZE = RECENT_ERRORS_MAX / 2
};

/* A place is free while its turn is 0. */
struct shelf {
    uint64_t keys[SHELF_SIZE], turns[SHELF_SIZE];
    struct recent_error errors[SHELF_SIZE];
};

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static struct shelf shelves[2];
static uint64_t last_turn;

#define KEEP(member, text) (*slice_copy(member, slice_first(text, sizeof(member) - 1)) = '\0')

/* The key's own place, or else the one that has been left alone for longest. */
static size_t find_place(const struct shelf *shelf, uint64_t key)
{
    size_t oldest = 0;

    for (size_t i = 0; i < SHELF_SIZE; i++) {
        if (shelf->keys[i] == key)
            return i;
        if (shelf->turns[i] < shelf->turns[oldest])
            oldest = i;
    }
    return oldest;
}

void recent_errors_add(const struct outcome *outcome)
{
    const struct failure_report *report = outcome->failure;
    struct recent_error error = { clock_unix_ms(), 1, report->failure, (uint16_t)outcome->status,
                                  report->port };
    struct slice owner = slice_of(outcome->route == NULL ? NULL : route_owner(outcome->route));
    struct shelf *shelf = &shelves[outcome->route != NULL];
    const uint64_t parts[] = { hash_bytes(report->sandbox_id), hash_bytes(owner), report->port,
                               report->failure };
    uint64_t key = hash_bytes((struct slice){ (const char *)parts, sizeof parts });

    memcpy(error.request_id, report->request_id, REQUEST_ID_SIZE);
    KEEP(error.sandbox, report->sandbox_id);
    KEEP(error.owner, owner);
    KEEP(error.method, outcome->request->method);
    KEEP(error.host, outcome_host(outcome));
    KEEP(error.path, outcome_path(outcome));
    KEEP(error.detail, slice_of(report->detail));

    pthread_mutex_lock(&lock);
    size_t place = find_place(shelf, key);

    if (shelf->keys[place] == key)
        error.count += shelf->errors[place].count;
    shelf->keys[place] = key;
    shelf->turns[place] = ++last_turn;
    shelf->errors[place] = error;
    pthread_mutex_unlock(&lock);
}

static int newest_first(const void *a, const void *b)
{
    uint64_t first = ((const struct recent_error *)a)->unix_ms,
             second = ((const struct recent_error *)b)->unix_ms;

    return (first < second) - (first > second);
}

size_t recent_errors_copy(struct recent_error errors[RECENT_ERRORS_MAX])
{
    size_t count = 0;

    pthread_mutex_lock(&lock);
    for (size_t i = 0; i < RECENT_ERRORS_MAX; i++) {
        const struct shelf *shelf = &shelves[i / SHELF_SIZE];

        if (shelf->turns[i % SHELF_SIZE] != 0)
            errors[count++] = shelf->errors[i % SHELF_SIZE];
    }
    pthread_mutex_unlock(&lock);
    qsort(errors, count, sizeof *errors, newest_first);
    return count;
}
