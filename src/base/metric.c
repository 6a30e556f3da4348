#include "base/metric.h"

#include <pthread.h>

#include "base/invariant.h"
#include "base/list.h"
#include "base/slice.h"

struct thread_slots {
    struct link link;
    _Atomic int64_t *slots;
};

const uint64_t histogram_bounds_us[HISTOGRAM_BUCKETS] = {
    250,    500,    1000,   2500,    5000,    10000,   25000,    50000,
    100000, 250000, 500000, 1000000, 2500000, 5000000, 10000000, 60000000,
};
_Thread_local _Atomic int64_t metric_slots[METRIC_SLOTS];

static struct metric *metrics;
static size_t slots_taken;

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static struct link threads;
static int64_t left_by_threads[METRIC_SLOTS];
static _Thread_local struct thread_slots this_thread;

static size_t series_count(const struct metric *metric)
{
    return metric->type == METRIC_HISTOGRAM ? HISTOGRAM_SUM + 1 : size_max(metric->value_count, 1);
}

void metric_register(struct metric *metric)
{
    struct metric **at = &metrics;

    metric->first_slot = slots_taken;
    slots_taken += series_count(metric);
    INVARIANT(slots_taken <= METRIC_SLOTS);
    while (*at != NULL && strcmp((*at)->name, metric->name) < 0)
        at = &(*at)->next;
    metric->next = *at;
    *at = metric;
}

void metric_observe_us(const struct metric *histogram, uint64_t duration_us)
{
    size_t bucket = 0;

    while (bucket < HISTOGRAM_BUCKETS && duration_us > histogram_bounds_us[bucket])
        bucket++;
    metric_add(histogram, bucket, 1);
    metric_add(histogram, HISTOGRAM_SUM, (int64_t)duration_us);
}

void metrics_attach_thread(void)
{
    pthread_mutex_lock(&lock);
    this_thread.slots = metric_slots;
    if (!link_is_listed(&this_thread.link))
        list_append(&threads, &this_thread.link);
    pthread_mutex_unlock(&lock);
}

void metrics_detach_thread(void)
{
    pthread_mutex_lock(&lock);
    link_remove(&this_thread.link);
    for (const struct metric *metric = metrics; metric != NULL; metric = metric->next) {
        for (size_t i = 0, slot = metric->first_slot; i < series_count(metric); i++, slot++) {
            int64_t value = atomic_exchange(&metric_slots[slot], 0);

            left_by_threads[slot] += metric->type == METRIC_GAUGE ? 0 : value;
        }
    }
    pthread_mutex_unlock(&lock);
}

const struct metric *metrics_first(void)
{
    return metrics;
}

const struct metric *metric_named(const char *name)
{
    const struct metric *metric = metrics;

    while (metric != NULL && strcmp(metric->name, name) != 0)
        metric = metric->next;
    INVARIANT(metric != NULL);
    return metric;
}

int64_t metric_total(const struct metric *metric, size_t series)
{
    size_t slot = metric->first_slot + series;

    if (metric->read != NULL)
        return metric->read();
    pthread_mutex_lock(&lock);
    int64_t total = left_by_threads[slot];

    LIST_EACH (link, &threads) {
        total += atomic_load_explicit(&CONTAINER_OF(link, struct thread_slots, link)->slots[slot],
                                      memory_order_relaxed);
    }
    pthread_mutex_unlock(&lock);
    return total;
}
