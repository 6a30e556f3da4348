#include "app/dev_environment.h"

#include <openssl/x509.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#include "app/sources.h"
#include "app/user_files.h"
#include "app/whole_file.h"
#include "base/invariant.h"
#include "base/log.h"
#include "proxy/digest.h"

enum {
    FILE_MODE = 0644,
    BUNDLE_TAG_SIZE = 12,
};

/* Node and Python ask the C library, which often does not know the names under .localhost. */
static const char node_resolver[] =
    "// Written by sandgate dev: names under .localhost are this machine (RFC 6761).\n"
    "for (const api of [require('node:dns'), require('node:dns').promises]) {\n"
    "  const lookup = api.lookup\n"
    "  const local = (host) => (/\\.localhost\\.?$/i.test(host) ? '127.0.0.1' : host)\n"
    "  api.lookup = Object.defineProperties(\n"
    "    (host, ...rest) => lookup(local(host), ...rest),\n"
    "    Object.getOwnPropertyDescriptors(lookup),\n"
    "  )\n"
    "}\n"
    "require('node:module').syncBuiltinESMExports()\n";

static const char python_resolver[] =
    "# Written by sandgate dev: names under .localhost are this machine (RFC 6761).\n"
    "import importlib.machinery, importlib.util, os, socket, sys\n"
    "\n"
    "def getaddrinfo(host, *rest, _ask=socket.getaddrinfo, **named):\n"
    "    name = host.decode('latin-1') if isinstance(host, bytes) else str(host)\n"
    "    is_local = name.lower().rstrip('.').endswith('.localhost')\n"
    "    return _ask('127.0.0.1' if is_local else host, *rest, **named)\n"
    "\n"
    "socket.getaddrinfo = getaddrinfo\n"
    "\n"
    "# This file hides any other of its name, so it runs the next one.\n"
    "_later = sys.path[sys.path.index(os.path.dirname(__file__)) + 1:]\n"
    "_hidden = importlib.machinery.PathFinder.find_spec('sitecustomize', _later)\n"
    "if _hidden and _hidden.origin != __file__:\n"
    "    _hidden.loader.exec_module(importlib.util.module_from_spec(_hidden))\n";

struct maker {
    const struct settings *settings;
    const struct dev_authority *authority;
    struct buffer *variables;
    struct error *error;
};

/* NULL when it is unset or empty. */
static const char *current(const char *name)
{
    const char *value = getenv(name);

    return value == NULL || value[0] == '\0' ? NULL : value;
}

static void set(const struct maker *maker, const char *name, const char *value)
{
    buffer_printf(maker->variables, "%s=%s", name, value);
    buffer_append(maker->variables, SLICE("\0"));
}

/* Puts the item at the front of a list that may have it already. */
static void extend(const struct maker *maker, const char *name, const char *list, const char *item,
                   char separator)
{
    size_t size = strlen(item);

    for (const char *at = list; at != NULL && (at = strstr(at, item)) != NULL; at++) {
        if ((at == list || at[-1] == separator) && (at[size] == '\0' || at[size] == separator)) {
            set(maker, name, list);
            return;
        }
    }
    buffer_printf(maker->variables, "%s=%s", name, item);
    if (list != NULL)
        buffer_printf(maker->variables, "%c%s", separator, list);
    buffer_append(maker->variables, SLICE("\0"));
}

static void point_sdks(const struct maker *maker)
{
    /* With either, the SDKs would go round the gateway. They take empty for unset. */
    static const char *const overrides[] = { "E2B_SANDBOX_URL", "E2B_DEBUG" };
    const struct settings *settings = maker->settings;
    const struct endpoint *secure =
        settings->listen_tls.count > 0 ? settings->listen_tls.items : settings->listen.items;
    char url[sizeof "https://api.:65535" + HOST_NAME_SIZE];

    snprintf(url, sizeof url, "https://api.%s:%u", maker->authority->domain,
             secure->addresses[0].port);
    set(maker, "E2B_DOMAIN", url + strlen("https://api."));
    if (settings->api.host[0] != '\0' || settings->in_dev.upstream_domain != NULL)
        set(maker, "E2B_API_URL", url);
    for (size_t i = 0; i < COUNT_OF(overrides); i++) {
        if (current(overrides[i]) != NULL)
            set(maker, overrides[i], "");
    }
}

static void point_commands(const struct maker *maker)
{
    const struct settings *settings = maker->settings;
    const struct assignment *admin =
        sources_next(&settings->assignments, setting_named(SLICE("admin")), NULL);
    bool leads_elsewhere = settings->admin_url.host[0] != '\0';
    char address[ADDRESS_TEXT_SIZE], url[sizeof "http://" + ADDRESS_TEXT_SIZE];

    if ((admin->source == SOURCE_DEFAULT && !leads_elsewhere) || settings->admin.count == 0)
        return;
    snprintf(url, sizeof url, "http://%s",
             address_format(&settings->admin.addresses[0], address).data);
    set(maker, "SANDGATE_ADMIN_URL", url);
}

static void bypass_proxies(const struct maker *maker)
{
    static const char *const proxies[] = { "http_proxy", "https_proxy", "all_proxy",
                                           "HTTP_PROXY", "HTTPS_PROXY", "ALL_PROXY" };
    const char *lower = current("no_proxy"), *upper = current("NO_PROXY");
    const char *lists[] = { lower != NULL ? lower : upper, upper != NULL ? upper : lower };
    char suffix[1 + HOST_NAME_SIZE];
    bool has_proxy = false;

    for (size_t i = 0; i < COUNT_OF(proxies); i++)
        has_proxy |= current(proxies[i]) != NULL;
    snprintf(suffix, sizeof suffix, ".%s", maker->authority->domain);
    /* A star means every host only when it stands alone. */
    for (size_t i = 0; has_proxy && i < COUNT_OF(lists); i++) {
        if (!slice_equals(slice_of(lists[i]), SLICE("*")))
            extend(maker, i == 0 ? "no_proxy" : "NO_PROXY", lists[i], suffix, ',');
    }
}

static bool is_directory(const char *path)
{
    struct stat status;

    return stat(path, &status) == 0 && S_ISDIR(status.st_mode);
}

/* What a client trusts when its own variable is unset: the first file that can be read, or NULL.
 * The first choice may be NULL. */
static const char *usual_bundle(const char *first_choice)
{
    const char *const places[] = { first_choice, current("SSL_CERT_FILE"),
                                   X509_get_default_cert_file(),
                                   "/etc/ssl/certs/ca-certificates.crt",
                                   "/etc/pki/tls/certs/ca-bundle.crt" };

    for (size_t i = 0; i < COUNT_OF(places); i++) {
        if (places[i] != NULL && access(places[i], R_OK) == 0 && !is_directory(places[i]))
            return places[i];
    }
    return NULL;
}

/* Shells may trust different files, so each of those has a bundle of its own. */
static void name_bundle(const struct maker *maker, const char *base, char path[PATH_MAX])
{
    uint8_t digest[DIGEST_SIZE];
    char tag[DIGEST_HEX_SIZE];

    digest_sha256(slice_of(base), digest);
    digest_put_hex(tag, digest);
    snprintf(path, PATH_MAX, "%s/bundle-%.*s.pem", maker->authority->directory, BUNDLE_TAG_SIZE,
             tag);
}

/* Has the variable name all that it names now, or else the fallback, and our CA too. */
static bool trust(const struct maker *maker, const char *name, const char *fallback,
                  struct slice ca)
{
    const char *base = current(name);
    struct buffer bundle = { 0 };
    char path[PATH_MAX];

    if (base != NULL && is_directory(base)) {
        log_warning("%s names a directory, so it stays as it is, without our CA", name);
        return true;
    }
    if (base != NULL && access(base, R_OK) != 0) {
        log_warning("%s is replaced, since %s cannot be read", name, base);
        base = NULL;
    }
    if (base == NULL && (base = fallback) == NULL) {
        set(maker, name, maker->authority->ca);
        return true;
    }
    bool ok = whole_file_read_text(base, &bundle, maker->error) ||
              error_set(maker->error, "%s: %s", name, maker->error->text);
    struct slice others = buffer_view(&bundle);

    if (others.size > 0 && memmem(others.data, others.size, ca.data, ca.size) != NULL) {
        set(maker, name, base);
    } else if (ok) {
        name_bundle(maker, base, path);
        buffer_printf(&bundle, "\n%.*s", SLICE_ARGS(ca));
        ok = bundle.failed
                 ? error_set(maker->error, "out of memory")
                 : user_files_replace(path, buffer_view(&bundle), FILE_MODE, maker->error);
        set(maker, name, path);
    }
    buffer_clear(&bundle);
    return ok;
}

static bool trust_authority(const struct maker *maker)
{
    const char *system = usual_bundle(NULL), *curls = usual_bundle(current("CURL_CA_BUNDLE"));
    struct buffer ca = { 0 };
    /* Node adds its file to roots of its own. The others take theirs instead. */
    bool ok = whole_file_read_text(maker->authority->ca, &ca, maker->error) &&
              trust(maker, "SSL_CERT_FILE", system, buffer_view(&ca)) &&
              trust(maker, "CURL_CA_BUNDLE", system, buffer_view(&ca)) &&
              trust(maker, "REQUESTS_CA_BUNDLE", curls, buffer_view(&ca)) &&
              trust(maker, "NODE_EXTRA_CA_CERTS", NULL, buffer_view(&ca));

    buffer_clear(&ca);
    return ok;
}

static bool teach_node(const struct maker *maker)
{
    char path[PATH_MAX], option[sizeof "--require \"\"" + 2 * (size_t)PATH_MAX];
    char *at = stpcpy(option, "--require \"");

    snprintf(path, sizeof path, "%s/localhost.cjs", maker->authority->directory);
    for (const char *c = path; *c != '\0'; *at++ = *c++) {
        if (*c == '"' || *c == '\\')
            *at++ = '\\';
    }
    memcpy(at, "\"", sizeof "\"");
    extend(maker, "NODE_OPTIONS", current("NODE_OPTIONS"), option, ' ');
    return user_files_replace(path, slice_of(node_resolver), FILE_MODE, maker->error);
}

static bool teach_python(const struct maker *maker)
{
    char directory[PATH_MAX], path[PATH_MAX];

    snprintf(directory, sizeof directory, "%s/python", maker->authority->directory);
    snprintf(path, sizeof path, "%s/python/sitecustomize.py", maker->authority->directory);
    extend(maker, "PYTHONPATH", current("PYTHONPATH"), directory, ':');
    user_files_make_directory(path);
    return user_files_replace(path, slice_of(python_resolver), FILE_MODE, maker->error);
}

bool dev_environment_make(const struct settings *settings, const struct dev_authority *authority,
                          struct buffer *variables, struct error *error)
{
    const struct maker maker = { settings, authority, variables, error };
    const char *last_label = strrchr(authority->domain, '.');
    bool is_localhost = last_label != NULL && strcmp(last_label, ".localhost") == 0;

    point_sdks(&maker);
    point_commands(&maker);
    bypass_proxies(&maker);
    return (settings->tls_cert.count > 0 || trust_authority(&maker)) &&
           (!is_localhost || (teach_node(&maker) && teach_python(&maker))) &&
           (!variables->failed || error_set(error, "out of memory"));
}
