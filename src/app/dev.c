#include "app/dev.h"

#include <errno.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#include "app/banner.h"
#include "app/dev_environment.h"
#include "app/dev_ports.h"
#include "app/serve.h"
#include "base/log.h"

struct dev {
    struct companion companion;
    const struct invocation *invocation;
    const struct settings *settings;
    struct dev_authority authority;
    bool has_authority, has_listened;
    struct dev_child *child; /* may be NULL */
};

static const char *first_domain(const struct settings *settings)
{
    return *(const char **)settings->domain.items;
}

static bool make_variables(const struct settings *settings, struct dev_authority *authority,
                           struct buffer *variables, struct error *error)
{
    return dev_authority_locate(authority, first_domain(settings), error) &&
           (settings->tls_cert.count > 0 || dev_authority_update(authority, error)) &&
           dev_environment_make(settings, authority, variables, error);
}

static bool on_listening(struct companion *companion, struct error *error)
{
    struct dev *dev = CONTAINER_OF(companion, struct dev, companion);
    const struct dev_authority *authority = dev->has_authority ? &dev->authority : NULL;

    dev->has_listened = true;
    if (dev->child != NULL) {
        banner_print_briefly(dev->invocation, dev->settings, authority);
        return dev_child_start(dev->child, error);
    }
    banner_print(dev->invocation, dev->settings, authority);
    return true;
}

static bool pass_signal(struct companion *companion, const struct signalfd_siginfo *signal)
{
    return dev_child_take_signal(CONTAINER_OF(companion, struct dev, companion)->child, signal);
}

/* As if the user had named our certificate, so it is loaded and watched like any other. */
static bool serve_with_certificate(struct dev *dev, struct error *error)
{
    char *const added[] = { "--tls-cert", dev->authority.server, "--tls-key", dev->authority.server,
                            NULL };
    struct invocation invocation = *dev->invocation;
    size_t count = 0;

    while (invocation.flags[count] != NULL)
        count++;
    char **flags = malloc(count * sizeof *flags + sizeof added);

    if (flags == NULL)
        return error_set(error, "out of memory");
    memcpy(mempcpy(flags, invocation.flags, count * sizeof *flags), added, sizeof added);
    invocation.flags = flags;
    struct settings *settings = settings_load(&invocation, error);

    dev_authority_start_renewing(&dev->authority);
    bool ok = settings != NULL && serve(&invocation, settings, &dev->companion, error);

    dev_authority_stop_renewing(&dev->authority);
    settings_free(settings);
    free(flags);
    return ok;
}

/* Plain HTTP is of use even where there can be no CA. */
static bool open_authority(struct dev *dev, struct error *error)
{
    const struct settings *settings = dev->settings;

    if (settings->tls_cert.count > 0)
        return true;
    dev->has_authority =
        settings->user == NULL
            ? dev_authority_can_certify(first_domain(settings), error) &&
                  dev_authority_locate(&dev->authority, first_domain(settings), error)
            : error_set(error, "another user cannot read our certificate; give tls-cert");
    if (dev->has_authority)
        return dev_authority_update(&dev->authority, error);
    if (settings->listen_tls.count > 0 || dev->child != NULL)
        return false;
    log_warning("there is no HTTPS: %s", error->text);
    return true;
}

static bool prepare_child(struct dev *dev, struct error *error)
{
    dev->companion.on_signal = pass_signal;
    return (dev->has_authority ||
            dev_authority_locate(&dev->authority, first_domain(dev->settings), error)) &&
           dev_environment_make(dev->settings, &dev->authority, &dev->child->variables, error) &&
           dev_child_prepare(dev->child, error);
}

bool dev_serve(const struct invocation *invocation, const struct settings *settings,
               struct dev_child *child, struct error *error)
{
    struct dev dev = { { on_listening }, invocation, settings, .child = child };
    bool ok = open_authority(&dev, error) && (child == NULL || prepare_child(&dev, error)) &&
              (dev.has_authority ? serve_with_certificate(&dev, error)
                                 : serve(invocation, settings, &dev.companion, error));

    if (!ok && !dev.has_listened)
        dev_ports_explain(settings, error);
    if (child != NULL)
        buffer_clear(&child->variables);
    return ok;
}

bool command_dev(const struct invocation *invocation, const struct settings *settings,
                 struct error *error)
{
    return dev_serve(invocation, settings, NULL, error);
}

bool command_dev_env(const struct invocation *invocation, const struct settings *settings,
                     struct error *error)
{
    struct dev_authority authority;
    struct buffer variables = { 0 };
    bool ok = make_variables(settings, &authority, &variables, error);

    for (struct slice rest = buffer_view(&variables); ok && rest.size > 0;) {
        struct slice value = slice_split(&rest, '\0'), name = slice_split(&value, '=');

        printf("export %.*s=", SLICE_ARGS(name));
        banner_print_word(value);
        putchar('\n');
    }
    /* Under an `eval` without quotes, a comment would swallow what follows it. */
    if (ok && isatty(STDOUT_FILENO)) {
        fputs("# To set these: ", stdout);
        banner_print_eval(invocation, settings);
        putchar('\n');
    }
    buffer_clear(&variables);
    return ok && (fflush(stdout) == 0 || error_set(error, "cannot write: %s", strerror(errno)));
}

bool command_dev_ca(const struct invocation *invocation, const struct settings *settings,
                    struct error *error)
{
    struct dev_authority authority;

    if (!dev_authority_locate(&authority, first_domain(settings), error) ||
        !dev_authority_update(&authority, error))
        return false;
    banner_print_trust(&authority);
    return true;
}
