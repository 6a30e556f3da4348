#include "base/clock.h"

#include <time.h>

static _Thread_local uint64_t cached_ms;

static uint64_t read_us(clockid_t clock)
{
    struct timespec time;

    clock_gettime(clock, &time);
    return (uint64_t)time.tv_sec * 1000000 + (uint64_t)time.tv_nsec / 1000;
}

uint64_t clock_now(void)
{
    if (cached_ms == 0)
        cached_ms = clock_precise_us() / 1000;
    return cached_ms;
}

void clock_expire(void)
{
    cached_ms = 0;
}

uint64_t clock_precise_us(void)
{
    return read_us(CLOCK_MONOTONIC);
}

uint64_t clock_unix_ms(void)
{
    return read_us(CLOCK_REALTIME) / 1000;
}
