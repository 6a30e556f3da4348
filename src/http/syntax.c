#include "http/syntax.h"

enum {
    TOKEN = 1,
    HOST = 2,
    BOTH = TOKEN | HOST
};

#define EACH_BYTE(value) (UINT64_C(0x0101010101010101) * (value))

static const uint8_t kinds[256] = {
    ['0' ... '9'] = BOTH, ['A' ... 'Z'] = BOTH, ['a' ... 'z'] = BOTH, ['!'] = BOTH, ['$'] = BOTH,
    ['%'] = BOTH,         ['&'] = BOTH,         ['\''] = BOTH,        ['*'] = BOTH, ['+'] = BOTH,
    ['-'] = BOTH,         ['.'] = BOTH,         ['_'] = BOTH,         ['~'] = BOTH, ['#'] = TOKEN,
    ['^'] = TOKEN,        ['`'] = TOKEN,        ['|'] = TOKEN,        [':'] = HOST, ['['] = HOST,
    [']'] = HOST,
};

static size_t span_of_kind(struct slice text, unsigned kind)
{
    size_t size = 0;

    while (size < text.size && (kinds[(unsigned char)text.data[size]] & kind) != 0)
        size++;
    return size;
}

/* Up to the first byte that is below lowest or is DEL, eight bytes at a time. */
static inline size_t span_from(struct slice text, unsigned char lowest)
{
    size_t size = 0;

    for (uint64_t word; size + sizeof word <= text.size; size += sizeof word) {
        memcpy(&word, text.data + size, sizeof word);
        uint64_t below = word - EACH_BYTE(lowest), is_del = (word ^ EACH_BYTE(0x7f)) - EACH_BYTE(1);

        if (((below | is_del) & ~word & EACH_BYTE(0x80)) != 0)
            break;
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
    head_remove(trailers, ~FIELD_BIT(FIELD_OTHER));
}
