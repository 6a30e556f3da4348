#include "proxy/cookies.h"

#include "base/address.h"
#include "proxy/pass.h"

/* Of a cookie or an attribute. Takes the name off *pair, which leaves the value. */
static struct slice take_name(struct slice *pair)
{
    return slice_trim(slice_split(pair, '='));
}

static bool is_ours(struct slice pair)
{
    struct slice name = take_name(&pair);

    /* Browsers send a cookie that has no name as its value alone. */
    return slice_equals_nocase(name.size > 0 ? name : take_name(&pair), SLICE(PASS_COOKIE));
}

static bool mentions_ours(const struct field *field)
{
    return field->id == FIELD_COOKIE && memmem(field->value.data, field->value.size, PASS_COOKIE,
                                               sizeof PASS_COOKIE - 1) != NULL;
}

struct slice cookies_find_pass(const struct head *request)
{
    for (uint32_t i = 0; head_has(request, FIELD_COOKIE) && i < request->count; i++) {
        struct slice list = request->fields[i].value;

        while (request->fields[i].id == FIELD_COOKIE && list.size > 0) {
            struct slice pair = slice_split(&list, ';');

            if (slice_equals(take_name(&pair), SLICE(PASS_COOKIE)))
                return slice_trim(pair);
        }
    }
    return (struct slice){ 0 };
}

/* Copies the parts of a list that are not unwanted, as they were spelt, to *at. */
static struct slice filter(char **at, struct slice list,
                           bool (*is_unwanted)(struct slice part, size_t index, struct slice host),
                           struct slice host)
{
    const char *start = *at;

    for (size_t index = 0; list.size > 0; index++) {
        struct slice part = slice_split(&list, ';');

        if (is_unwanted(part, index, host))
            continue;
        if (*at > start)
            *(*at)++ = ';';
        *at = slice_copy(*at, part);
    }
    return slice_trim((struct slice){ start, (size_t)(*at - start) });
}

static bool is_our_cookie(struct slice part, size_t index, struct slice host)
{
    return is_ours(part);
}

void cookies_strip_pass(struct head *request, struct buffer *space)
{
    uint32_t kept = 0;
    char *at = NULL;

    if (!head_has(request, FIELD_COOKIE))
        return;
    for (uint32_t i = 0; i < request->count; i++) {
        struct field field = request->fields[i];

        if (mentions_ours(&field)) {
            if (at == NULL && (at = buffer_reserve(space, head_size(request))) == NULL)
                request->failed = true;
            if (at == NULL ||
                (field.value = filter(&at, field.value, is_our_cookie, SLICE(""))).size == 0)
                continue;
        }
        request->fields[kept++] = field;
    }
    request->count = kept;
}

static bool is_wider_domain(struct slice attribute, size_t index, struct slice host)
{
    if (index == 0 || !slice_equals_nocase(take_name(&attribute), SLICE("Domain")))
        return false;
    struct slice domain = slice_trim(attribute);

    return !slice_equals_nocase(slice_skip(domain, slice_starts_with(domain, SLICE("."))), host);
}

void cookies_send_reply(struct stream *client, const struct head *reply, struct slice authority,
                        bool may_be_shared, bool end)
{
    struct slice port, host = authority_split(authority, &port);
    struct head copy = head_without_fields(reply);
    struct buffer space = { 0 };
    char *at = buffer_reserve(&space, head_size(reply));

    copy.failed |= at == NULL;
    for (uint32_t i = 0; at != NULL && i < reply->count; i++) {
        struct field field = reply->fields[i];
        struct slice attributes = field.value;

        if (field.id == FIELD_SET_COOKIE) {
            struct slice cookie = slice_split(&attributes, ';');

            /* Without a first part, an attribute would move up and become the cookie. */
            if (is_ours(cookie) || cookie.size == 0)
                continue;
            if (!may_be_shared)
                field.value = filter(&at, field.value, is_wider_domain, host);
        }
        head_add_field(&copy, field);
    }
    stream_send_head(client, &copy, end);
    head_release(&copy);
    buffer_clear(&space);
}
