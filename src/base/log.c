#include "base/log.h"

#include <stdarg.h>
#include <stdio.h>
#include <time.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/sink.h"

enum {
    MESSAGE_MAX = 1000,
    PREFIX_MAX = 48,
    QUIET_MS = 10000
};

static struct sink *_Atomic chosen_sink;

void log_use_sink(struct sink *sink)
{
    chosen_sink = sink;
}

void log_line(const char *level, const char *format, ...)
{
    char message[MESSAGE_MAX], line[PREFIX_MAX + 4 * MESSAGE_MAX];
    uint64_t now = clock_unix_ms();
    time_t seconds = (time_t)(now / 1000);
    struct tm utc;
    va_list arguments;

    va_start(arguments, format);
    vsnprintf(message, sizeof message, format, arguments);
    va_end(arguments);

    char *at = line + strftime(line, PREFIX_MAX, "%FT%T", gmtime_r(&seconds, &utc));

    at += sprintf(at, ".%03uZ %.10s: ", (unsigned)(now % 1000), level);
    for (const unsigned char *c = (unsigned char *)message; *c != '\0'; c++) {
        if (*c < ' ' || *c == 0x7f)
            at += sprintf(at, "\\x%02x", *c);
        else
            *at++ = (char)*c;
    }
    *at++ = '\n';

    struct sink *sink = chosen_sink;

    if (sink != NULL) {
        sink_write(sink, (struct slice){ line, (size_t)(at - line) });
        return;
    }
    /* One write keeps threads' lines apart. There is nowhere to report its failure. */
    if (write(STDERR_FILENO, line, (size_t)(at - line)) < 0)
        return;
}

bool log_is_due(uint64_t *last_ms)
{
    if (*last_ms != 0 && clock_now() - *last_ms < QUIET_MS)
        return false;
    *last_ms = clock_now();
    return true;
}
