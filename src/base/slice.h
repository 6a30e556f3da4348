/* A view of bytes that someone else owns. Not terminated by NUL. */
#ifndef SANDGATE_BASE_SLICE_H
#define SANDGATE_BASE_SLICE_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>
#include <string.h>

struct slice {
    const char *data;
    size_t size;
};

#define SLICE_INIT(literal)                                                                        \
    {                                                                                              \
        "" literal, sizeof(literal) - 1                                                            \
    }
#define SLICE(literal) ((struct slice)SLICE_INIT(literal))
/* The arguments for "%.*s". */
#define SLICE_ARGS(slice) (int)(slice).size, (slice).size > 0 ? (slice).data : ""

enum {
    DECIMAL_SIZE = 20
};

static inline char ascii_lower(char c)
{
    return (char)(c >= 'A' && c <= 'Z' ? c | 0x20 : c);
}

/* Of the value's lowest four bits. */
static inline char hex_digit(uint64_t value)
{
    return "0123456789abcdef"[value % 16];
}

/* -1 for anything but a hexadecimal digit. */
static inline int hex_value(char c)
{
    char lower = ascii_lower(c);

    if (c >= '0' && c <= '9')
        return c - '0';
    return lower >= 'a' && lower <= 'f' ? lower - 'a' + 10 : -1;
}

static inline struct slice slice_of(const char *text)
{
    return (struct slice){ text, text == NULL ? 0 : strlen(text) };
}

static inline struct slice slice_first(struct slice text, size_t count)
{
    return (struct slice){ text.data, count < text.size ? count : text.size };
}

static inline struct slice slice_skip(struct slice text, size_t count)
{
    return count == 0 ? text : (struct slice){ text.data + count, text.size - count };
}

/* With a literal as b, this compiles to a few word comparisons. */
static inline bool slice_equals(struct slice a, struct slice b)
{
    return a.size == b.size && (b.size == 0 || memcmp(a.data, b.data, b.size) == 0);
}

static inline bool slice_starts_with(struct slice text, struct slice prefix)
{
    return slice_equals(slice_first(text, prefix.size), prefix);
}

/* The "nocase" functions fold ASCII only, whatever the locale. */
static inline bool slice_equals_nocase(struct slice a, struct slice b)
{
    if (a.size != b.size)
        return false;
    for (size_t i = 0; i < a.size; i++) {
        if (a.data[i] != b.data[i] && ascii_lower(a.data[i]) != ascii_lower(b.data[i]))
            return false;
    }
    return true;
}

static inline bool slice_starts_with_nocase(struct slice text, struct slice prefix)
{
    return slice_equals_nocase(slice_first(text, prefix.size), prefix);
}

/* Copies the bytes to `to`, and returns the place after them. */
static inline char *slice_copy(char *to, struct slice text)
{
    if (text.size > 0)
        memcpy(to, text.data, text.size);
    return to + text.size;
}

/* Takes the first byte, or a whole "%XX", off *rest, which is not empty. True for the second. */
static inline bool slice_take_unescaped(struct slice *rest, char *byte)
{
    const char *at = rest->data;
    bool is_escape =
        at[0] == '%' && rest->size >= 3 && hex_value(at[1]) >= 0 && hex_value(at[2]) >= 0;

    *byte = (char)(is_escape ? hex_value(at[1]) * 16 + hex_value(at[2]) : at[0]);
    *rest = slice_skip(*rest, is_escape ? 3 : 1);
    return is_escape;
}

static inline size_t size_min(size_t a, size_t b)
{
    return a < b ? a : b;
}

static inline size_t size_max(size_t a, size_t b)
{
    return a > b ? a : b;
}

/* a - b, or 0 where that would be negative. */
static inline size_t size_minus(size_t a, size_t b)
{
    return a > b ? a - b : 0;
}

bool slice_contains(struct slice text, char c);
/* Without spaces and tabs at either end. */
struct slice slice_trim(struct slice text);
/* Without any white space there, line breaks included. */
struct slice slice_trim_space(struct slice text);
/* Takes what precedes the first separator (or all) off *rest, and drops the separator. */
struct slice slice_split(struct slice *rest, char separator);
/* Is the word one of those that commas separate in the list? */
bool words_include(struct slice list, struct slice word);
/* An order in which the shorter comes first, so numbers in digits sort by value. */
int slice_compare(struct slice a, struct slice b);
/* Digits only; false when there are none, or when the number is above max. */
bool slice_to_number(struct slice digits, uint64_t max, uint64_t *number);
/* The result points into space. */
struct slice slice_from_number(char space[DECIMAL_SIZE], uint64_t number);

#endif
