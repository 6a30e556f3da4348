/* The spans, which take 16 bytes a step or use a table, against RFC 9110 read a byte at a time. */
#include "unit.h"

#include <ctype.h>
#include <stdlib.h>

#include "http/syntax.h"

enum {
    /* Three whole steps and a part of one. */
    LONGEST = 52
};

static bool in_token(int byte)
{
    return isalnum(byte) || (byte != 0 && strchr("!#$%&'*+-.^_`|~", byte) != NULL);
}

static bool in_lower_case_token(int byte)
{
    return in_token(byte) && !isupper(byte);
}

static bool in_target(int byte)
{
    return isgraph(byte) || byte >= 0x80;
}

static bool in_field_value(int byte)
{
    return in_target(byte) || byte == ' ' || byte == '\t';
}

static size_t span(struct slice text, bool (*belongs)(int byte))
{
    size_t size = 0;

    while (size < text.size && belongs((unsigned char)text.data[size]))
        size++;
    return size;
}

/* In memory of just its size, so that AddressSanitizer sees a read on either side. */
static void assert_spans_agree(const char *bytes, size_t size)
{
    char *copy = malloc(size_max(size, 1));

    assert_non_null(copy);
    struct slice text = { memcpy(copy, bytes, size), size };

    assert_int_equal(span_token(text), span(text, in_token));
    assert_int_equal(span_target(text), span(text, in_target));
    assert_int_equal(span_field_value(text), span(text, in_field_value));
    assert_int_equal(is_lower_case_token(text),
                     size > 0 && span(text, in_lower_case_token) == size);
    free(copy);
}

static void every_byte_in_every_place(void **state)
{
    char text[LONGEST];

    for (size_t size = 1; size <= sizeof text; size++) {
        for (size_t place = 0; place < size; place++) {
            memset(text, 'a', size);
            for (int byte = 0; byte <= UINT8_MAX; byte++) {
                text[place] = (char)byte;
                assert_spans_agree(text, size);
            }
        }
    }
}

static void several_odd_bytes_together(void **state)
{
    static const char odd[] = "\t\t\t\t \x1f!~\x7f\x80\xff\n";
    char text[2 * LONGEST];
    uint64_t seed = 1;

    for (int round = 0; round < 50000; round++) {
        size_t size = random_below(&seed, sizeof text + 1), rarity = 1 + random_below(&seed, 30);

        memset(text, 'a', size);
        for (size_t i = 0; i < size; i++) {
            if (random_below(&seed, rarity) == 0)
                text[i] = odd[random_below(&seed, sizeof odd)];
        }
        assert_spans_agree(text, size);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(every_byte_in_every_place),
        cmocka_unit_test(several_odd_bytes_together),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
