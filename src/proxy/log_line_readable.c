/* 14:07:21  200   3.1 ms   5.1 kB  GET     3000-web /index.html */
#include <stdio.h>
#include <time.h>

#include "base/clock.h"
#include "base/invariant.h"
#include "proxy/failure_page.h"
#include "proxy/log_line.h"

enum {
    SHOWN_MAX = 200,
    METHOD_WIDTH = sizeof "OPTIONS" - 1,
    FIGURE_SIZE = 32,
};

#define PLAIN "\033[0m"
#define FAINT "\033[2m"
#define RED "\033[31m"
#define GREEN "\033[32m"
#define YELLOW "\033[33m"
#define CYAN "\033[36m"

static char *put_colour(char *at, bool coloured, const char *colour)
{
    return coloured ? slice_copy(at, slice_of(colour)) : at;
}

/* A terminal obeys control characters, also some beyond ASCII. */
static char *put_shown(char *at, struct slice text)
{
    for (size_t i = 0; i < size_min(text.size, SHOWN_MAX); i++) {
        unsigned char c = (unsigned char)text.data[i];

        if (c >= ' ' && c < 0x7f && c != '\\') {
            *at++ = (char)c;
        } else {
            at = slice_copy(at, SLICE("\\x"));
            *at++ = hex_digit(c / 16);
            *at++ = hex_digit(c);
        }
    }
    return text.size > SHOWN_MAX ? slice_copy(at, SLICE("...")) : at;
}

static char *put_target(char *at, const struct outcome *outcome)
{
    const struct target *target = outcome->target;
    char digits[DECIMAL_SIZE];

    if (target == NULL || target->id_size == 0)
        return put_shown(at, outcome_host(outcome));
    at = slice_copy(at, slice_from_number(digits, target->port));
    *at++ = '-';
    return put_shown(at, target_id(target));
}

char *readable_line_draft(char *at, const struct outcome *outcome, bool coloured)
{
    const char *method = at;

    /* A page that waits for its app would fill the screen. */
    if (failure_page_is_asking(outcome->request))
        return at;
    at = put_shown(at, outcome->request->method);
    do
        *at++ = ' ';
    while (at <= method + METHOD_WIDTH);
    at = put_colour(put_target(put_colour(at, coloured, CYAN), outcome), coloured, PLAIN);
    if (outcome_path(outcome).size > 0)
        at = put_shown(slice_copy(at, SLICE(" ")), outcome_path(outcome));
    if (outcome->failure == NULL)
        return at;
    at = put_colour(slice_copy(at, SLICE("  ")), coloured, outcome->status < 500 ? YELLOW : RED);
    at = slice_copy(at, slice_of(failure_info(outcome->failure->failure)->reason));
    if (outcome->failure->detail != NULL)
        at = put_shown(slice_copy(at, SLICE(": ")), slice_of(outcome->failure->detail));
    return put_colour(at, coloured, PLAIN);
}

struct unit {
    const char *name;
    double size;
};

/* In at most three digits, while a unit is large enough. */
static char *put_figure(char *at, uint64_t amount, const struct unit *units, size_t count)
{
    const struct unit *unit = units;

    while (unit < units + count - 1 && (double)amount / unit->size >= 999.5)
        unit++;
    double value = (double)amount / unit->size;

    return at + snprintf(at, FIGURE_SIZE, " %4.*f %-3s", value < 9.95 && unit->size > 1, value,
                         unit->name);
}

static char *put_status(char *at, unsigned status, bool coloured)
{
    static const char *const colours[] = { FAINT, CYAN, GREEN, CYAN, YELLOW, RED };
    char digits[DECIMAL_SIZE];

    at = put_colour(at, coloured, colours[size_min(status / 100, COUNT_OF(colours) - 1)]);
    at = slice_copy(at, status == 0 ? SLICE("---") : slice_from_number(digits, status));
    return put_colour(at, coloured, PLAIN);
}

char *readable_line_finish(char *at, const struct journal_entry *entry, enum ending ending,
                           struct slice why)
{
    static const struct unit times[] = { { "ms", 1e3 }, { "s", 1e6 }, { "min", 6e7 } },
                             sizes[] = { { "B", 1 }, { "kB", 1e3 }, { "MB", 1e6 }, { "GB", 1e9 } };
    bool coloured = entry->style == LOG_COLOURED;
    time_t now = (time_t)(clock_unix_ms() / 1000);
    struct tm local;

    at = put_colour(at, coloured, FAINT);
    at += strftime(at, FIGURE_SIZE, "%T  ", localtime_r(&now, &local));
    at = put_status(put_colour(at, coloured, PLAIN), entry->status, coloured);
    at = put_colour(at, coloured, FAINT);
    at = put_figure(at, clock_now_us() - entry->started_us, times, COUNT_OF(times));
    at = put_figure(at, entry->bytes[TO_CLIENT], sizes, COUNT_OF(sizes));
    at = slice_copy(put_colour(at, coloured, PLAIN), SLICE(" "));
    at = slice_copy(at, (struct slice){ entry->draft, entry->draft_size });
    if (ending != ENDED_WHOLE && !entry->is_error) {
        at = put_colour(at, coloured, FAINT);
        at = slice_copy(slice_copy(at, SLICE("  ended by the ")), slice_of(enders[ending]));
        if (why.size > 0)
            at = put_shown(slice_copy(at, SLICE(": ")), why);
        at = put_colour(at, coloured, PLAIN);
    }
    return slice_copy(at, SLICE("\n"));
}
