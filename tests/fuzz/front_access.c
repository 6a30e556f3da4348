#include "front_access.h"

#include "base/invariant.h"
#include "base/list.h"
#include "proxy/access.h"
#include "proxy/cookies.h"
#include "proxy/envd.h"
#include "proxy/initiator.h"
#include "proxy/pass.h"
#include "routes/format.h"

#define TOKEN "secret"

struct browser {
    struct stream stream;
    struct slice host;
    size_t other_fields;
};

static bool contains_nocase(struct slice text, struct slice part)
{
    while (text.size > 0 && !slice_starts_with_nocase(text, part))
        text = slice_skip(text, 1);
    return text.size > 0;
}

/* No input can hold a valid pass, so only the token may open a private sandbox. */
void check_access(const struct head *request, const struct target *target,
                  const struct proxy_options *options)
{
    static const char *const secrets[] = { "known to no seed" };
    struct proxy_options signing = *options;
    uint8_t digest[DIGEST_SIZE];
    const char *detail = NULL;
    struct error error;

    signing.link_secrets = secrets;
    signing.link_secret_count = COUNT_OF(secrets);
    digest_sha256(SLICE(TOKEN), digest);

    struct route *route =
        route_make(&(struct route_draft){ SLICE_INIT("a.test"), .token_digest = digest }, &error);

    INVARIANT((access_check_route(&(struct routed_request){ request, target, route, &signing },
                                  &detail) == FAILURE_NONE) ==
              slice_equals(head_value(request, FIELD_TRAFFIC_TOKEN), SLICE(TOKEN)));
    INVARIANT(access_link_to_trade(request, &signing, target, route) == 0);
    route_release(route);

    struct slice origin = head_value(request, FIELD_ORIGIN);
    bool may_use_cookie = initiator_may_use_cookie(request, true, target, options);
    bool is_foreign = initiator_is_foreign(request, options);

    if (origin.size > 0 && head_value_named(request, SLICE("Sec-Fetch-Site")).size == 0 &&
        head_value_named(request, SLICE("Sec-Fetch-Mode")).size == 0) {
        INVARIANT(!may_use_cookie || contains_nocase(origin, target_id(target)));
        INVARIANT(is_foreign || contains_nocase(origin, request->authority) ||
                  contains_nocase(origin, slice_of(options->domains[0])));
    }
}

static void check_query(struct slice target)
{
    struct buffer space = { 0 };
    struct slice stripped = pass_strip_query(target, &space);

    INVARIANT(pass_in_query(stripped).size == 0 && stripped.size <= target.size);
    INVARIANT(pass_in_query(target).size > 0 || slice_equals(stripped, target));
    INVARIANT(slice_equals(slice_split(&stripped, '?'), slice_split(&target, '?')));
    buffer_clear(&space);
}

/* Neither a detour nor escaping its letters changes what a path is. */
static void check_reserved_path(struct slice target)
{
    struct buffer disguise = { 0 };

    if (!slice_starts_with(target, SLICE("/")))
        return;
    buffer_append(&disguise, SLICE("/a/./%2e."));
    for (size_t i = 0; i < target.size; i++) {
        char c = target.data[i];

        if (c > 'f' && c <= 'z')
            buffer_printf(&disguise, "%%%X", c - 'a' + 'A');
        else
            buffer_append(&disguise, (struct slice){ &c, 1 });
    }
    INVARIANT(envd_path_is_reserved(buffer_view(&disguise)) == envd_path_is_reserved(target));
    buffer_clear(&disguise);
}

/* Reads each cookie as RFC 6265 tells a browser to. */
static void take_reply(struct stream *stream, const struct head *reply, bool end)
{
    struct browser *browser = CONTAINER_OF(stream, struct browser, stream);

    INVARIANT(reply->count - head_count(reply, FIELD_SET_COOKIE) == browser->other_fields);
    for (uint32_t i = 0; i < reply->count; i++) {
        struct slice rest = reply->fields[i].value, pair = slice_split(&rest, ';');

        if (reply->fields[i].id != FIELD_SET_COOKIE)
            continue;
        INVARIANT(!slice_equals(slice_trim(slice_split(&pair, '=')), SLICE(PASS_COOKIE)));
        while (rest.size > 0) {
            struct slice value = slice_split(&rest, ';'), name = slice_split(&value, '=');

            value = slice_trim(value);
            value = slice_skip(value, slice_starts_with(value, SLICE(".")));
            INVARIANT(!slice_equals_nocase(slice_trim(name), SLICE("domain")) ||
                      slice_equals_nocase(value, browser->host));
        }
    }
}

void check_filters(struct head *request)
{
    static const struct stream_ops ops = { .send_head = take_reply };
    size_t not_cookies = request->count - head_count(request, FIELD_COOKIE);
    struct buffer space = { 0 };
    struct slice port;
    struct browser browser = { { &ops },
                               authority_split(request->authority, &port),
                               request->count - head_count(request, FIELD_SET_COOKIE) };

    check_query(request->target);
    check_reserved_path(request->target);
    cookies_send_reply(&browser.stream, request, request->authority, false, true);
    cookies_strip_pass(request, &space);
    INVARIANT(cookies_find_pass(request).size == 0);
    INVARIANT(request->count - head_count(request, FIELD_COOKIE) == not_cookies);
    buffer_clear(&space);
}
