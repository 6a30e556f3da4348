/* In place of E2B's client-proxy. */
#include <stdlib.h>

#include "app/platform.h"
#include "app/settings.h"
#include "base/invariant.h"
#include "profiles/e2b/errors.h"
#include "profiles/e2b/health.h"
#include "profiles/e2b/resumer.h"
#include "proxy/plan.h"

struct e2b {
    const struct settings *started;
    struct e2b_nodes nodes;
    struct resumer *resumer;
};

/* clang-format off */
static const struct setting rows[] = {
    { "e2b-api", &value_http_origin, FIELD(e2b.api),
      "The gRPC address of E2B's API, which is asked to resume a sandbox that the catalogue lacks.",
      .traits = SETTING_FIXED, .heading = "The `e2b` profile" },
    { "e2b-max-resumes", &value_count, FIELD(e2b.max_resumes),
      "How many calls to `e2b-api` may be under way. Further ones wait, within `wake-timeout`.",
      "256", RANGE("1", "10000"), .traits = SETTING_FIXED },
    { "e2b-oauth-url", &value_http_url, FIELD(e2b.oauth_url),
      "Get a token for `e2b-api` here, by an OAuth client-credentials grant.",
      .traits = SETTING_FIXED, .needs = "e2b-oauth-client-id" },
    { "e2b-oauth-client-id", &value_text, FIELD(e2b.oauth_client_id),
      "The client's ID for that grant.",
      .traits = SETTING_FIXED, .needs = "e2b-oauth-client-secret" },
    { "e2b-oauth-client-secret", &value_text, FIELD(e2b.oauth_client_secret),
      "Its secret.",
      .traits = SETTING_FIXED | SETTING_SECRET, .needs = "e2b-oauth-url" },
};
/* clang-format on */

static bool resumes(const struct settings *settings)
{
    return settings->e2b.api.host[0] != '\0';
}

static void *create(const struct settings *started, struct error *error)
{
    if (started->e2b.oauth_client_id != NULL && !resumes(started)) {
        error_set(error, "e2b-oauth-url needs e2b-api as well");
        return NULL;
    }
    struct e2b *e2b = malloc(sizeof *e2b);

    if (e2b == NULL)
        error_set(error, "out of memory");
    else
        *e2b = (struct e2b){ started, { (uint16_t)started->node_port, started->node_protocol } };
    return e2b;
}

static struct route_format route_format(void *state)
{
    return e2b_catalog_format(&((struct e2b *)state)->nodes);
}

static void on_miss(struct miss *miss, const struct head *request, const struct target *target,
                    const struct proxy_options *options)
{
    const struct e2b *e2b = options->dialect->state;

    resumer_ask(e2b->resumer, miss, request, target, options);
}

static bool adapt(struct dialect *dialect, const struct settings *settings, struct error *error)
{
    dialect->id_ends_at_hyphen = true;
    /* E2B sends no X-Forwarded-*, and only an operator who wants them names a trusted proxy. */
    dialect->hides_client = settings->trusted_proxy.count == 0;
    dialect->word_failure = e2b_word_failure;
    dialect->on_miss = resumes(settings) ? on_miss : NULL;
    dialect->miss_wakes = true;
    return true;
}

static struct dial_target server_at(const struct http_origin *origin,
                                    const struct proxy_options *options)
{
    return plan_server(options, &(struct named_server){ origin->host, origin->port, origin->tls });
}

static bool start(void *state, struct platform_parts *parts, struct error *error)
{
    struct e2b *e2b = state;
    const struct e2b_settings *settings = &e2b->started->e2b;
    const struct proxy_options *options = admin_proxy_options(parts->admin);
    struct oauth_options oauth = { server_at(&settings->oauth_url.origin, options),
                                   settings->oauth_url.path, settings->oauth_client_id,
                                   settings->oauth_client_secret };

    parts->annex = e2b_health_annex(parts->admin);
    if (!resumes(e2b->started))
        return true;
    e2b->resumer =
        resumer_new(&(struct resumer_options){ .api = server_at(&settings->api, options),
                                               .oauth = oauth.client_id != NULL ? &oauth : NULL,
                                               .nodes = e2b->nodes,
                                               .max_calls = settings->max_resumes });
    return e2b->resumer != NULL || error_set(error, "out of memory or descriptors");
}

static void stop(void *state)
{
    resumer_free(((struct e2b *)state)->resumer);
}

const struct platform e2b_platform = {
    .name = "e2b",
    .settings = { rows, COUNT_OF(rows) },
    .preset = e2b_read_variables,
    .create = create,
    .destroy = free,
    .route_format = route_format,
    .adapt = adapt,
    .start = start,
    .stop = stop,
};
