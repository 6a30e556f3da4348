/* Lines are written by hand: a JSON library would cost more than the rest of the request. */
#include "proxy/journal.h"

#include <time.h>

#include "base/block.h"
#include "base/clock.h"
#include "base/hash.h"
#include "base/metric.h"
#include "base/sink.h"

enum {
    /* Text from a peer is cut to this length. */
    TEXT_MAX = 1024,
    /* More than the keys, the numbers and our own words take in half a line. */
    FIXED_MAX = 1024,
    ESCAPE_SIZE = sizeof "\\u0000" - 1,
    FLUSH_SIZE = 64 * 1024,
};

struct journal_entry {
    uint64_t started_us;
    uint64_t bytes[2];
    bool is_error;
    size_t size;
    char text[];
};

#define AS_REASON(id, reason, ...) [FAILURE_##id] = (reason),
static const char *const reasons[] = { FAILURES(AS_REASON) };
static const char *const status_classes[] = { "none", "1xx", "2xx", "3xx", "4xx", "5xx", "other" };
static const char *const directions[] = { "from_client", "to_client" };
static const char *const enders[] = { NULL, "client", "upstream", "gateway" };
static const char *const versions[] = { [HTTP_1_1] = "1.1", [HTTP_1_0] = "1.0", [HTTP_2] = "2" };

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

void journal_use(struct journal *journal, struct sink *access_log)
{
    flush(&journal->flush);
    journal->flush.run = flush;
    journal->access_log = access_log;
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

/* Bytes outside ASCII are escaped one by one, so the line is valid whatever they were. */
static char *put_text(char *at, struct slice key, struct slice text)
{
    if (text.size == 0)
        return at;
    at = slice_copy(at, key);
    for (size_t i = 0; i < size_min(text.size, TEXT_MAX); i++) {
        unsigned char c = (unsigned char)text.data[i];

        if (c >= ' ' && c < 0x7f && c != '"' && c != '\\') {
            *at++ = (char)c;
        } else {
            at = slice_copy(at, SLICE("\\u00"));
            *at++ = hex_digit(c / 16);
            *at++ = hex_digit(c);
        }
    }
    *at++ = '"';
    return at;
}

static char *put_number(char *at, struct slice key, uint64_t number)
{
    char digits[DECIMAL_SIZE];

    return slice_copy(slice_copy(at, key), slice_from_number(digits, number));
}

#define TEXT_KEY(name) SLICE(",\"" name "\":\"")
#define NUMBER_KEY(name) SLICE(",\"" name "\":")

static char *put_time(char *at)
{
    static _Thread_local struct {
        uint64_t at;
        struct slice text;
        char space[48];
    } cached;

    if (cached.at != clock_now()) {
        uint64_t now = clock_unix_ms();
        time_t seconds = (time_t)(now / 1000);
        struct tm utc;
        char *end = cached.space + strftime(cached.space, sizeof cached.space, "{\"time\":\"%FT%T",
                                            gmtime_r(&seconds, &utc));

        *end = '.';
        for (size_t i = 3; i > 0; i--, now /= 10)
            end[i] = (char)('0' + now % 10);
        cached.at = clock_now();
        cached.text = (struct slice){ cached.space,
                                      (size_t)(slice_copy(end + 4, SLICE("Z\"")) - cached.space) };
    }
    return slice_copy(at, cached.text);
}

/* A client can put a query or a fragment in a path, and even in a host. */
static struct slice before_query(struct slice text)
{
    struct slice start = slice_split(&text, '?');

    return slice_split(&start, '#');
}

static char *put_request(char *at, const struct outcome *outcome)
{
    const struct head *request = outcome->request;
    struct slice path = before_query(request->target);
    char ip[ADDRESS_TEXT_SIZE];

    at = put_text(at, TEXT_KEY("client"), address_format_ip(&outcome->peer->address, ip));
    at = put_text(at, TEXT_KEY("scheme"), outcome->peer->secure ? SLICE("https") : SLICE("http"));
    at = put_text(at, TEXT_KEY("http"), slice_of(versions[request->version]));
    at = put_text(at, TEXT_KEY("method"), request->method);
    /* What could not be parsed may be a URL with a password in it. */
    if (!slice_contains(request->authority, '@'))
        at = put_text(at, TEXT_KEY("host"), before_query(request->authority));
    if (slice_starts_with(path, SLICE("/")))
        at = put_text(at, TEXT_KEY("path"), path);
    return put_text(at, TEXT_KEY("traceparent"), head_value_named(request, SLICE("traceparent")));
}

static char *put_destination(char *at, const struct target *target, const struct route *route)
{
    if (target == NULL || target->id_size == 0)
        return at;
    at = put_number(put_text(at, TEXT_KEY("sandbox"), target_id(target)), NUMBER_KEY("port"),
                    target->port);
    if (route == NULL)
        return at;
    at = put_text(at, TEXT_KEY("owner"), slice_of(route_owner(route)));
    at = put_text(at, TEXT_KEY("node"), slice_of(route_node(route)));
    return put_text(at, TEXT_KEY("address"), slice_of(route_address(route)));
}

static struct journal_entry *make_entry(const struct outcome *outcome, uint64_t waited_us)
{
    /* Four texts of the client's, and four of the route's that are shorter. */
    char text[FIXED_MAX + 6 * TEXT_MAX * ESCAPE_SIZE], fresh_id[REQUEST_ID_SIZE];
    const struct failure_report *failure = outcome->failure;

    if (failure == NULL)
        journal_new_request_id(fresh_id);
    char *at = put_text(
        text, TEXT_KEY("id"),
        (struct slice){ failure != NULL ? failure->request_id : fresh_id, REQUEST_ID_SIZE });

    at = put_destination(put_request(at, outcome), outcome->target, outcome->route);
    if (outcome->status != 0)
        at = put_number(put_number(at, NUMBER_KEY("status"), outcome->status),
                        NUMBER_KEY("first_byte_us"), waited_us);
    if (failure != NULL)
        at = put_text(at, TEXT_KEY("error"), slice_of(reasons[failure->failure]));

    size_t size = (size_t)(at - text);
    struct journal_entry *entry = block_alloc(sizeof *entry + size);

    if (entry != NULL) {
        *entry = (struct journal_entry){
            outcome->started_us, { outcome->bytes_received }, failure != NULL, size
        };
        memcpy(entry->text, text, size);
    }
    return entry;
}

struct journal_entry *journal_open(struct journal *journal, const struct outcome *outcome)
{
    uint64_t waited_us = clock_now_us() - outcome->started_us;

    metric_add(&requests, size_min(outcome->status / 100, requests.value_count - 1), 1);
    if (outcome->failure != NULL)
        metric_add(&errors, outcome->failure->failure, 1);
    else if (outcome->status != 0)
        metric_observe_us(&first_byte, waited_us);
    if (journal->access_log == NULL && outcome->failure == NULL)
        return NULL;
    return make_entry(outcome, waited_us);
}

void journal_count_bytes(struct journal_entry *entry, enum direction direction, size_t size)
{
    metric_add(&relayed, direction, (int64_t)size);
    if (entry != NULL)
        entry->bytes[direction] += size;
}

void journal_close(struct journal *journal, struct journal_entry *entry, enum ending ending,
                   const char *why)
{
    if (entry == NULL || !entry->is_error)
        metric_add(&cuts, ending, 1);
    if (entry == NULL)
        return;
    struct slice cause = slice_of(why);
    char *at =
        journal->access_log == NULL
            ? NULL
            : buffer_reserve(&journal->lines, entry->size + FIXED_MAX + cause.size * ESCAPE_SIZE);

    if (at != NULL) {
        at = slice_copy(put_time(at), (struct slice){ entry->text, entry->size });
        at = put_number(at, NUMBER_KEY("duration_us"), clock_now_us() - entry->started_us);
        at = put_number(at, NUMBER_KEY("bytes_in"), entry->bytes[FROM_CLIENT]);
        at = put_number(at, NUMBER_KEY("bytes_out"), entry->bytes[TO_CLIENT]);
        at = put_text(put_text(at, TEXT_KEY("ended_by"), slice_of(enders[ending])), TEXT_KEY("why"),
                      cause);
        buffer_commit(&journal->lines, slice_copy(at, SLICE("}\n")));
    }
    block_free(entry);
    if (buffer_size(&journal->lines) >= FLUSH_SIZE)
        flush(&journal->flush);
    else
        task_schedule(&journal->flush);
}
