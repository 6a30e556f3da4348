/* The parsers that decide who is asking and for what: the PROXY header, the target, and access.
 * For the last two the input's lines are the authority, the path, and then "name:value" fields. */
#include <stdio.h>

#include "front_access.h"
#include "fuzz.h"
#include "net/proxy_protocol.h"
#include "proxy/target.h"

static void check_same_client(struct slice header, const struct address *expected)
{
    struct address client = { 0 };
    size_t size;

    INVARIANT(proxy_header_parse(header, &size, &client) == PROXY_HEADER_OK);
    INVARIANT(size == header.size);
    INVARIANT(address_same_ip(&client, expected) && client.port == expected->port);
}

static void check_proxy_header(struct slice input)
{
    struct address client = { 0 }, ignored;
    size_t size, ignored_size;
    enum proxy_header_result result = proxy_header_parse(input, &size, &client);
    char ip[ADDRESS_TEXT_SIZE], line[3 * ADDRESS_TEXT_SIZE];

    INVARIANT(result != PROXY_HEADER_PARTIAL || input.size < PROXY_HEADER_MAX);
    if (result != PROXY_HEADER_OK)
        return;
    INVARIANT(size <= input.size && size <= PROXY_HEADER_MAX);
    for (size_t seen = 1; seen < size; seen++)
        INVARIANT(proxy_header_parse(slice_first(input, seen), &ignored_size, &ignored) ==
                  PROXY_HEADER_PARTIAL);
    check_same_client(slice_first(input, size), &client);
    address_format_ip(&client, ip);
    snprintf(line, sizeof line, "PROXY TCP%d %s %s %u 1\r\n", address_is_ipv4(&client) ? 4 : 6, ip,
             ip, client.port);
    check_same_client(slice_of(line), &client);
}

/* A node reads the host that we write for it, and must find the target that we found. */
static void check_host_for_node(const struct target *target, const struct proxy_options *options)
{
    char host[2 * HOST_NAME_SIZE];
    struct target again;
    const char *detail = NULL;

    snprintf(host, sizeof host, "%u-%.*s.sbx.test", target->port, SLICE_ARGS(target_id(target)));
    INVARIANT(target_find(&(struct head){ .authority = slice_of(host) }, options, &again,
                          &detail) == FAILURE_NONE);
    INVARIANT(again.port == target->port && slice_equals(target_id(&again), target_id(target)));
    INVARIANT(again.source == TARGET_BY_HOST && !again.id_was_folded);
}

static void check_target(const struct head *request, const struct proxy_options *options)
{
    struct target target, by_host;
    const char *detail = NULL;
    enum failure failure = target_find(request, options, &target, &detail);

    if (failure != FAILURE_NONE || target.source == TARGET_API) {
        INVARIANT(target.id_size == 0);
        INVARIANT(failure == FAILURE_NONE ? options->api.host != NULL
                                          : failure_info(failure)->status / 100 == 4);
        return;
    }
    INVARIANT(target.domain.size == 0 || target_domain_is_served(target.domain, options));
    INVARIANT(slice_starts_with(request->target, target.prefix));
    INVARIANT((target.prefix.size > 0) == (target.source == TARGET_BY_PATH));
    INVARIANT(target.source != TARGET_BY_PATH || options->path_routing);
    check_host_for_node(&target, options);
    if (options->path_routing)
        check_access(request, &target, options);

    /* Neither headers nor the path can override a host that names a sandbox. */
    failure =
        target_find(&(struct head){ .authority = request->authority }, options, &by_host, &detail);
    INVARIANT((failure == FAILURE_NONE) == (target.source == TARGET_BY_HOST));
    INVARIANT(failure != FAILURE_NONE || (by_host.port == target.port &&
                                          slice_equals(target_id(&by_host), target_id(&target))));
}

static void check_targets(struct slice input)
{
    static const struct dialect dialects[] = { { 0 }, { .id_ends_at_hyphen = true } };
    static const char *const domains[] = { "sbx.test" };
    struct head request = HEAD_EMPTY;

    request.method = SLICE("GET");
    request.authority = slice_split(&input, '\n');
    request.target = slice_split(&input, '\n');
    while (input.size > 0) {
        struct slice value = slice_split(&input, '\n'), name = slice_split(&value, ':');

        head_add(&request, name, slice_trim(value));
    }
    for (unsigned choice = 0; choice < 8; choice++) {
        check_target(&request, &(struct proxy_options){ &dialects[choice & 1], domains,
                                                        .domain_count = choice >> 1 & 1,
                                                        .path_routing = choice >= 4,
                                                        .api.host = choice >= 4 ? "api" : NULL });
    }
    check_filters(&request);
    head_release(&request);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    check_proxy_header((struct slice){ (const char *)data, size });
    check_targets((struct slice){ (const char *)data, size });
    return 0;
}
