#include "admin/metrics.h"

#include <inttypes.h>

#include "base/buffer.h"
#include "base/metric.h"

static void write_histogram(struct buffer *out, const struct metric *metric)
{
    int64_t count = 0;

    for (size_t i = 0; i < HISTOGRAM_BUCKETS; i++) {
        count += metric_total(metric, i);
        buffer_printf(out, "%s_bucket{le=\"%g\"} %" PRId64 "\n", metric->name,
                      (double)histogram_bounds_us[i] / 1e6, count);
    }
    count += metric_total(metric, HISTOGRAM_BUCKETS);
    buffer_printf(out, "%s_bucket{le=\"+Inf\"} %" PRId64 "\n%s_sum %.6f\n%s_count %" PRId64 "\n",
                  metric->name, count, metric->name,
                  (double)metric_total(metric, HISTOGRAM_SUM) / 1e6, metric->name, count);
}

static void write_metric(struct buffer *out, const struct metric *metric)
{
    static const char *const types[] = {
        [METRIC_COUNTER] = "counter", [METRIC_GAUGE] = "gauge", [METRIC_HISTOGRAM] = "histogram"
    };

    buffer_printf(out, "# HELP %s %s\n# TYPE %s %s\n", metric->name, metric->help, metric->name,
                  types[metric->type]);
    if (metric->type == METRIC_HISTOGRAM)
        write_histogram(out, metric);
    else if (metric->label == NULL)
        buffer_printf(out, "%s %" PRId64 "\n", metric->name, metric_total(metric, 0));
    for (size_t i = 0; i < metric->value_count; i++) {
        if (metric->values[i] != NULL)
            buffer_printf(out, "%s{%s=\"%s\"} %" PRId64 "\n", metric->name, metric->label,
                          metric->values[i], metric_total(metric, i));
    }
}

static void get_metrics(struct call *call)
{
    struct buffer out = { 0 };

    for (const struct metric *metric = metrics_first(); metric != NULL; metric = metric->next)
        write_metric(&out, metric);
    if (out.failed)
        call_fail_memory(call);
    else
        call_reply_text(call, 200, "text/plain; version=0.0.4; charset=utf-8", buffer_view(&out));
    buffer_clear(&out);
}

const struct admin_endpoint metrics_endpoints[] = {
    { "GET", "/metrics", get_metrics, ENDPOINT_PUBLIC },
    { 0 },
};
