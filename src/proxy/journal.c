#include "proxy/journal.h"

#include "base/block.h"
#include "base/clock.h"
#include "base/hash.h"
#include "base/metric.h"
#include "base/sink.h"
#include "proxy/failure_page.h"
#include "proxy/log_line.h"
#include "proxy/recent_errors.h"

enum {
    BATCH_SIZE = 16 * 1024
};

#define AS_REASON(id, reason, ...) [FAILURE_##id] = (reason),
static const char *const reasons[] = { FAILURES(AS_REASON) };
static const char *const status_classes[] = { "none", "1xx", "2xx", "3xx", "4xx", "5xx", "other" };
static const char *const directions[] = { "from_client", "to_client" };

METRIC(requests, "sandgate_requests_total", METRIC_COUNTER,
       "Requests by the class of their reply's status; none if the client left first.",
       METRIC_LABEL("status", status_classes));
METRIC(errors, "sandgate_errors_total", METRIC_COUNTER, "Error replies made by the gateway itself.",
       METRIC_LABEL("reason", reasons));
METRIC(first_byte, "sandgate_time_to_first_byte_seconds", METRIC_HISTOGRAM,
       "From a request's head to the head of the upstream's reply.");
METRIC(relayed, "sandgate_relayed_bytes_total", METRIC_COUNTER, "Bytes of bodies and tunnels.",
       METRIC_LABEL("direction", directions));
METRIC(cuts, "sandgate_streams_cut_total", METRIC_COUNTER,
       "Requests that ended early with no error reply, by who ended them.",
       METRIC_LABEL("by", enders));

static void flush(struct task *task)
{
    struct journal *journal = CONTAINER_OF(task, struct journal, flush);

    task_cancel(task);
    if (buffer_size(&journal->lines) > 0)
        sink_write(journal->access_log, buffer_view(&journal->lines));
    buffer_clear(&journal->lines);
}

void journal_use(struct journal *journal, const struct proxy_options *options)
{
    flush(&journal->flush);
    journal->flush.run = flush;
    journal->access_log = options == NULL ? NULL : options->access_log;
    journal->style = options == NULL ? LOG_JSON : options->log_style;
}

void journal_new_request_id(char id[REQUEST_ID_SIZE])
{
    static _Thread_local uint64_t seed[2];

    /* The hash's key differs in each process, and this address in each thread. */
    seed[0] = (uintptr_t)seed;
    seed[1]++;
    uint64_t bits = hash_bytes((struct slice){ (const char *)seed, sizeof seed });

    for (size_t i = 0; i < REQUEST_ID_SIZE; i++, bits /= 16)
        id[i] = hex_digit(bits);
}

static struct journal_entry *make_entry(const struct journal *journal,
                                        const struct outcome *outcome)
{
    char draft[LOG_DRAFT_MAX], *end = draft;

    if (journal->access_log != NULL)
        end = journal->style == LOG_JSON
                  ? json_line_draft(draft, outcome)
                  : readable_line_draft(draft, outcome, journal->style == LOG_COLOURED);

    size_t size = (size_t)(end - draft);
    struct journal_entry *entry = block_alloc(sizeof *entry + size);

    if (entry != NULL) {
        *entry = (struct journal_entry){ .started_us = outcome->started_us,
                                         .bytes[FROM_CLIENT] = outcome->bytes_received,
                                         .draft_size = (uint32_t)size,
                                         .status = (uint16_t)outcome->status,
                                         .style = (uint8_t)journal->style,
                                         .is_error = outcome->failure != NULL };
        memcpy(entry->draft, draft, size);
    }
    return entry;
}

struct journal_entry *journal_open(struct journal *journal, const struct outcome *outcome)
{
    metric_add(&requests, size_min(outcome->status / 100, requests.value_count - 1), 1);
    if (outcome->failure != NULL) {
        metric_add(&errors, outcome->failure->failure, 1);
        if (!failure_page_is_asking(outcome->request))
            recent_errors_add(outcome);
    } else if (outcome->status != 0) {
        metric_observe_us(&first_byte, clock_now_us() - outcome->started_us);
    }
    if (journal->access_log == NULL && outcome->failure == NULL)
        return NULL;
    return make_entry(journal, outcome);
}

void journal_count_bytes(struct journal_entry *entry, enum direction direction, size_t size)
{
    metric_add(&relayed, direction, (int64_t)size);
    if (entry != NULL)
        entry->bytes[direction] += size;
}

static void write_line(struct journal *journal, const struct journal_entry *entry,
                       enum ending ending, struct slice why)
{
    size_t held = buffer_size(&journal->lines),
           room = entry->draft_size + LOG_FIXED_MAX + why.size * LOG_ESCAPE_SIZE;

    if (held + room > BATCH_SIZE) {
        flush(&journal->flush);
        held = 0;
    }
    /* A whole batch at once, so that no line is moved as the buffer grows. */
    char *at = buffer_reserve(&journal->lines, held == 0 ? size_max(room, BATCH_SIZE) : room);

    if (at != NULL)
        buffer_commit(&journal->lines, entry->style == LOG_JSON
                                           ? json_line_finish(at, entry, ending, why)
                                           : readable_line_finish(at, entry, ending, why));
    if (held == 0)
        task_schedule(&journal->flush);
}

void journal_close(struct journal *journal, struct journal_entry *entry, enum ending ending,
                   const char *why)
{
    if (entry == NULL || !entry->is_error)
        metric_add(&cuts, ending, 1);
    if (entry == NULL)
        return;
    /* After a reload, the log may be for readers of another style. */
    if (journal->access_log != NULL && entry->draft_size > 0 && entry->style == journal->style)
        write_line(journal, entry, ending, slice_of(why));
    block_free(entry);
}
