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
    const struct dialect *dialect = search->options->dialect;
    bool hyphens = !dialect->id_ends_at_hyphen;
    bool valid = id.size > 0 && id.size <= SANDBOX_ID_MAX;

    if (!port_parse(port, &target->port))
        return FAILURE_BAD_PORT;
    for (size_t i = 0; valid && i < id.size; i++) {
        char c = target->id[i] = ascii_lower(id.data[i]);

        valid = (c >= 'a' && c <= 'z') || (c >= '0' && c <= '9') || (c == '-' && hyphens) ||
                (dialect->id_extras != NULL && slice_contains(slice_of(dialect->id_extras), c));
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
    const struct dialect *dialect = search->options->dialect;

    if ((search->target->domain.size == 0 && !dialect->domain_is_optional) ||
        !slice_contains(label, '-'))
        return FAILURE_BAD_HOST;
    struct slice port = slice_split(&label, '-');

    search->target->source = TARGET_BY_HOST;
    return read_port_and_id(search, port,
                            dialect->id_ends_at_hyphen ? slice_split(&label, '-') : label);
}

static enum failure read_path(const struct search *search, struct slice whole, struct slice rest)
{
    rest = slice_split(&rest, '?');

    struct slice id = slice_split(&rest, '/'), port = slice_split(&rest, '/');

    search->target->source = TARGET_BY_PATH;
    search->target->prefix = slice_first(whole, (size_t)(port.data + port.size - whole.data));
    return read_port_and_id(search, port, id);
}

/* Counts a routing header, under the dialect's name for it if there is one. */
static size_t read_field(const struct head *request, enum field_id id, struct slice name,
                         struct slice *value)
{
    size_t count = 0;

    for (uint32_t i = 0; i < request->count; i++) {
        const struct field *field = &request->fields[i];

        if (name.size == 0 ? field->id == id : slice_equals_nocase(field->name, name)) {
            *value = field->value;
            count++;
        }
    }
    return count;
}

static bool is_api_path(struct slice path, const struct proxy_options *options)
{
    struct slice root = options->dialect->api_path;

    return root.size > 0 && options->api.host != NULL && slice_starts_with(path, root) &&
           (path.size == root.size || path.data[root.size] == '/' || path.data[root.size] == '?');
}

/* A host that all sandboxes share leaves the naming to the path or to headers. */
static enum failure read_shared_host(const struct search *search, const struct head *request)
{
    const struct dialect *dialect = search->options->dialect;
    struct slice root = dialect->path_root.size > 0 ? dialect->path_root : SLICE("/sandbox/");
    struct slice id = { 0 }, port = { 0 };
    size_t ids = read_field(request, FIELD_SANDBOX_ID, dialect->id_field, &id),
           ports = read_field(request, FIELD_SANDBOX_PORT, dialect->port_field, &port);
    char digits[DECIMAL_SIZE];

    if (is_api_path(request->target, search->options)) {
        search->target->source = TARGET_API;
        return FAILURE_NONE;
    }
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
    if (ports == 0 && dialect->default_port != 0)
        port = slice_from_number(digits, dialect->default_port);
    else if (ports != 1)
        return FAILURE_MISSING_HEADER;
    return ids == 1 ? read_port_and_id(search, port, id) : FAILURE_MISSING_HEADER;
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

static bool begins_with_port(struct slice label)
{
    size_t digits = 0;

    while (digits < label.size && label.data[digits] >= '0' && label.data[digits] <= '9')
        digits++;
    return digits > 0 && digits < label.size && label.data[digits] == '-';
}

static struct slice host_of(const struct head *request, const struct dialect *dialect)
{
    struct slice authority = request->authority, ignored_port;

    if (dialect->host_field.size > 0)
        read_field(request, FIELD_HOST, dialect->host_field, &authority);
    struct slice host = authority_split(authority, &ignored_port);

    host.size -= host.size > 0 && host.data[host.size - 1] == '.';
    return host;
}

enum failure target_find(const struct head *request, const struct proxy_options *options,
                         struct target *target, const char **detail)
{
    const struct search search = { options, target, detail };
    const struct dialect *dialect = options->dialect;
    struct slice host = host_of(request, dialect), domain = host, label = slice_split(&domain, '.');

    memset(target, 0, offsetof(struct target, id));
    if (is_local_name_or_ip(host, label))
        return read_shared_host(&search, request);
    if (host.size == 0 || host.size >= HOST_NAME_SIZE || slice_contains(host, ':'))
        return FAILURE_BAD_HOST;
    bool is_served = target_domain_is_served(domain, options) ||
                     (domain.size == 0 && dialect->domain_is_optional);

    if (is_served && domain.size > 0) {
        target->domain = domain;
        if (slice_equals_nocase(label, SLICE("sandbox")))
            return read_shared_host(&search, request);
        if (options->api.host != NULL && dialect->api_path.size == 0 &&
            slice_equals_nocase(label, SLICE("api"))) {
            target->source = TARGET_API;
            return FAILURE_NONE;
        }
    }
    if (dialect->other_hosts_are_shared && !begins_with_port(label))
        return read_shared_host(&search, request);
    if (!is_served)
        return target_domain_is_served(host, options) ? FAILURE_BAD_HOST : FAILURE_WRONG_DOMAIN;
    return read_label(&search, label);
}
