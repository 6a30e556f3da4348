#include "fake_clock.h"

enum {
    START_MS = 1000000
};

static uint64_t now = START_MS;

void fake_clock_advance(uint64_t ms)
{
    now += ms;
}

void fake_clock_reset(void)
{
    now = START_MS;
}

uint64_t clock_now(void)
{
    return now;
}

void clock_expire(void)
{
}

uint64_t clock_precise_us(void)
{
    return now * 1000;
}

uint64_t clock_unix_ms(void)
{
    return now;
}

uint64_t clock_now_us(void)
{
    return now * 1000;
}
