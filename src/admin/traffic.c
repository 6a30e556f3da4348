#include "admin/traffic.h"

#include "base/clock.h"
#include "base/slice.h"

enum {
    SAMPLE_MS = 1000
};

/* Estimated as Prometheus does it: a bucket's durations are taken to be evenly spread. */
static int64_t quantile_us(const int64_t buckets[HISTOGRAM_BUCKETS + 1], double share)
{
    double rank = 0;

    for (size_t i = 0; i <= HISTOGRAM_BUCKETS; i++)
        rank += share * (double)buckets[i];
    if (rank == 0)
        return -1;
    for (size_t i = 0; i < HISTOGRAM_BUCKETS; i++) {
        double low = i == 0 ? 0 : (double)histogram_bounds_us[i - 1];

        if (rank <= (double)buckets[i])
            return (int64_t)(low +
                             ((double)histogram_bounds_us[i] - low) * rank / (double)buckets[i]);
        rank -= (double)buckets[i];
    }
    return (int64_t)histogram_bounds_us[HISTOGRAM_BUCKETS - 1];
}

/* By how much *total has grown; it is brought up to date. */
static int64_t growth(int64_t *total, int64_t now)
{
    int64_t before = *total;

    *total = now;
    return now - before;
}

static struct traffic_counts count_requests(struct traffic_counts *totals)
{
    const struct metric *requests = metric_named("sandgate_requests_total");
    struct traffic_counts now = { 0 };

    /* A series has the number of its class of status. */
    for (size_t class = 0; class < requests->value_count; class ++) {
        int64_t count = metric_total(requests, class);

        now.requests += count;
        now.client_errors += class == 4 ? count : 0;
        now.server_errors += class == 5 ? count : 0;
    }
    return (struct traffic_counts){ growth(&totals->requests, now.requests),
                                    growth(&totals->client_errors, now.client_errors),
                                    growth(&totals->server_errors, now.server_errors) };
}

static void take_sample(struct timer *timer)
{
    struct traffic *traffic = CONTAINER_OF(timer, struct traffic, timer);
    const struct metric *first_byte = metric_named("sandgate_time_to_first_byte_seconds");
    uint64_t now = clock_now() - traffic->started_at;
    int64_t buckets[HISTOGRAM_BUCKETS + 1];

    for (size_t i = 0; i <= HISTOGRAM_BUCKETS; i++)
        buckets[i] = growth(&traffic->buckets[i], metric_total(first_byte, i));
    traffic->samples[traffic->taken++ % TRAFFIC_SAMPLES] =
        (struct traffic_sample){ now, now - traffic->sampled_at, count_requests(&traffic->totals),
                                 quantile_us(buckets, 0.5), quantile_us(buckets, 0.99) };
    traffic->sampled_at = now;
    timer_start(timer, SAMPLE_MS);
}

void traffic_start(struct traffic *traffic)
{
    traffic->started_at = clock_now();
    traffic->timer.fire = take_sample;
    timer_start(&traffic->timer, SAMPLE_MS);
}

void traffic_stop(struct traffic *traffic)
{
    timer_stop(&traffic->timer);
}

static json_t *view_duration(int64_t us)
{
    return us < 0 ? json_null() : json_integer(us);
}

static json_t *view_sample(const struct traffic_sample *sample)
{
    return json_pack("{s:I,s:I,s:I,s:I,s:I,s:o,s:o}", "end_ms", (json_int_t)sample->end_ms,
                     "length_ms", (json_int_t)sample->length_ms, "requests",
                     (json_int_t)sample->counts.requests, "client_errors",
                     (json_int_t)sample->counts.client_errors, "server_errors",
                     (json_int_t)sample->counts.server_errors, "p50_us",
                     view_duration(sample->p50_us), "p99_us", view_duration(sample->p99_us));
}

json_t *traffic_view(const struct traffic *traffic, uint64_t after_ms)
{
    json_t *view = json_array();

    for (size_t i = size_minus(traffic->taken, TRAFFIC_SAMPLES); i < traffic->taken; i++) {
        const struct traffic_sample *sample = &traffic->samples[i % TRAFFIC_SAMPLES];

        if (sample->end_ms > after_ms && json_array_append_new(view, view_sample(sample)) != 0) {
            json_decref(view);
            return NULL;
        }
    }
    return view;
}
