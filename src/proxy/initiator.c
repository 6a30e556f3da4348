#include "proxy/initiator.h"

#include "http/syntax.h"

static struct slice fetch_site(const struct head *request)
{
    return head_value_named(request, SLICE("Sec-Fetch-Site"));
}

static bool follows_link(const struct head *request)
{
    return slice_equals(request->method, SLICE("GET")) &&
           slice_equals(head_value_named(request, SLICE("Sec-Fetch-Mode")), SLICE("navigate"));
}

static bool origin_is_welcome(struct slice origin, const struct head *request,
                              const struct proxy_options *options)
{
    struct slice authority = origin_authority(origin), port;
    struct slice domain = authority_split(authority, &port);

    for (size_t i = 0; i < options->allowed_origin_count; i++) {
        if (slice_equals_nocase(origin, slice_of(options->allowed_origins[i])))
            return true;
    }
    slice_split(&domain, '.');
    return slice_equals_nocase(authority, request->authority) ||
           (options->domain_count > 0 && target_domain_is_served(domain, options));
}

bool initiator_is_foreign(const struct head *request, const struct proxy_options *options)
{
    if (follows_link(request) || slice_equals(fetch_site(request), SLICE("same-origin")))
        return false;
    if (head_has(request, FIELD_ORIGIN))
        return !origin_is_welcome(head_value(request, FIELD_ORIGIN), request, options);
    return slice_equals(fetch_site(request), SLICE("cross-site"));
}

enum page {
    PAGE_UNKNOWN,
    PAGE_OF_THIS_SANDBOX,
    PAGE_OF_A_SANDBOX,
    PAGE_ELSEWHERE
};

static enum page whose_page(struct slice url, const struct target *target,
                            const struct proxy_options *options)
{
    struct slice rest = origin_authority(url);
    struct head page = { .authority = slice_split(&rest, '/') };
    struct target named;
    const char *detail;

    if (page.authority.size == 0)
        return PAGE_UNKNOWN;
    if (target_find(&page, options, &named, &detail) != FAILURE_NONE)
        return named.source == TARGET_BY_HEADERS && options->path_routing ? PAGE_OF_A_SANDBOX
                                                                          : PAGE_ELSEWHERE;
    return slice_equals(target_id(&named), target_id(target)) &&
                   slice_equals_nocase(named.domain, target->domain)
               ? PAGE_OF_THIS_SANDBOX
               : PAGE_OF_A_SANDBOX;
}

bool initiator_may_use_cookie(const struct head *request, const struct target *target,
                              const struct proxy_options *options)
{
    struct slice site = fetch_site(request);

    if (slice_equals(site, SLICE("same-origin")) || slice_equals(site, SLICE("none")))
        return true;
    if (head_has(request, FIELD_ORIGIN))
        return whose_page(head_value(request, FIELD_ORIGIN), target, options) ==
               PAGE_OF_THIS_SANDBOX;
    enum page referrer = whose_page(head_value_named(request, SLICE("Referer")), target, options);

    if (referrer == PAGE_OF_THIS_SANDBOX || (site.size == 0 && referrer == PAGE_UNKNOWN))
        return true;
    return follows_link(request) && referrer != PAGE_OF_A_SANDBOX &&
           (referrer == PAGE_ELSEWHERE || slice_equals(site, SLICE("cross-site")));
}
