#include "app/banner.h"

#include <ctype.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#include "app/admin_tokens.h"
#include "app/machine.h"
#include "app/sources.h"
#include "base/invariant.h"

/* Where browsers reach the gateway. */
struct site {
    const char *scheme, *domain;
    unsigned port, tls_port; /* the latter is 0 without HTTPS */
};

static unsigned first_port(const struct values *endpoints)
{
    const struct endpoint *first = endpoints->items;

    return endpoints->count == 0 ? 0 : first->addresses[0].port;
}

static struct site site_of(const struct settings *settings, const struct dev_authority *authority)
{
    unsigned port = first_port(&settings->listen), tls_port = first_port(&settings->listen_tls);

    if (tls_port == 0 && (authority != NULL || settings->tls_cert.count > 0))
        tls_port = port;
    return (struct site){ port == 0 ? "https" : "http", *(const char **)settings->domain.items,
                          port == 0 ? tls_port : port, tls_port };
}

static const char *style(const char *sequence)
{
    return machine_shows_colour() ? sequence : "";
}

#define BOLD style("\033[1m")
#define PLAIN style("\033[0m")

void banner_print_word(struct slice word)
{
    bool is_plain = word.size > 0;

    for (size_t i = 0; i < word.size; i++)
        is_plain &=
            isalnum((unsigned char)word.data[i]) || slice_contains(SLICE("+,-./:_"), word.data[i]);
    if (is_plain) {
        printf("%.*s", SLICE_ARGS(word));
        return;
    }
    putchar('\'');
    for (size_t i = 0; i < word.size; i++) {
        if (word.data[i] == '\'')
            fputs("'\\'", stdout);
        putchar(word.data[i]);
    }
    putchar('\'');
}

/* We may not be on the PATH. */
static void print_command(const struct invocation *invocation, const char *words)
{
    banner_print_word(slice_of(invocation->arguments[0]));
    printf(" %s", words);
}

/* With the values that the user has given. */
static void print_flags(const struct settings *settings, const char *name)
{
    const struct setting *setting = setting_named(slice_of(name));

    for (const struct assignment *at = NULL;
         (at = sources_next(&settings->assignments, setting, at)) != NULL;) {
        if (at->source == SOURCE_DEFAULT)
            continue;
        printf(" --%s ", name);
        banner_print_word(slice_of(at->text));
    }
}

void banner_print_eval(const struct invocation *invocation, const struct settings *settings)
{
    static const char *const relevant[] = { "listen", "listen-tls", "tls-cert", "tls-key",
                                            "admin",  "domain",     "api" };

    fputs("eval \"$(", stdout);
    print_command(invocation, "dev env");
    for (size_t i = 0; i < COUNT_OF(relevant); i++)
        print_flags(settings, relevant[i]);
    /* Either of the two says that the API is reached through us. */
    if (settings->api.host[0] == '\0') {
        print_flags(settings, "upstream");
        print_flags(settings, "upstream-domain");
    }
    fputs(")\"", stdout);
}

static void print_origin(const struct http_origin *origin)
{
    char authority[HTTP_AUTHORITY_SIZE];

    printf("%s://%s", origin->tls ? "https" : "http",
           http_authority_format(origin->host, origin->port, origin->tls, authority));
}

/* Begins a row of the table of addresses. */
static void print_address(const struct site *site, const char *label)
{
    printf("  %s%s://%s.%s:%u%s%*s", BOLD, site->scheme, label, site->domain, site->port, PLAIN,
           (int)(strlen("<port>-local") - strlen(label)) + 3, "");
}

static void print_addresses(const struct settings *settings, const struct site *site)
{
    const struct dev_settings *dev = &settings->in_dev;

    if (!settings_use_redis(settings)) {
        print_address(site, "<port>-local");
        puts("reaches localhost:<port>");
    } else {
        print_address(site, "<port>-<id>");
        puts("follows the routes in Redis");
    }
    if (dev->upstream_domain != NULL) {
        print_address(site, "<port>-<id>");
        printf("reaches <port>-<id>.%s at ", dev->upstream_domain);
        print_origin(&dev->upstream);
        putchar('\n');
    }
    if (settings->api.host[0] != '\0' || dev->upstream_domain != NULL) {
        print_address(site, "api");
        fputs("reaches ", stdout);
        if (settings->api.host[0] == '\0')
            printf("api.%s at ", dev->upstream_domain);
        print_origin(settings->api.host[0] == '\0' ? &dev->upstream : &settings->api);
        putchar('\n');
    }
}

/* The fragment signs in. It stays off files and pipes, which others may read. */
static void print_status_page(const struct settings *settings)
{
    char address[ADDRESS_TEXT_SIZE], path[PATH_MAX], *token = NULL;
    struct error ignored;

    if (settings->admin.count == 0)
        return;
    if (isatty(STDOUT_FILENO) && !admin_tokens_are_given(settings) &&
        admin_tokens_find_generated(path))
        token = admin_tokens_first(path, &ignored);
    printf("Status page: http://%s/%s%s\n",
           address_format(&settings->admin.addresses[0], address).data,
           token == NULL ? "" : "#token=", token == NULL ? "" : token);
    free(token);
}

static void print_trust_hint(const struct invocation *invocation, const struct settings *settings)
{
    fputs(" For browsers to trust it, see `", stdout);
    print_command(invocation, "dev ca");
    print_flags(settings, "domain");
    fputs("`.", stdout);
}

void banner_print(const struct invocation *invocation, const struct settings *settings,
                  const struct dev_authority *authority)
{
    const struct site site = site_of(settings, authority);

    printf("%ssandgate dev is running%s, for this machine only. Ctrl-C stops it.\n\n", BOLD, PLAIN);
    print_addresses(settings, &site);
    putchar('\n');
    if (site.tls_port != 0) {
        printf("Port %u takes HTTPS%s.", site.tls_port,
               settings->listen_tls.count == 0 ? " too" : "");
        if (authority != NULL)
            print_trust_hint(invocation, settings);
        putchar('\n');
    }
    print_status_page(settings);
    if (!settings_use_redis(settings) && settings->in_dev.upstream_domain == NULL)
        printf("\nTry it from another terminal:\n\n"
               "  python3 -m http.server --bind 127.0.0.1 3000 &\n"
               "  curl %s://3000-local.%s:%u/\n",
               site.scheme, site.domain, site.port);
    if (site.tls_port != 0) {
        fputs("\nPoint a shell's E2B SDKs, Node, Python and HTTPS clients here:\n\n  ", stdout);
        banner_print_eval(invocation, settings);
        putchar('\n');
    }
    putchar('\n');
    fflush(stdout);
}

void banner_print_briefly(const struct invocation *invocation, const struct settings *settings,
                          const struct dev_authority *authority)
{
    const struct site site = site_of(settings, authority);

    printf("%ssandgate dev is running%s until the command ends.\n", BOLD, PLAIN);
    print_addresses(settings, &site);
    if (authority != NULL && authority->is_new) {
        fputs("HTTPS has a new CA.", stdout);
        print_trust_hint(invocation, settings);
        putchar('\n');
    }
    putchar('\n');
    fflush(stdout);
}

void banner_print_trust(const struct dev_authority *authority)
{
    const char *domain = authority->domain;

    printf("This CA can vouch only for names under %s:\n\n  CA=", domain);
    banner_print_word(slice_of(authority->ca));
    printf("\n\n"
           "sandgate changes no trust store. `sandgate dev env` is enough for the SDKs,\n"
           "curl, Node and Python, and browsers open http:// links. For https:// ones:\n\n"
           "Chromium and Chrome (certutil is in libnss3-tools or nss-tools):\n\n"
           "  DB=~/.pki/nssdb; [ -d \"$DB\" ] || DB=~/.local/share/pki/nssdb\n"
           "  mkdir -p \"$DB\"\n"
           "  certutil -d \"sql:$DB\" -A -t C,, -n sandgate-%s -i \"$CA\"\n\n"
           "Firefox: Settings, Privacy & Security, View Certificates, Authorities, Import.\n\n"
           "Other programs, on Debian or Ubuntu:\n\n"
           "  sudo cp \"$CA\" /usr/local/share/ca-certificates/sandgate-%s.crt\n"
           "  sudo update-ca-certificates\n\n"
           "On Fedora or Arch:\n\n"
           "  sudo trust anchor \"$CA\"\n",
           domain, domain);
}
