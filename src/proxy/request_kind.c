#include "proxy/request_kind.h"

#include "base/invariant.h"

/* The type itself, or with a "+codec" or parameters after it. */
static bool has_content_type(const struct head *request, struct slice type)
{
    struct slice value = head_value(request, FIELD_CONTENT_TYPE);

    return slice_starts_with_nocase(value, type) &&
           (value.size == type.size || slice_contains(SLICE("+; "), value.data[type.size]));
}

bool request_is_grpc(const struct head *request)
{
    return has_content_type(request, SLICE("application/grpc"));
}

bool request_is_grpc_web(const struct head *request)
{
    return has_content_type(request, SLICE("application/grpc-web")) ||
           has_content_type(request, SLICE("application/grpc-web-text"));
}

bool request_is_connect_stream(const struct head *request)
{
    return has_content_type(request, SLICE("application/connect"));
}

bool request_is_navigation(const struct head *request)
{
    struct slice mode = head_value_named(request, SLICE("Sec-Fetch-Mode"));

    /* Browsers send Sec-Fetch-Mode only to origins that they count as secure. */
    if (mode.size > 0)
        return slice_equals(mode, SLICE("navigate"));
    return slice_starts_with_nocase(head_value(request, FIELD_ACCEPT), SLICE("text/html"));
}

bool request_is_preflight(const struct head *request)
{
    return slice_equals(request->method, SLICE("OPTIONS")) && head_has(request, FIELD_ORIGIN) &&
           head_value_named(request, SLICE("Access-Control-Request-Method")).size > 0;
}

bool request_is_idempotent(const struct head *request)
{
    static const char *const methods[] = { "GET", "HEAD", "OPTIONS", "TRACE", "PUT", "DELETE" };

    for (size_t i = 0; i < COUNT_OF(methods); i++) {
        if (slice_equals(request->method, slice_of(methods[i])))
            return true;
    }
    return false;
}
