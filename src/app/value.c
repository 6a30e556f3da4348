#include "app/value.h"

#include <openssl/x509.h>
#include <stdio.h>
#include <strings.h>

#include "admin/callers.h"
#include "app/platform.h"
#include "base/invariant.h"
#include "http/syntax.h"
#include "net/trust.h"
#include "store/url.h"

#define DIGITS "0123456789"

struct unit {
    const char *name;
    uint64_t worth;
};

/* Each list ends with a NULL name. */
static const struct unit no_units[] = { { "", 1 }, { NULL } };
static const struct unit time_units[] = {
    { "ms", 1 }, { "s", 1000 }, { "m", 60000 }, { "h", 3600000 }, { "d", 86400000 }, { NULL },
};
static const struct unit size_units[] = {
    { "", 1 },          { "b", 1 },        { "k", 1 << 10 },   { "kb", 1 << 10 },
    { "kib", 1 << 10 }, { "m", 1 << 20 },  { "mb", 1 << 20 },  { "mib", 1 << 20 },
    { "g", 1 << 30 },   { "gb", 1 << 30 }, { "gib", 1 << 30 }, { NULL },
};
static const struct unit truths[] = {
    { "true", 1 }, { "yes", 1 }, { "on", 1 }, { "1", 1 }, { "false", 0 },
    { "no", 0 },   { "off", 0 }, { "0", 0 },  { NULL },
};

static const struct unit *find_unit(const struct unit *units, struct slice name)
{
    while (units->name != NULL && !slice_equals_nocase(name, slice_of(units->name)))
        units++;
    return units->name == NULL ? NULL : units;
}

static bool parse_quantity(const char *text, const struct unit *units, uint64_t *value)
{
    struct slice digits = { text, strspn(text, DIGITS) };
    const struct unit *unit = find_unit(units, slice_trim(slice_of(text + digits.size)));

    if (unit == NULL || !slice_to_number(digits, UINT64_MAX / unit->worth, value))
        return false;
    *value *= unit->worth;
    return true;
}

static bool parse_count(char *text, void *value, struct error *error)
{
    return parse_quantity(text, no_units, value) || error_set(error, "expected a whole number");
}

static bool parse_size(char *text, void *value, struct error *error)
{
    return parse_quantity(text, size_units, value) ||
           error_set(error, "expected a size, such as 4096, 64k, 32m or 1g");
}

static bool parse_duration(char *text, void *value, struct error *error)
{
    /* Only nothing at all is the same in every unit. */
    return parse_quantity(text, strcmp(text, "0") == 0 ? no_units : time_units, value) ||
           error_set(error, "expected a whole number with a unit, such as 250ms, 10s, 5m or 1h");
}

static bool parse_boolean(char *text, void *value, struct error *error)
{
    const struct unit *truth = find_unit(truths, slice_of(text));

    if (truth == NULL)
        return error_set(error, "expected true or false");
    *(bool *)value = truth->worth == 1;
    return true;
}

static bool parse_text(char *text, void *value, struct error *error)
{
    *(char **)value = text;
    return true;
}

static bool parse_token(char *text, void *value, struct error *error)
{
    return token_is_valid(slice_of(text))
               ? parse_text(text, value, error)
               : error_set(error, "expected printable ASCII without spaces");
}

static bool parse_certificates(char *text, void *value, struct error *error)
{
    X509_STORE *store = trust_from_base64(text, error);
    bool ok = store != NULL && parse_text(text, value, error);

    X509_STORE_free(store);
    return ok;
}

static void fold_case(char *text)
{
    for (; *text != '\0'; text++)
        *text = ascii_lower(*text);
}

static bool parse_domain(char *text, void *value, struct error *error)
{
    fold_case(text);
    text += strncmp(text, "*.", 2) == 0 ? 2 : text[0] == '.';
    size_t size = strlen(text);

    if (size > 1 && text[size - 1] == '.' && text[size - 2] != '.')
        text[size - 1] = '\0';
    if (!is_host_name(slice_of(text)))
        return error_set(error, "expected a domain name with no scheme or port, such as "
                                "sandboxes.example.com");
    return parse_text(text, value, error);
}

static bool parse_http_origin(char *text, void *value, struct error *error)
{
    struct http_url url = { 0 };

    fold_case(text);
    if (!http_url_parse(text, &url) || strcmp(url.path, "/") != 0)
        return error_set(error, "expected http://HOST[:PORT] or https://HOST[:PORT], with no path");
    *(struct http_origin *)value = url.origin;
    return true;
}

static bool parse_http_url(char *text, void *value, struct error *error)
{
    return http_url_parse(text, value) ||
           error_set(error, "expected an http or https URL, with no user or password");
}

static bool parse_header_secret(char *text, void *value, struct error *error)
{
    if (span_target(slice_of(text)) != strlen(text))
        return error_set(error, "expected text without spaces or control characters");
    return parse_text(text, value, error);
}

static bool parse_signing_secret(char *text, void *value, struct error *error)
{
    if (strlen(text) < SIGNING_SECRET_MIN)
        return error_set(error, "expected at least %d characters, as from `openssl rand -hex 32`",
                         SIGNING_SECRET_MIN);
    return parse_header_secret(text, value, error);
}

/* Spelt as a browser's Origin header would be: no final slash, and no default port. */
static bool parse_web_origin(char *text, void *value, struct error *error)
{
    struct http_origin origin = { 0 };
    struct slice port;

    if (!parse_http_origin(text, &origin, error))
        return false;
    size_t size = strlen(text);
    struct slice whole = { text, size - (text[size - 1] == '/') };
    struct slice without_port = authority_split(whole, &port);

    text[origin.port == (origin.tls ? 443 : 80) ? without_port.size : whole.size] = '\0';
    return parse_text(text, value, error);
}

static bool parse_endpoint(struct slice text, struct endpoint *endpoint)
{
    struct slice port, host = authority_split(text, &port);
    bool local = slice_equals_nocase(host, SLICE("localhost"));

    if (!local && host.size > 0 && !slice_equals(host, SLICE("*"))) {
        endpoint->count = 1;
        return address_parse(text, &endpoint->addresses[0]);
    }
    endpoint->count = 2;
    return address_parse_ip(local ? SLICE("127.0.0.1") : SLICE("0.0.0.0"),
                            &endpoint->addresses[0]) &&
           address_parse_ip(local ? SLICE("::1") : SLICE("::"), &endpoint->addresses[1]) &&
           port_parse(port, &endpoint->addresses[0].port) &&
           port_parse(port, &endpoint->addresses[1].port);
}

#define EXPECTED_ENDPOINT                                                                          \
    "expected HOST:PORT, where HOST is an IP address, localhost or *, and PORT is from 1 to 65535"

static bool parse_listener(char *text, void *value, struct error *error)
{
    struct endpoint *endpoint = value;
    struct slice suffix = slice_of(text), place = slice_split(&suffix, '+');

    endpoint->expects_proxy = strchr(text, '+') != NULL;
    if (endpoint->expects_proxy && !slice_equals_nocase(suffix, SLICE("proxy")))
        return error_set(error, "only +proxy may follow the port");
    return parse_endpoint(place, endpoint) || error_set(error, EXPECTED_ENDPOINT);
}

static bool parse_admin_listener(char *text, void *value, struct error *error)
{
    return strcasecmp(text, "off") == 0 || parse_endpoint(slice_of(text), value) ||
           error_set(error, EXPECTED_ENDPOINT "; or off");
}

static bool parse_address(char *text, void *value, struct error *error)
{
    return address_parse(slice_of(text), value) ||
           error_set(error, "expected IP:PORT, such as 10.0.0.2:53 or [fd00::2]:53");
}

static bool parse_network(char *text, void *value, struct error *error)
{
    return network_parse(slice_of(text), value) ||
           error_set(error, "expected an IP address or a network, such as 10.0.0.0/8");
}

static bool parse_redis_url(char *text, void *value, struct error *error)
{
    return redis_url_parse(text, value, error);
}

static bool parse_profile(char *text, void *value, struct error *error)
{
    const struct platform *profile = platform_named(slice_of(text));

    *(const struct platform **)value = profile;
    return profile != NULL || error_set(error, "expected native, e2b, cube or kruise");
}

static bool parse_protocol(char *text, void *value, struct error *error)
{
    fold_case(text);
    return route_protocol_parse(slice_of(text), value) ||
           error_set(error, "expected auto, http1, h2c or h2c-shared");
}

const struct value_type value_count = { "N", sizeof(uint64_t), parse_count };
const struct value_type value_size = { "SIZE", sizeof(uint64_t), parse_size };
const struct value_type value_duration = { "TIME", sizeof(uint64_t), parse_duration };
const struct value_type value_name = { "NAME", sizeof(char *), parse_text };
const struct value_type value_text = { "TEXT", sizeof(char *), parse_text };
const struct value_type value_certificates = { "BASE64", sizeof(char *), parse_certificates };
const struct value_type value_token = { "TOKEN", sizeof(char *), parse_token };
const struct value_type value_file = { "FILE", sizeof(char *), parse_text };
const struct value_type value_log = { "FILE", sizeof(char *), parse_text };
const struct value_type value_domain = { "DOMAIN", sizeof(char *), parse_domain };
const struct value_type value_web_origin = { "ORIGIN", sizeof(char *), parse_web_origin };
const struct value_type value_listener = { "HOST:PORT", sizeof(struct endpoint), parse_listener };
const struct value_type value_admin_listener = { "HOST:PORT", sizeof(struct endpoint),
                                                 parse_admin_listener };
const struct value_type value_boolean = { "BOOLEAN", sizeof(bool), parse_boolean };
const struct value_type value_address = { "IP:PORT", sizeof(struct address), parse_address };
const struct value_type value_network = { "CIDR", sizeof(struct network), parse_network };
const struct value_type value_http_origin = { "URL", sizeof(struct http_origin),
                                              parse_http_origin };
const struct value_type value_http_url = { "URL", sizeof(struct http_url), parse_http_url };
const struct value_type value_header_secret = { "TOKEN", sizeof(char *), parse_header_secret };
const struct value_type value_signing_secret = { "SECRET", sizeof(char *), parse_signing_secret };
const struct value_type value_redis_url = { "URL", sizeof(struct redis_url), parse_redis_url };
const struct value_type value_profile = { "NAME", sizeof(struct platform *), parse_profile };
const struct value_type value_protocol = { "NAME", sizeof(enum route_protocol), parse_protocol };
