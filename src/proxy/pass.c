#include "proxy/pass.h"

#include <inttypes.h>
#include <openssl/crypto.h>

#include "base/clock.h"
#include "proxy/initiator.h"

#define SCHEME "sandgate-pass-v1"

static char *put_number(char *at, uint64_t number, char after)
{
    char digits[DECIMAL_SIZE];

    at = slice_copy(at, slice_from_number(digits, number));
    *at = after;
    return at + 1;
}

struct slice pass_sign(char space[PASS_SIZE_MAX], const char *secret,
                       const struct pass_claim *claim)
{
    char text[sizeof SCHEME + SANDBOX_ID_MAX + 2 * (size_t)DECIMAL_SIZE + DIGEST_HEX_SIZE + 4];
    char *at =
        slice_copy(slice_copy(text, SLICE(SCHEME "\n")), slice_first(claim->id, SANDBOX_ID_MAX));
    uint8_t signature[DIGEST_SIZE];

    *at++ = '\n';
    at = put_number(put_number(at, claim->port, '\n'), claim->expires, '\n');
    at = digest_put_hex(at, claim->token_digest);
    digest_hmac(slice_of(secret), (struct slice){ text, (size_t)(at - text) }, signature);
    at = digest_put_hex(put_number(space, claim->expires, '.'), signature);
    return (struct slice){ space, (size_t)(at - space) };
}

uint64_t pass_check(struct slice pass, const struct target *target, const struct route *route,
                    const struct proxy_options *options)
{
    struct pass_claim claim = { target_id(target), target->port, route_token_digest(route) };
    struct slice rest = pass;
    uint64_t now = clock_unix_ms() / 1000;
    char space[PASS_SIZE_MAX];

    if (!slice_to_number(slice_split(&rest, '.'), UINT64_MAX, &claim.expires) ||
        claim.expires <= now)
        return 0;
    for (size_t i = 0; i < options->link_secret_count; i++) {
        struct slice expected = pass_sign(space, options->link_secrets[i], &claim);

        if (expected.size == pass.size && CRYPTO_memcmp(expected.data, pass.data, pass.size) == 0)
            return claim.expires - now;
    }
    return 0;
}

static bool is_pass_parameter(struct slice parameter)
{
    return slice_starts_with(parameter, SLICE(PASS_PARAMETER "="));
}

struct slice pass_in_query(struct slice target)
{
    slice_split(&target, '?');
    while (target.size > 0) {
        struct slice parameter = slice_split(&target, '&');

        if (is_pass_parameter(parameter) && parameter.size > sizeof PASS_PARAMETER)
            return slice_skip(parameter, sizeof PASS_PARAMETER);
    }
    return (struct slice){ 0 };
}

struct slice pass_strip_query(struct slice target, struct buffer *space)
{
    struct slice separator = SLICE("?");

    if (pass_in_query(target).size == 0)
        return target;
    buffer_append(space, slice_split(&target, '?'));
    while (target.size > 0) {
        struct slice parameter = slice_split(&target, '&');

        if (!is_pass_parameter(parameter)) {
            buffer_append(space, separator);
            buffer_append(space, parameter);
            separator = SLICE("&");
        }
    }
    return buffer_view(space);
}

void pass_send_trade(struct stream *client, const struct head *request, uint64_t seconds_left)
{
    struct head reply = { .status = 303, .content_length = 0 };
    struct buffer location = { 0 }, cookie = { 0 };

    /* With the host in it, a path that begins with two slashes cannot lead elsewhere. */
    buffer_printf(&location, "//%.*s", SLICE_ARGS(request->authority));
    pass_strip_query(request->target, &location);
    /* Partitioned, so that a page can be framed by the site that showed the link, and no other. */
    buffer_printf(&cookie,
                  PASS_COOKIE "=%s%.*s; Max-Age=%" PRIu64
                              "; Path=/; Secure; HttpOnly; SameSite=None; Partitioned",
                  initiator_asks_for_frame(request) ? PASS_FRAME_MARK : "",
                  SLICE_ARGS(pass_in_query(request->target)), seconds_left);
    head_add(&reply, SLICE("Location"), buffer_view(&location));
    head_add_known(&reply, FIELD_SET_COOKIE, buffer_view(&cookie));
    head_add(&reply, SLICE("Cache-Control"), SLICE("no-store"));
    reply.failed |= location.failed || cookie.failed;
    stream_send_head(client, &reply, true);
    head_release(&reply);
    buffer_clear(&location);
    buffer_clear(&cookie);
}
