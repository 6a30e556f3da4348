/* Counters, gauges and histograms. Each is declared once, beside the code that changes it. A thread
 * writes only its own copy, with no lock and no atomic arithmetic; a reader adds the copies up. */
#ifndef SANDGATE_BASE_METRIC_H
#define SANDGATE_BASE_METRIC_H

#include <stdatomic.h>
#include <stddef.h>
#include <stdint.h>

enum metric_type {
    METRIC_COUNTER,
    METRIC_GAUGE,
    METRIC_HISTOGRAM
};

struct metric {
    const char *name;
    enum metric_type type;
    const char *help;
    /* One series for each of the label's values, by index; a NULL value is left out. */
    const char *label;
    const char *const *values;
    size_t value_count;
    /* Instead of threads' copies: a value that any thread can read. */
    int64_t (*read)(void);

    size_t first_slot;
    struct metric *next;
};

/* METRIC(identifier, name, type, help[, METRIC_LABEL(name, array of values)][, .read = ...]) */
#define METRIC(identifier, ...)                                                                    \
    static struct metric identifier = { __VA_ARGS__ };                                             \
    __attribute__((constructor)) static void register_##identifier(void)                           \
    {                                                                                              \
        metric_register(&(identifier));                                                            \
    }                                                                                              \
    struct metric

#define METRIC_LABEL(name, array) name, array, sizeof(array) / sizeof((array)[0])

enum {
    METRIC_SLOTS = 256,
    /* A histogram's series are its buckets, then one for all that is larger, then its sum. */
    HISTOGRAM_BUCKETS = 16,
    HISTOGRAM_SUM = HISTOGRAM_BUCKETS + 1,
};

extern const uint64_t histogram_bounds_us[HISTOGRAM_BUCKETS];
extern _Thread_local _Atomic int64_t metric_slots[METRIC_SLOTS];

/* Sets this thread's share. series is 0 for a metric without a label. */
static inline void metric_set(const struct metric *metric, size_t series, int64_t value)
{
    atomic_store_explicit(&metric_slots[metric->first_slot + series], value, memory_order_relaxed);
}

static inline void metric_add(const struct metric *metric, size_t series, int64_t amount)
{
    _Atomic int64_t *slot = &metric_slots[metric->first_slot + series];

    metric_set(metric, series, atomic_load_explicit(slot, memory_order_relaxed) + amount);
}

void metric_observe_us(const struct metric *histogram, uint64_t duration_us);

/* A thread's copies count between these two calls, which its loop makes. Its counters and
 * histograms go on counting afterwards. */
void metrics_attach_thread(void);
void metrics_detach_thread(void);

void metric_register(struct metric *metric);
/* The list of all metrics, by name. */
const struct metric *metrics_first(void);
/* There must be one. */
const struct metric *metric_named(const char *name);
int64_t metric_total(const struct metric *metric, size_t series);

#endif
