/* Time. Durations and deadlines are milliseconds on the monotonic clock. */
#ifndef SANDGATE_BASE_CLOCK_H
#define SANDGATE_BASE_CLOCK_H

#include <stdint.h>

/* Read at most once between two calls of clock_expire(), which a loop makes on every turn. */
uint64_t clock_now(void);
uint64_t clock_now_us(void);
void clock_expire(void);

/* Always read afresh. */
uint64_t clock_precise_us(void);
uint64_t clock_unix_ms(void);

#endif
