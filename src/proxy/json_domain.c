#include "proxy/json_domain.h"

#include "base/log.h"
#include "http/syntax.h"

static struct slice take_held(struct json_domain *rewriter)
{
    struct slice held = { rewriter->held, rewriter->held_size };

    rewriter->held_size = 0;
    rewriter->is_holding = false;
    return held;
}

static struct slice replace(const struct json_domain *rewriter, struct slice value)
{
    struct slice port;

    if (slice_equals_nocase(authority_split(value, &port), rewriter->from))
        return rewriter->to;
    if (value.size > 0 && is_authority(value))
        log_warning_rarely("the control API names the domain %.*s, but upstream-domain is %.*s, so "
                           "the SDK will not come through this gateway",
                           SLICE_ARGS(value), SLICE_ARGS(rewriter->from));
    return value;
}

static void end_string(struct json_domain *rewriter, struct buffer *out)
{
    struct slice text = take_held(rewriter);
    bool is_value = rewriter->place == JSON_BEFORE_VALUE;

    rewriter->in_string = false;
    rewriter->place =
        !is_value && slice_equals(text, SLICE("domain")) ? JSON_AFTER_NAME : JSON_ELSEWHERE;
    buffer_append(out, is_value ? replace(rewriter, text) : text);
}

/* Returns whether the byte is held back. */
static bool read_in_string(struct json_domain *rewriter, char c, struct buffer *out)
{
    if (c == '"' && !rewriter->is_escaped) {
        end_string(rewriter, out);
        return false;
    }
    rewriter->is_escaped = c == '\\' && !rewriter->is_escaped;
    if (rewriter->held_size == sizeof rewriter->held)
        buffer_append(out, take_held(rewriter));
    if (rewriter->is_holding)
        rewriter->held[rewriter->held_size++] = c;
    return rewriter->is_holding;
}

static void read_outside(struct json_domain *rewriter, char c)
{
    if (c == '"') {
        rewriter->in_string = true;
        rewriter->is_holding = rewriter->depth == 1;
    } else if (c == ':' && rewriter->place == JSON_AFTER_NAME) {
        rewriter->place = JSON_BEFORE_VALUE;
    } else if (c != ' ' && c != '\t' && c != '\r' && c != '\n') {
        rewriter->place = JSON_ELSEWHERE;
        rewriter->depth = size_minus(rewriter->depth + (c == '{'), c == '}');
    }
}

void json_domain_rewrite(struct json_domain *rewriter, struct slice bytes, bool end,
                         struct buffer *out)
{
    for (size_t i = 0; i < bytes.size; i++) {
        if (!rewriter->in_string)
            read_outside(rewriter, bytes.data[i]);
        else if (read_in_string(rewriter, bytes.data[i], out))
            continue;
        buffer_append(out, (struct slice){ bytes.data + i, 1 });
    }
    if (end)
        buffer_append(out, take_held(rewriter));
}
