#include "http/head.h"

#include "base/block.h"
#include "base/buffer.h"
#include "base/invariant.h"
#include "base/list.h"

enum {
    FIRST_CAPACITY = 24,
    START_LINE_EXTRA = 32,
    FIELD_EXTRA = 4
};

struct clone {
    size_t size; /* beside the block's own, so that freeing touches one cache line */
    struct head head;
    struct field fields[];
};

/* A head's text on its way to another place. Strays are the pieces outside its source. */
struct move {
    struct slice from;
    const char *to;
    char *strays; /* NULL to leave them where they are */
    size_t stray_size;
};

#define CASE_BITS UINT64_C(0x2020202020202020)

/* Known names have only letters, digits and hyphens, and among tokens only a letter's two cases
 * differ in nothing but the case bit. */
static inline __attribute__((always_inline)) bool same_name(const char *name, const char *known,
                                                            size_t size, uint64_t ignored)
{
    uint64_t differences = 0;

#pragma GCC unroll 4
    for (size_t at = 0; at < size; at += sizeof differences) {
        uint64_t a = CASE_BITS, b = 0;
        size_t step = size_min(size, sizeof a), from = size_min(at, size - step);

        memcpy(&a, name + from, step);
        memcpy(&b, known + from, step);
        differences |= (a | ignored) ^ (b | CASE_BITS);
    }
    return differences == 0;
}

static inline __attribute__((always_inline)) enum field_id identify(struct slice name,
                                                                    uint64_t ignored)
{
    /* The sizes and texts are constants, so this compiles to a jump and a few comparisons. */
#define RETURN_IF_NAMED(id, text)                                                                  \
    if (name.size == sizeof(text) - 1 && same_name(name.data, text, sizeof(text) - 1, ignored))    \
        return FIELD_##id;
    KNOWN_FIELDS(RETURN_IF_NAMED)
    return FIELD_OTHER;
}

enum field_id field_identify(struct slice name)
{
    return identify(name, CASE_BITS);
}

enum field_id field_identify_lower_case(struct slice name)
{
    return identify(name, 0);
}

struct slice field_name(enum field_id id)
{
#define AS_NAME(id, text) [FIELD_##id] = SLICE_INIT(text),
    static const struct slice names[] = { KNOWN_FIELDS(AS_NAME) };

    return names[id];
}

bool head_grow(struct head *head)
{
    uint32_t capacity = head->capacity == 0 ? FIRST_CAPACITY : 2 * head->capacity;
    struct field *fields = block_resize(head->fields, capacity * sizeof *fields);

    if (fields == NULL) {
        head->failed = true;
        return false;
    }
    head->fields = fields;
    head->capacity = capacity;
    return true;
}

void head_add(struct head *head, struct slice name, struct slice value)
{
    head_add_field(head, (struct field){ name, value, field_identify(name) });
}

void head_add_known(struct head *head, enum field_id id, struct slice value)
{
    head_add_field(head, (struct field){ field_name(id), value, id });
}

void head_remove(struct head *head, uint64_t ids)
{
    uint32_t kept = 0;

    if ((head->present & ids) == 0)
        return;
    for (uint32_t i = 0; i < head->count; i++) {
        if ((FIELD_BIT(head->fields[i].id) & ids) == 0)
            head->fields[kept++] = head->fields[i];
    }
    head->count = kept;
    head->present &= ~ids;
}

void head_remove_named(struct head *head, struct slice name)
{
    uint32_t kept = 0;

    for (uint32_t i = 0; i < head->count; i++) {
        if (!slice_equals_nocase(head->fields[i].name, name))
            head->fields[kept++] = head->fields[i];
        else if (head->fields[i].id != FIELD_OTHER)
            head->present &= ~FIELD_BIT(head->fields[i].id);
    }
    head->count = kept;
}

void head_release(struct head *head)
{
    block_free(head->fields);
    *head = HEAD_EMPTY;
}

struct slice head_value(const struct head *head, enum field_id id)
{
    for (uint32_t i = 0; head_has(head, id) && i < head->count; i++) {
        if (head->fields[i].id == id)
            return head->fields[i].value;
    }
    return (struct slice){ 0 };
}

struct slice head_value_named(const struct head *head, struct slice name)
{
    for (uint32_t i = 0; i < head->count; i++) {
        if (slice_equals_nocase(head->fields[i].name, name))
            return head->fields[i].value;
    }
    return (struct slice){ 0 };
}

size_t head_count(const struct head *head, enum field_id id)
{
    size_t count = 0;

    for (uint32_t i = 0; head_has(head, id) && i < head->count; i++)
        count += head->fields[i].id == id;
    return count;
}

size_t head_size(const struct head *head)
{
    size_t size = START_LINE_EXTRA + head->method.size + head->target.size + head->authority.size +
                  head->reason.size + head->upgrade.size;

    for (uint32_t i = 0; i < head->count; i++)
        size += head->fields[i].name.size + head->fields[i].value.size + FIELD_EXTRA;
    return size;
}

static bool lies_within(struct slice text, struct slice source)
{
    return (uintptr_t)text.data - (uintptr_t)source.data < source.size;
}

/* Both may be one head. A known name may be our own spelling, which lasts. */
static inline __attribute__((always_inline)) void
map_texts(struct head *to, const struct head *from,
          struct slice (*map)(struct slice text, struct move *move), struct move *move)
{
    to->method = map(from->method, move);
    to->target = map(from->target, move);
    to->authority = map(from->authority, move);
    to->reason = map(from->reason, move);
    to->upgrade = map(from->upgrade, move);
    for (uint32_t i = 0; i < from->count; i++) {
        struct field field = from->fields[i];

        if (field.name.data != field_name(field.id).data)
            field.name = map(field.name, move);
        field.value = map(field.value, move);
        if (to->fields != NULL)
            to->fields[i] = field;
    }
}

static inline struct slice measure_stray(struct slice text, struct move *move)
{
    move->stray_size += lies_within(text, move->from) ? 0 : text.size;
    return text;
}

static inline struct slice follow_source(struct slice text, struct move *move)
{
    if (lies_within(text, move->from))
        return (struct slice){ move->to + (text.data - move->from.data), text.size };
    if (move->strays == NULL)
        return text;
    move->strays = slice_copy(move->strays, text);
    return (struct slice){ move->strays - text.size, text.size };
}

void head_move_source(struct head *head, struct slice moved)
{
    map_texts(head, head, follow_source, &(struct move){ head->source, moved.data });
    head->source = moved;
}

struct head *head_clone(const struct head *head)
{
    struct move move = { head->source };

    map_texts(&(struct head){ 0 }, head, measure_stray, &move);

    size_t size = sizeof(struct clone) + head->count * sizeof(struct field) + head->source.size +
                  move.stray_size;
    struct clone *clone = head->failed ? NULL : block_alloc(size);

    if (clone == NULL)
        return NULL;
    char *text = (char *)(clone->fields + head->count);

    clone->size = size;
    clone->head = *head;
    clone->head.fields = clone->fields;
    move.to = clone->head.source.data = text;
    move.strays = slice_copy(text, head->source);
    map_texts(&clone->head, head, follow_source, &move);
    buffer_charge((ptrdiff_t)size);
    return &clone->head;
}

void head_free_clone(struct head *head)
{
    if (head == NULL)
        return;
    struct clone *clone = CONTAINER_OF(head, struct clone, head);

    buffer_charge(-(ptrdiff_t)clone->size);
    block_free(clone);
}

bool token_list_has(struct slice list, struct slice token)
{
    while (list.size > 0) {
        if (slice_equals_nocase(slice_trim(slice_split(&list, ',')), token))
            return true;
    }
    return false;
}

bool status_forbids_body(unsigned status)
{
    return status < 200 || status == 204 || status == 304;
}

struct slice status_reason(unsigned status)
{
    static const struct {
        unsigned status;
        const char *reason;
    } reasons[] = {
        { 200, "OK" },
        { 100, "Continue" },
        { 101, "Switching Protocols" },
        { 103, "Early Hints" },
        { 201, "Created" },
        { 202, "Accepted" },
        { 204, "No Content" },
        { 206, "Partial Content" },
        { 301, "Moved Permanently" },
        { 302, "Found" },
        { 303, "See Other" },
        { 304, "Not Modified" },
        { 307, "Temporary Redirect" },
        { 308, "Permanent Redirect" },
        { 400, "Bad Request" },
        { 401, "Unauthorized" },
        { 403, "Forbidden" },
        { 404, "Not Found" },
        { 405, "Method Not Allowed" },
        { 408, "Request Timeout" },
        { 409, "Conflict" },
        { 410, "Gone" },
        { 413, "Content Too Large" },
        { 414, "URI Too Long" },
        { 421, "Misdirected Request" },
        { 429, "Too Many Requests" },
        { 431, "Request Header Fields Too Large" },
        { 500, "Internal Server Error" },
        { 501, "Not Implemented" },
        { 502, "Bad Gateway" },
        { 503, "Service Unavailable" },
        { 504, "Gateway Timeout" },
        { 505, "HTTP Version Not Supported" },
        { 508, "Loop Detected" },
    };

    for (size_t i = 0; i < COUNT_OF(reasons); i++) {
        if (reasons[i].status == status)
            return slice_of(reasons[i].reason);
    }
    /* Some clients cannot read a status line that has no reason. */
    return SLICE("Status");
}
