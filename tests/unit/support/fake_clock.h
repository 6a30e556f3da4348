/* Linked in place of base/clock.c: time moves only when a test says so. */
#ifndef SANDGATE_TESTS_FAKE_CLOCK_H
#define SANDGATE_TESTS_FAKE_CLOCK_H

#include "base/clock.h"

void fake_clock_advance(uint64_t ms);
/* Back to where it began. Only while no loop is open. */
void fake_clock_reset(void);

#endif
