/* Lines are written by hand: a JSON library would cost more than the rest of the request. */
#include <endian.h>
#include <time.h>

#include "base/clock.h"
#include "base/hash.h"
#include "proxy/log_line.h"

/* So that a key, which is a literal, becomes a few stores. */
#define INLINE static inline __attribute__((always_inline))
#define TEXT_KEY(name) SLICE(",\"" name "\":\"")
#define NUMBER_KEY(name) SLICE(",\"" name "\":")

typedef signed char bytes16 __attribute__((vector_size(16)));
typedef uint64_t words2 __attribute__((vector_size(16)));

/* Marks the bytes that may need an escape, or may begin something secret. */
INLINE words2 find_odd(words2 words)
{
    bytes16 bytes = (bytes16)words;

    return (words2)((bytes <= '#') | (bytes == '?') | (bytes == '@') | (bytes == '\\') |
                    (bytes == 0x7f));
}

INLINE uint64_t move(char *to, const char *from, size_t offset, size_t size)
{
    uint64_t word = 0;

    memcpy(&word, from + offset, size);
    memcpy(to + offset, &word, size);
    return word;
}

/* Copies 1 to LOG_TEXT_MAX bytes, in pieces that overlap rather than pass the end. Are they all
 * plain? Nearly every text is. */
INLINE bool copy_is_plain(char *to, struct slice text)
{
    const char *from = text.data;
    size_t size = text.size;
    words2 odd, words;

    if (size > 16) {
        memcpy(&words, from + size - 16, 16);
        memcpy(to + size - 16, &words, 16);
        odd = find_odd(words);
        for (size_t i = 0; i < size - 16; i += 16) {
            memcpy(&words, from + i, 16);
            memcpy(to + i, &words, 16);
            odd |= find_odd(words);
        }
    } else if (size >= 8) {
        odd = find_odd((words2){ move(to, from, 0, 8), move(to, from, size - 8, 8) });
    } else {
        uint64_t word = size >= 4 ? move(to, from, 0, 4) << 32 | move(to, from, size - 4, 4)
                                  : move(to, from, 0, 1) << 16 | move(to, from, size / 2, 1) << 8 |
                                        move(to, from, size - 1, 1) | 0x6161616161000000;

        odd = find_odd((words2){ word, word });
    }
    return (odd[0] | odd[1]) == 0;
}

/* Writes the text and its closing quote. NULL unless it is plain, and neither empty nor long. */
INLINE char *put_plain(char *at, struct slice text)
{
    if (text.size == 0 || text.size > LOG_TEXT_MAX || !copy_is_plain(at, text))
        return NULL;
    at[text.size] = '"';
    return at + text.size + 1;
}

/* Bytes outside ASCII are escaped one by one, so the line is valid whatever they were. */
static char *put_escaped(char *at, struct slice key, struct slice text)
{
    if (text.size == 0)
        return at;
    at = slice_copy(at, key);
    for (size_t i = 0; i < size_min(text.size, LOG_TEXT_MAX); i++) {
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

INLINE char *put_text(char *at, struct slice key, struct slice text)
{
    if (text.size == 0)
        return at;
    char *end = put_plain(slice_copy(at, key), text);

    return end != NULL ? end : put_escaped(at, key, text);
}

/* Up to four digits are worked out side by side, the first in the lowest byte. */
INLINE char *put_group(char *at, uint32_t number, bool keeps_zeros)
{
    uint32_t high = number / 100, pairs = high | (number - high * 100) << 16;
    uint32_t tens = (pairs * 103 >> 10) & 0x000f000f, digits = tens | (pairs - tens * 10) << 8;
    unsigned zeros = keeps_zeros ? 0 : (unsigned)__builtin_ctz(digits | 1U << 24) / 8;

    digits = htole32((digits | 0x30303030) >> 8 * zeros);
    memcpy(at, &digits, sizeof digits);
    return at + sizeof digits - zeros;
}

static char *put_large(char *at, uint64_t number)
{
    char space[DECIMAL_SIZE];

    if (number < 100000000)
        return put_group(put_group(at, (uint32_t)number / 10000, false), (uint32_t)number % 10000,
                         true);
    return slice_copy(at, slice_from_number(space, number));
}

INLINE char *put_number(char *at, struct slice key, uint64_t number)
{
    at = slice_copy(at, key);
    return number < 10000 ? put_group(at, (uint32_t)number, false) : put_large(at, number);
}

/* No client sees the ID of a request that went well, so it need only be unlike all others. */
static char *put_fresh_id(char *at)
{
    static _Thread_local uint64_t last;

    if (last == 0)
        last = hash_bytes((struct slice){ (const char *)&(uintptr_t){ (uintptr_t)&last }, 8 });
    last += 0x9e3779b97f4a7c15;

    bytes16 nibbles = (bytes16)(words2){ last, last >> 4 } & 15;
    bytes16 digits = nibbles + '0' + ((nibbles > 9) & ('a' - '0' - 10));

    memcpy(at, &digits, REQUEST_ID_SIZE);
    return at + REQUEST_ID_SIZE;
}

static char *put_time(char *at)
{
    static _Thread_local struct {
        uint64_t at;
        char text[sizeof "{\"time\":\"2027-01-02T14:07:21.386Z\"" - 1];
        time_t seconds;
    } cached;

    if (cached.at != clock_now()) {
        uint64_t now = clock_unix_ms();
        char *dot = cached.text + sizeof cached.text - (sizeof ".386Z\"" - 1);
        struct tm utc;

        if (cached.seconds != (time_t)(now / 1000)) {
            cached.seconds = (time_t)(now / 1000);
            strftime(cached.text, sizeof cached.text, "{\"time\":\"%FT%T",
                     gmtime_r(&cached.seconds, &utc));
            slice_copy(dot, SLICE(".000Z\""));
        }
        for (size_t i = 3; i > 0; i--, now /= 10)
            dot[i] = (char)('0' + now % 10);
        cached.at = clock_now();
    }
    return slice_copy(at, (struct slice){ cached.text, sizeof cached.text });
}

/* Requests come in runs from one client, or all from one balancer. */
static char *put_client(char *at, const struct address *client)
{
    static _Thread_local struct {
        uint8_t ip[sizeof client->ip];
        size_t size;
        char text[ADDRESS_TEXT_SIZE];
    } last;

    if (last.size == 0 || memcmp(last.ip, client->ip, sizeof last.ip) != 0) {
        memcpy(last.ip, client->ip, sizeof last.ip);
        last.size = address_format_ip(client, last.text).size;
    }
    memcpy(at, last.text, sizeof last.text);
    return at + last.size;
}

static char *put_connection(char *at, const struct outcome *outcome)
{
    at = put_client(slice_copy(at, TEXT_KEY("client")), &outcome->peer->address);
    at = outcome->peer->secure ? slice_copy(at, SLICE("\",\"scheme\":\"https\",\"http\":\""))
                               : slice_copy(at, SLICE("\",\"scheme\":\"http\",\"http\":\""));
    if (outcome->request->version == HTTP_2)
        return slice_copy(at, SLICE("2\""));
    return slice_copy(at, outcome->request->version == HTTP_1_0 ? SLICE("1.0\"") : SLICE("1.1\""));
}

static char *put_request(char *at, const struct outcome *outcome)
{
    const struct head *request = outcome->request;

    at = put_text(at, TEXT_KEY("method"), request->method);

    /* A plain text has no query and no password to be taken out. */
    char *end = put_plain(slice_copy(at, TEXT_KEY("host")), request->authority);

    at = end != NULL ? end : put_text(at, TEXT_KEY("host"), outcome_host(outcome));
    end = slice_starts_with(request->target, SLICE("/"))
              ? put_plain(slice_copy(at, TEXT_KEY("path")), request->target)
              : NULL;
    at = end != NULL ? end : put_text(at, TEXT_KEY("path"), outcome_path(outcome));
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

char *json_line_draft(char *at, const struct outcome *outcome)
{
    const struct failure_report *failure = outcome->failure;

    at = slice_copy(at, TEXT_KEY("id"));
    at = failure == NULL ? put_fresh_id(at)
                         : slice_copy(at, (struct slice){ failure->request_id, REQUEST_ID_SIZE });
    *at++ = '"';
    at = put_request(put_connection(at, outcome), outcome);
    at = put_destination(at, outcome->target, outcome->route);
    if (outcome->status != 0)
        at = put_number(put_number(at, NUMBER_KEY("status"), outcome->status),
                        NUMBER_KEY("first_byte_us"), clock_now_us() - outcome->started_us);
    if (failure != NULL)
        at = put_text(at, TEXT_KEY("error"), slice_of(failure_info(failure->failure)->reason));
    return at;
}

char *json_line_finish(char *at, const struct journal_entry *entry, enum ending ending,
                       struct slice why)
{
    at = slice_copy(put_time(at), (struct slice){ entry->draft, entry->draft_size });
    at = put_number(at, NUMBER_KEY("duration_us"), clock_now_us() - entry->started_us);
    at = put_number(at, NUMBER_KEY("bytes_in"), entry->bytes[FROM_CLIENT]);
    at = put_number(at, NUMBER_KEY("bytes_out"), entry->bytes[TO_CLIENT]);
    if (ending != ENDED_WHOLE)
        at = put_text(at, TEXT_KEY("ended_by"), slice_of(enders[ending]));
    return slice_copy(put_text(at, TEXT_KEY("why"), why), SLICE("}\n"));
}
