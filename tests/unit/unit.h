/* cmocka with the headers that it needs before it, and what all unit tests share. */
#ifndef SANDGATE_TESTS_UNIT_H
#define SANDGATE_TESTS_UNIT_H

#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>

#include "base/slice.h"

#define assert_slice_equal(actual, expected)                                                       \
    do {                                                                                           \
        struct slice got = (actual);                                                               \
        if (!slice_equals(got, slice_of(expected)))                                                \
            fail_msg("\"%.*s\" is not \"%s\"", SLICE_ARGS(got), expected);                         \
    } while (0)

/* A number below bound, from SplitMix64: the same seed gives the same run everywhere. */
static inline uint64_t random_below(uint64_t *seed, uint64_t bound)
{
    uint64_t bits = *seed += 0x9e3779b97f4a7c15;

    bits = (bits ^ bits >> 30) * 0xbf58476d1ce4e5b9;
    bits = (bits ^ bits >> 27) * 0x94d049bb133111eb;
    return (bits ^ bits >> 31) % bound;
}

#endif
