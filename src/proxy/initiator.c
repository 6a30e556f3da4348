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

static bool origin_is_allowed(struct slice origin, const struct proxy_options *options)
{
    for (size_t i = 0; i < options->allowed_origin_count; i++) {
        if (slice_equals_nocase(origin, slice_of(options->allowed_origins[i])))
            return true;
    }
    return false;
}

static bool origin_is_welcome(struct slice origin, const struct head *request,
                              const struct proxy_options *options)
{
    struct slice authority = origin_authority(origin), port;
    struct slice domain = authority_split(authority, &port);

    slice_split(&domain, '.');
    return origin_is_allowed(origin, options) ||
           slice_equals_nocase(authority, request->authority) ||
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

bool initiator_is_stranger(const struct head *request, const struct target *target,
                           const struct proxy_options *options)
{
    struct slice site = fetch_site(request), origin = head_value(request, FIELD_ORIGIN);

    if (follows_link(request) || slice_equals(site, SLICE("same-origin")))
        return false;
    if (head_has(request, FIELD_ORIGIN))
        return !origin_is_allowed(origin, options) &&
               whose_page(origin, target, options) != PAGE_OF_THIS_SANDBOX;
    return site.size > 0 && !slice_equals(site, SLICE("none")) &&
           whose_page(head_value(request, FIELD_REFERER), target, options) != PAGE_OF_THIS_SANDBOX;
}

bool initiator_asks_for_frame(const struct head *request)
{
    struct slice destination = head_value_named(request, SLICE("Sec-Fetch-Dest"));

    return destination.size > 0 && !slice_equals(destination, SLICE("document"));
}

bool initiator_may_use_cookie(const struct head *request, bool is_for_frames,
                              const struct target *target, const struct proxy_options *options)
{
    struct slice site = fetch_site(request);

    if (slice_equals(site, SLICE("same-origin")))
        return true;
    /* "None" is the user, but also a prefetch that any page can ask for. */
    if (slice_equals(site, SLICE("none")) &&
        head_value_named(request, SLICE("Sec-Purpose")).size == 0)
        return true;
    if (head_has(request, FIELD_ORIGIN))
        return whose_page(head_value(request, FIELD_ORIGIN), target, options) ==
               PAGE_OF_THIS_SANDBOX;
    enum page referrer = whose_page(head_value(request, FIELD_REFERER), target, options);

    if (referrer == PAGE_OF_THIS_SANDBOX || (site.size == 0 && referrer == PAGE_UNKNOWN))
        return true;
    /* Another sandbox's frame looks like any site's once it has been through a redirect. */
    if (initiator_asks_for_frame(request) && !is_for_frames)
        return false;
    return follows_link(request) && referrer != PAGE_OF_A_SANDBOX &&
           (referrer == PAGE_ELSEWHERE || slice_equals(site, SLICE("cross-site")));
}
