#include "base/clock.h"

#include <time.h>

static _Thread_local uint64_t cached_us;

static uint64_t read_us(clockid_t clock)
{
    struct timespec time;

    clock_gettime(clock, &time);
    return (uint64_t)time.tv_sec * 1000000 + (uint64_t)time.tv_nsec / 1000;
}

uint64_t clock_now_us(void)
{
    if (cached_us == 0)
        cached_us = clock_precise_us();
    return cached_us;
}

uint64_t clock_now(void)
{
    return clock_now_us() / 1000;
}

void clock_expire(void)
{
    cached_us = 0;
}

uint64_t clock_precise_us(void)
{
    return read_us(CLOCK_MONOTONIC);
}

uint64_t clock_unix_ms(void)
{
    return read_us(CLOCK_REALTIME) / 1000;
}
