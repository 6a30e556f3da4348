#include "http/syntax.h"

#include <endian.h>

enum {
    TOKEN = 1,
    HOST = 2,
    CAPITAL = 4,
    BOTH = TOKEN | HOST,
    VECTOR_SIZE = 16
};

static const uint8_t kinds[256] = {
    ['0' ... '9'] = BOTH, ['A' ... 'Z'] = BOTH | CAPITAL,
    ['a' ... 'z'] = BOTH, ['!'] = BOTH,
    ['$'] = BOTH,         ['%'] = BOTH,
    ['&'] = BOTH,         ['\''] = BOTH,
    ['*'] = BOTH,         ['+'] = BOTH,
    ['-'] = BOTH,         ['.'] = BOTH,
    ['_'] = BOTH,         ['~'] = BOTH,
    ['#'] = TOKEN,        ['^'] = TOKEN,
    ['`'] = TOKEN,        ['|'] = TOKEN,
    [':'] = HOST,         ['['] = HOST,
    [']'] = HOST,
};

static size_t span_of_kind(struct slice text, unsigned kind)
{
    size_t size = 0;

    while (size < text.size && (kinds[(unsigned char)text.data[size]] & kind) != 0)
        size++;
    return size;
}

/* The index of the first of 16 bytes that is below lowest or is DEL; 16 when none is. */
static inline size_t first_byte_outside(const char *at, unsigned char lowest)
{
    unsigned char __attribute__((vector_size(VECTOR_SIZE))) bytes;
    uint64_t halves[2];

    memcpy(&bytes, at, sizeof bytes);
    bytes = (__typeof__(bytes))((bytes < lowest) | (bytes == 0x7f));
    memcpy(halves, &bytes, sizeof halves);
    if ((halves[0] | halves[1]) == 0)
        return VECTOR_SIZE;
    size_t half = halves[0] == 0;

    return half * sizeof *halves + (size_t)__builtin_ctzll(le64toh(halves[half])) / 8;
}

/* Up to the first byte that is below lowest or is DEL. The last step may overlap the one before. */
static inline size_t span_from(struct slice text, unsigned char lowest)
{
    size_t size = 0;

    if (text.size >= VECTOR_SIZE) {
        size_t last = text.size - VECTOR_SIZE, good;

        while ((good = first_byte_outside(text.data + size, lowest)) == VECTOR_SIZE && size < last)
            size = size_min(size + VECTOR_SIZE, last);
        return size + good;
    }
    while (size < text.size && (unsigned char)text.data[size] >= lowest && text.data[size] != 0x7f)
        size++;
    return size;
}

size_t span_token(struct slice text)
{
    return span_of_kind(text, TOKEN);
}

size_t span_target(struct slice text)
{
    return span_from(text, '!');
}

size_t span_field_value(struct slice text)
{
    size_t size = 0;

    for (;; size++) {
        size += span_from(slice_skip(text, size), ' ');
        if (size == text.size || text.data[size] != '\t')
            return size;
    }
}

bool is_token(struct slice text)
{
    return text.size > 0 && span_token(text) == text.size;
}

bool is_lower_case_token(struct slice text)
{
    size_t size = 0;

    while (size < text.size && (kinds[(unsigned char)text.data[size]] & (TOKEN | CAPITAL)) == TOKEN)
        size++;
    return size > 0 && size == text.size;
}

bool is_authority(struct slice text)
{
    return span_of_kind(text, HOST) == text.size;
}

bool is_origin_target(struct slice method, struct slice target)
{
    if (slice_equals(target, SLICE("*")))
        return slice_equals(method, SLICE("OPTIONS"));
    return slice_starts_with(target, SLICE("/")) && span_target(target) == target.size;
}

struct slice origin_authority(struct slice origin)
{
    slice_split(&origin, ':');
    return slice_skip(origin, slice_starts_with(origin, SLICE("//")) ? 2 : origin.size);
}

bool read_content_length(struct head *head)
{
    uint64_t length;

    if (!head_has(head, FIELD_CONTENT_LENGTH))
        return true;
    if (head_count(head, FIELD_CONTENT_LENGTH) > 1 ||
        !slice_to_number(head_value(head, FIELD_CONTENT_LENGTH), INT64_MAX, &length))
        return false;
    /* HTTP/2 peers refuse a length where no body could ever be. */
    if (head->status == 0 || head->status == 304 || !status_forbids_body(head->status))
        head->content_length = (int64_t)length;
    return true;
}

void clean_trailers(struct head *trailers)
{
#define AS_MEMBER(id, name) | FIELD_BIT(FIELD_##id)
    head_remove(trailers, 0 FIELDS_WE_ACT_ON(AS_MEMBER));
}
