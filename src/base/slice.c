#include "base/slice.h"

bool slice_contains(struct slice text, char c)
{
    return text.size > 0 && memchr(text.data, c, text.size) != NULL;
}

static bool is_blank(char c)
{
    return c == ' ' || c == '\t';
}

static bool is_space(char c)
{
    return c == ' ' || (c >= '\t' && c <= '\r');
}

static inline struct slice trim(struct slice text, bool (*goes)(char c))
{
    while (text.size > 0 && goes(text.data[0]))
        text = slice_skip(text, 1);
    while (text.size > 0 && goes(text.data[text.size - 1]))
        text.size--;
    return text;
}

struct slice slice_trim(struct slice text)
{
    return trim(text, is_blank);
}

struct slice slice_trim_space(struct slice text)
{
    return trim(text, is_space);
}

struct slice slice_split(struct slice *rest, char separator)
{
    const char *at = rest->size > 0 ? memchr(rest->data, separator, rest->size) : NULL;
    struct slice piece = { rest->data, at == NULL ? rest->size : (size_t)(at - rest->data) };

    *rest = slice_skip(*rest, size_min(piece.size + 1, rest->size));
    return piece;
}

bool slice_to_number(struct slice digits, uint64_t max, uint64_t *number)
{
    uint64_t value = 0;

    for (size_t i = 0; i < digits.size; i++) {
        unsigned digit = (unsigned char)digits.data[i] - (unsigned)'0';

        if (digit > 9 || __builtin_mul_overflow(value, 10, &value) ||
            __builtin_add_overflow(value, digit, &value) || value > max)
            return false;
    }
    *number = value;
    return digits.size > 0;
}

struct slice slice_from_number(char space[DECIMAL_SIZE], uint64_t number)
{
    char *end = space + DECIMAL_SIZE, *at = end;

    do {
        *--at = (char)('0' + number % 10);
        number /= 10;
    } while (number > 0);
    return (struct slice){ at, (size_t)(end - at) };
}

int slice_compare(struct slice a, struct slice b)
{
    if (a.size != b.size)
        return a.size < b.size ? -1 : 1;
    return a.size == 0 ? 0 : memcmp(a.data, b.data, a.size);
}

bool words_include(struct slice list, struct slice word)
{
    while (list.size > 0) {
        if (slice_equals(slice_split(&list, ','), word))
            return true;
    }
    return false;
}
