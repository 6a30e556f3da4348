#include "proxy/target.h"

struct search {
    const struct proxy_options *options;
    struct target *target;
    const char **detail;
};

static enum failure read_port_and_id(const struct search *search, struct slice port,
                                     struct slice id)
{
    struct target *target = search->target;
    bool hyphens = !search->options->grammar->id_ends_at_hyphen;
    bool valid = id.size > 0 && id.size <= SANDBOX_ID_MAX;

    if (!port_parse(port, &target->port))
        return FAILURE_BAD_PORT;
    for (size_t i = 0; valid && i < id.size; i++) {
        char c = target->id[i] = ascii_lower(id.data[i]);

        valid = (c >= 'a' && c <= 'z') || (c >= '0' && c <= '9') || (c == '-' && hyphens);
    }
    if (!valid) {
        *search->detail = hyphens ? "expected 1 to 128 letters, digits and hyphens"
                                  : "expected 1 to 128 letters and digits";
        return FAILURE_BAD_ID;
    }
    target->id_size = (uint16_t)id.size;
    target->id_was_folded = !slice_equals(id, target_id(target));
    return FAILURE_NONE;
}

static enum failure read_label(const struct search *search, struct slice label)
{
    if (search->target->domain.size == 0 || !slice_contains(label, '-'))
        return FAILURE_BAD_HOST;
    struct slice port = slice_split(&label, '-');

    search->target->source = TARGET_BY_HOST;
    return read_port_and_id(search, port,
                            search->options->grammar->id_ends_at_hyphen ? slice_split(&label, '-')
                                                                        : label);
}

static enum failure read_path(const struct search *search, struct slice whole, struct slice rest)
{
    rest = slice_split(&rest, '?');

    struct slice id = slice_split(&rest, '/'), port = slice_split(&rest, '/');

    search->target->source = TARGET_BY_PATH;
    search->target->prefix = slice_first(whole, (size_t)(port.data + port.size - whole.data));
    return read_port_and_id(search, port, id);
}

/* A host that all sandboxes share leaves the naming to the path or to headers. */
static enum failure read_shared_host(const struct search *search, const struct head *request)
{
    static const struct slice root = SLICE_INIT("/sandbox/");
    size_t ids = head_count(request, FIELD_SANDBOX_ID),
           ports = head_count(request, FIELD_SANDBOX_PORT);

    if (search->options->path_routing && slice_starts_with(request->target, root)) {
        enum failure failure =
            read_path(search, request->target, slice_skip(request->target, root.size));

        if (failure == FAILURE_NONE || ids + ports == 0)
            return failure;
    }
    *search->detail = NULL;
    search->target->source = TARGET_BY_HEADERS;
    search->target->prefix = (struct slice){ 0 };
    if (ids + ports == 0) {
        *search->detail = "this host needs the headers E2b-Sandbox-Id and E2b-Sandbox-Port, which "
                          "a link cannot carry";
        return FAILURE_BAD_HOST;
    }
    if (ids != 1 || ports != 1)
        return FAILURE_MISSING_HEADER;
    return read_port_and_id(search, head_value(request, FIELD_SANDBOX_PORT),
                            head_value(request, FIELD_SANDBOX_ID));
}

bool target_domain_is_served(struct slice domain, const struct proxy_options *options)
{
    for (size_t i = 0; i < options->domain_count; i++) {
        if (slice_equals_nocase(domain, slice_of(options->domains[i])))
            return true;
    }
    return options->domain_count == 0;
}

static bool is_local_name_or_ip(struct slice host, struct slice label)
{
    struct address address;

    /* The usual host has a hyphen, and no address does. */
    return !slice_contains(label, '-') &&
           (slice_equals_nocase(host, SLICE("localhost")) || address_parse_ip(host, &address));
}

enum failure target_find(const struct head *request, const struct proxy_options *options,
                         struct target *target, const char **detail)
{
    const struct search search = { options, target, detail };
    struct slice ignored_port, host = authority_split(request->authority, &ignored_port);

    memset(target, 0, offsetof(struct target, id));
    if (host.size > 0 && host.data[host.size - 1] == '.')
        host.size--;
    struct slice domain = host, label = slice_split(&domain, '.');

    if (is_local_name_or_ip(host, label))
        return read_shared_host(&search, request);
    if (host.size == 0 || host.size >= HOST_NAME_SIZE || slice_contains(host, ':'))
        return FAILURE_BAD_HOST;
    if (!target_domain_is_served(domain, options))
        return target_domain_is_served(host, options) ? FAILURE_BAD_HOST : FAILURE_WRONG_DOMAIN;
    target->domain = domain;
    if (domain.size > 0 && slice_equals_nocase(label, SLICE("sandbox")))
        return read_shared_host(&search, request);
    if (domain.size > 0 && options->api.host != NULL && slice_equals_nocase(label, SLICE("api"))) {
        target->source = TARGET_API;
        return FAILURE_NONE;
    }
    return read_label(&search, label);
}
