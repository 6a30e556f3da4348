#include "app/platform.h"
#include "app/settings.h"
#include "base/invariant.h"
#include "proxy/remote.h"

/* clang-format off */
static const struct setting rows[] = {
    { "upstream", &value_http_origin, FIELD(in_dev.upstream),
      "Send every sandbox that has no route here to the gateway at this address. Without `api`, "
      "the control plane is taken to be behind it too.",
      .traits = SETTING_FIXED, .needs = "upstream-domain", .heading = "Remote mode of dev" },
    { "upstream-domain", &value_domain, FIELD(in_dev.upstream_domain),
      "That gateway's domain, for Host and SNI. It need not resolve.",
      .traits = SETTING_FIXED, .needs = "upstream" },
};
/* clang-format on */

static bool adapt(struct dialect *dialect, const struct settings *settings, struct error *error)
{
    if (settings->in_dev.upstream_domain != NULL)
        dialect->check_access = remote_check_local_access;
    return true;
}

const struct platform dev_platform = {
    .name = "dev", .owns_table = true, .settings = { rows, COUNT_OF(rows) }, .adapt = adapt
};
