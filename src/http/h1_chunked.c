#include "http/h1_chunked.h"

#include "http/syntax.h"

enum state {
    FIRST_DIGIT,
    DIGITS,
    BLANKS,
    EXTENSION,
    SIZE_LF,
    DATA_CR,
    DATA_LF,
    BROKEN
};

enum {
    /* A size line may be this much longer than its data; what is longer adds up to a limit. */
    OVERHEAD_FREE = 64,
    OVERHEAD_MAX = 16 * 1024,
};

static enum state after_digits(char c)
{
    if (c == ' ' || c == '\t')
        return BLANKS;
    if (c == ';')
        return EXTENSION;
    return c == '\r' ? SIZE_LF : BROKEN;
}

static enum state step(enum state state, char c, uint64_t *size)
{
    int digit = hex_value(c);

    switch (state) {
    case FIRST_DIGIT:
        *size = (unsigned)digit;
        return digit < 0 ? BROKEN : DIGITS;
    case DIGITS:
        if (digit < 0)
            return after_digits(c);
        if (*size > INT64_MAX >> 4)
            return BROKEN;
        *size = *size << 4 | (unsigned)digit;
        return DIGITS;
    case BLANKS:
        return after_digits(c);
    case EXTENSION:
        if (c == '\r')
            return SIZE_LF;
        return span_field_value((struct slice){ &c, 1 }) == 1 ? EXTENSION : BROKEN;
    case SIZE_LF:
        return c == '\n' ? DATA_CR : BROKEN;
    case DATA_CR:
        return c == '\r' ? DATA_LF : BROKEN;
    case DATA_LF:
        return c == '\n' ? FIRST_DIGIT : BROKEN;
    case BROKEN:
        break;
    }
    return BROKEN;
}

enum h1_verdict h1_chunked_next(struct h1_chunked *chunked, struct slice *input, uint64_t *size)
{
    while (input->size > 0) {
        chunked->state = (uint8_t)step((enum state)chunked->state, input->data[0], size);
        *input = slice_skip(*input, 1);
        if (chunked->state == BROKEN || ++chunked->overhead > OVERHEAD_MAX)
            return H1_INVALID;
        if (chunked->state == DATA_CR) {
            chunked->overhead = (uint32_t)size_minus(
                chunked->overhead, OVERHEAD_FREE + (*size < OVERHEAD_MAX ? *size : OVERHEAD_MAX));
            return H1_COMPLETE;
        }
    }
    return H1_PARTIAL;
}
