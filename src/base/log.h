/* The operator's log: one line per call on standard error, from any thread. Control characters
 * are escaped, so a peer's text cannot forge a line. Never pass a token or a query string. */
#ifndef SANDGATE_BASE_LOG_H
#define SANDGATE_BASE_LOG_H

#include <stdbool.h>
#include <stdint.h>

__attribute__((format(printf, 2, 3))) void log_line(const char *level, const char *format, ...);

/* While it is set, lines go through this sink, so that a blocked pipe stalls no thread. */
struct sink;
void log_use_sink(struct sink *sink);

#define log_info(...) log_line("info", __VA_ARGS__)
#define log_warning(...) log_line("warning", __VA_ARGS__)
#define log_error(...) log_line("error", __VA_ARGS__)

/* True at most once in ten seconds for the same *last_ms, which starts at 0. */
bool log_is_due(uint64_t *last_ms);

/* For trouble that peers can repeat at will. */
#define log_warning_rarely(...)                                                                    \
    do {                                                                                           \
        static _Thread_local uint64_t last_ms;                                                     \
        if (log_is_due(&last_ms))                                                                  \
            log_warning(__VA_ARGS__);                                                              \
    } while (0)

#endif
