/* For SHA256_Init(): EVP would allocate a context for each request. */
#define OPENSSL_SUPPRESS_DEPRECATED

#include "proxy/access.h"

#include <openssl/crypto.h>
#include <openssl/sha.h>

#include "http/syntax.h"

static size_t count_hops(const struct head *request)
{
    size_t hops = 0;

    for (uint32_t i = 0; head_has(request, FIELD_CDN_LOOP) && i < request->count; i++) {
        struct slice list = request->fields[i].value;

        while (request->fields[i].id == FIELD_CDN_LOOP && list.size > 0)
            hops += slice_equals(slice_trim(slice_split(&list, ',')), SLICE(LOOP_MARK));
    }
    return hops;
}

static bool origin_is_welcome(struct slice origin, const struct head *request,
                              const struct proxy_options *options)
{
    struct slice authority = origin_authority(origin), port,
                 domain = authority_split(authority, &port);

    for (size_t i = 0; i < options->allowed_origin_count; i++) {
        if (slice_equals_nocase(origin, slice_of(options->allowed_origins[i])))
            return true;
    }
    slice_split(&domain, '.');
    return slice_equals_nocase(authority, request->authority) ||
           (options->domain_count > 0 && target_domain_is_served(domain, options));
}

static bool comes_from_another_site(const struct head *request, const struct proxy_options *options)
{
    struct slice site = head_value_named(request, SLICE("Sec-Fetch-Site"));
    struct slice mode = head_value_named(request, SLICE("Sec-Fetch-Mode"));

    if (slice_equals(mode, SLICE("navigate")) && slice_equals(request->method, SLICE("GET")))
        return false;
    if (slice_equals(site, SLICE("same-origin")))
        return false;
    if (head_has(request, FIELD_ORIGIN))
        return !origin_is_welcome(head_value(request, FIELD_ORIGIN), request, options);
    return slice_equals(site, SLICE("cross-site"));
}

enum failure access_check_request(const struct head *request, const struct proxy_options *options)
{
    if (slice_equals(request->method, SLICE("CONNECT")))
        return FAILURE_CONNECT;
    if (count_hops(request) >= options->max_hops)
        return FAILURE_LOOP;
    return options->dev && comes_from_another_site(request, options) ? FAILURE_CROSS_SITE
                                                                     : FAILURE_NONE;
}

enum failure access_check_route(const struct head *request, const struct target *target,
                                const struct route *route)
{
    const uint8_t *expected = route_token_digest(route);
    uint8_t digest[TOKEN_DIGEST_SIZE];
    SHA256_CTX sha;

    if (expected == NULL || route_port_is_public(route, target->port))
        return FAILURE_NONE;
    struct slice token = head_value(request, FIELD_TRAFFIC_TOKEN);

    if (token.size == 0)
        return FAILURE_TOKEN_MISSING;
    SHA256_Init(&sha);
    SHA256_Update(&sha, token.data, token.size);
    SHA256_Final(digest, &sha);
    return CRYPTO_memcmp(digest, expected, sizeof digest) == 0 ? FAILURE_NONE : FAILURE_TOKEN_WRONG;
}
