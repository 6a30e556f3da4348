/* OpenKruise's sandbox-gateway. What it takes from Envoy's configuration are settings here, under
 * the same names. */
#include <stdio.h>
#include <stdlib.h>

#include "app/platform.h"
#include "app/presets.h"
#include "app/settings.h"
#include "base/invariant.h"
#include "http/syntax.h"
#include "profiles/kruise/record.h"
#include "profiles/kruise/verifier.h"

#define SERVICE_ACCOUNT "/var/run/secrets/kubernetes.io/serviceaccount/"
#define RUNTIME_MTLS "/var/run/sandbox-gateway/runtime-mtls/"
#define PLACE "--profile kruise"

struct kruise {
    const struct kruise_settings *settings;
    struct kube_options kube;
    struct cluster cluster;
    struct oidc *oidc;
};

/* clang-format off */
static const struct setting rows[] = {
    { "kube-url", &value_http_origin, FIELD(kruise.kube_url),
      "The Kubernetes API server. In a pod, `KUBERNETES_SERVICE_HOST` and `_PORT` name it. With "
      "`http`, as for `kubectl proxy`, no token is sent.",
      .traits = SETTING_FIXED, .heading = "The kruise profile" },
    { "kube-ca", &value_file, FIELD(kruise.kube_ca),
      "Trust these certificates for it.",
      SERVICE_ACCOUNT "ca.crt", .traits = SETTING_FIXED },
    { "kube-token-file", &value_file, FIELD(kruise.kube_token_file),
      "The bearer token for it. The file is read for each call, so the token may rotate.",
      SERVICE_ACCOUNT "token", .traits = SETTING_FIXED },
    { "kube-read-rate", &value_count, FIELD(kruise.cluster.reads_per_second),
      "How many sandboxes without a route may be read from it each second. A search for an unknown "
      "short ID counts as five.",
      "50", RANGE("1", "10000"), .traits = SETTING_FIXED },
    { "kube-stale-after", &value_duration, FIELD(kruise.cluster.stale_after_ms),
      "How long routes are served once the watch is lost, though an address may be another pod's "
      "by then.",
      "30s", RANGE("0", "7d"), .traits = SETTING_FIXED },
    { "allow-loopback-pods", &value_boolean, FIELD(kruise.dialect.allows_loopback),
      "Dial pod addresses on loopback too, for a test cluster whose pods are local processes.",
      "false" },
    { "sandbox-header-name", &value_name, FIELD(kruise.dialect.id_field),
      "The header that names the sandbox, on a host that does not.",
      "e2b-sandbox-id" },
    { "sandbox-port-header", &value_name, FIELD(kruise.dialect.port_field),
      "The header that names its port.",
      "e2b-sandbox-port" },
    { "default-port", &value_count, FIELD(kruise.dialect.default_port),
      "The port without that header.",
      "49983", RANGE("1", "65535") },
    { "host-header-name", &value_name, FIELD(kruise.dialect.host_field),
      "Read the host from this header, where a request has it.",
      "host" },
    { "enable-auth", &value_boolean, FIELD(kruise.checks_access_tokens),
      "A sandbox that has an access token, and asks for no JWT, needs it in `x-access-token`.",
      "false", .traits = SETTING_FIXED },
    { "enable-jwt-auth", &value_boolean, FIELD(kruise.dialect.checks_jwt),
      "Verify the JWT of a sandbox that asks for one. Without this, such a sandbox gets 503.",
      "false", .traits = SETTING_FIXED },
    { "traffic-access-token-header", &value_name, FIELD(kruise.dialect.traffic_token_field),
      "The header that carries the JWT.",
      "e2b-traffic-access-token" },
    { "oidc-discovery-url", &value_http_url, FIELD(kruise.oidc.discovery),
      "The https URL of the identity provider's discovery document; also `OIDC_DISCOVERY_URL`.",
      .traits = SETTING_FIXED },
    { "oidc-ca-configmap-namespace", &value_name, FIELD(kruise.oidc.ca_namespace),
      "Where the ConfigMap with its CA is; also `OIDC_CA_CONFIGMAP_NAMESPACE`.",
      .traits = SETTING_FIXED },
    { "oidc-ca-configmap-name", &value_name, FIELD(kruise.oidc.ca_name),
      "That ConfigMap's name; also `OIDC_CA_CONFIGMAP_NAME`.",
      .traits = SETTING_FIXED },
    { "oidc-ca-configmap-key", &value_name, FIELD(kruise.oidc.ca_key),
      "The CA's key in it; also `OIDC_CA_CONFIGMAP_KEY`.",
      "ca.crt", .traits = SETTING_FIXED },
    { "oidc-clock-skew", &value_duration, FIELD(kruise.dialect.clock_skew_ms),
      "How far the provider's clock may be from ours; also `OIDC_CLOCK_SKEW`.",
      "1m", RANGE("0", "1d") },
    { "oidc-refresh", &value_duration, FIELD(kruise.oidc.refresh_ms),
      "Load the CA and the keys again this often. A token with an unknown key brings that forward.",
      "5m", RANGE("250ms", "7d"), .traits = SETTING_FIXED },
    { "enable-runtime-mtls", &value_boolean, FIELD(kruise.dialect.runtime_mtls),
      "Use mutual TLS to port 49983. `upstream-ca`, `-cert` and `-key` then default to the files in "
      "`" RUNTIME_MTLS "`.",
      "false" },
};
/* clang-format on */

static bool preset_kube_url(struct presets *presets, struct error *error)
{
    const char *host = presets_variable(presets, "KUBERNETES_SERVICE_HOST");
    const char *port = presets_variable(presets, "KUBERNETES_SERVICE_PORT");

    return host == NULL ||
           presets_add(presets, "kube-url", "KUBERNETES_SERVICE_HOST", error,
                       strchr(host, ':') != NULL ? "https://[%s]:%s" : "https://%s:%s", host,
                       port == NULL ? "443" : port);
}

static bool preset_runtime_mtls(struct presets *presets, struct error *error)
{
    const char *given = presets_given(presets, "enable-runtime-mtls");
    bool is_on = false;
    char text[8];

    snprintf(text, sizeof text, "%s", given == NULL ? "" : given);
    return !value_boolean.parse(text, &is_on, error) || !is_on ||
           (presets_add(presets, "upstream-ca", PLACE, error, RUNTIME_MTLS "ca.crt") &&
            presets_add(presets, "upstream-cert", PLACE, error, RUNTIME_MTLS "tls.crt") &&
            presets_add(presets, "upstream-key", PLACE, error, RUNTIME_MTLS "tls.key"));
}

static bool preset(struct presets *presets, struct error *error)
{
    static const char *const defaults[][2] = {
        { "listen", "*:7788" },
        { "platform-listen", "*:7789" },
        { "probes", "*:9902" },
        { "path-routing", "true" },
        { "api", "http://sandbox-manager.sandbox-system.svc.cluster.local:7788" },
        { "access-log", "-" },
        { "lookup-timeout", "3s" },
    };
    static const char *const variables[][2] = {
        { "oidc-discovery-url", "OIDC_DISCOVERY_URL" },
        { "oidc-ca-configmap-namespace", "OIDC_CA_CONFIGMAP_NAMESPACE" },
        { "oidc-ca-configmap-name", "OIDC_CA_CONFIGMAP_NAME" },
        { "oidc-ca-configmap-key", "OIDC_CA_CONFIGMAP_KEY" },
        { "oidc-clock-skew", "OIDC_CLOCK_SKEW" },
    };
    bool ok = preset_kube_url(presets, error) && preset_runtime_mtls(presets, error);

    for (size_t i = 0; ok && i < COUNT_OF(defaults); i++)
        ok = presets_add(presets, defaults[i][0], PLACE, error, "%s", defaults[i][1]);
    for (size_t i = 0; ok && i < COUNT_OF(variables); i++)
        ok = presets_add_variable(presets, variables[i][0], variables[i][1], error);
    return ok;
}

static bool check_sources(const struct settings *settings, struct error *error)
{
    const struct kruise_settings *own = &settings->kruise;

    if (settings_use_redis(settings) || settings->store_file != NULL)
        return error_set(error, "profile kruise has its routes from Kubernetes, and takes neither "
                                "redis nor store-file");
    if (own->kube_url.port == 0)
        return error_set(error, "profile kruise needs kube-url, or to run in a pod");
    return !own->dialect.checks_jwt ||
           (own->oidc.discovery.origin.tls && own->oidc.ca_namespace != NULL &&
            own->oidc.ca_name != NULL) ||
           error_set(error, "enable-jwt-auth needs an https URL in OIDC_DISCOVERY_URL, and also "
                            "OIDC_CA_CONFIGMAP_NAMESPACE and OIDC_CA_CONFIGMAP_NAME");
}

static void destroy(void *state)
{
    struct kruise *kruise = state;

    tls_context_release(kruise->kube.tls);
    free(kruise);
}

static void *create(const struct settings *started, struct error *error)
{
    const struct kruise_settings *own = &started->kruise;

    if (!check_sources(started, error))
        return NULL;
    struct kruise *kruise = malloc(sizeof *kruise);

    if (kruise == NULL) {
        error_set(error, "out of memory");
        return NULL;
    }
    *kruise = (struct kruise){ own, { own->kube_url, NULL, own->kube_token_file } };
    if (!own->kube_url.tls ||
        (kruise->kube.tls = tls_client_context(own->kube_ca, NULL, error)) != NULL)
        return kruise;
    destroy(kruise);
    return NULL;
}

static struct route_format route_format(void *state)
{
    return kruise_route_format(((struct kruise *)state)->settings->checks_access_tokens);
}

static bool adapt(struct dialect *dialect, const struct settings *settings, struct error *error)
{
    const struct kruise_options *options = &settings->kruise.dialect;
    const char *names[] = { options->id_field, options->port_field, options->host_field,
                            options->traffic_token_field };

    for (size_t i = 0; i < COUNT_OF(names); i++) {
        if (!is_token(slice_of(names[i])))
            return error_set(error, "\"%.100s\" cannot be the name of a header", names[i]);
    }
    if (slice_equals_nocase(slice_of(options->traffic_token_field),
                            SLICE(KRUISE_ACCESS_TOKEN_FIELD)))
        return error_set(error, "traffic-access-token-header cannot be " KRUISE_ACCESS_TOKEN_FIELD
                                ", which must reach the sandbox");
    kruise_dialect_fill(dialect, &((struct kruise *)dialect->state)->cluster, options);
    return true;
}

static const char *why_unready(void *state)
{
    const struct kruise *kruise = state;

    if (kruise->cluster.health == WATCH_STARTING)
        return "the sandboxes have not been listed yet\n";
    return kruise->oidc != NULL && !verifier_has_keys()
               ? "the keys for traffic tokens have not been loaded yet\n"
               : NULL;
}

static void get_health(struct call *call)
{
    call_reply_text(call, 200, "text/plain", SLICE(""));
}

static void get_readiness(struct call *call)
{
    if (admin_why_unready(call->context) == NULL)
        get_health(call);
    else
        call_reply_text(call, 503, "text/plain", SLICE("gateway is not ready\n"));
}

static bool start(void *state, struct platform_parts *parts, struct error *error)
{
    static const struct admin_endpoint probes[] = {
        { "GET", "/healthz", get_health, ENDPOINT_PUBLIC },
        { "GET", "/readyz", get_readiness, ENDPOINT_PUBLIC },
        { 0 },
    };
    struct kruise *kruise = state;
    const struct kruise_settings *own = kruise->settings;

    parts->annex = (struct annex){ probes, parts->admin };
    return (cluster_start(&kruise->cluster, &own->cluster, &kruise->kube, parts->store) &&
            (!own->dialect.checks_jwt ||
             (kruise->oidc = oidc_start(&own->oidc, &kruise->kube)) != NULL)) ||
           error_set(error, "out of memory or descriptors");
}

static void stop(void *state)
{
    struct kruise *kruise = state;

    oidc_stop(kruise->oidc);
    kruise->oidc = NULL;
    cluster_stop(&kruise->cluster);
}

const struct platform kruise_platform = {
    .name = "kruise",
    .settings = { rows, COUNT_OF(rows) },
    .preset = preset,
    .create = create,
    .destroy = destroy,
    .route_format = route_format,
    .adapt = adapt,
    .start = start,
    .why_unready = why_unready,
    .stop = stop,
};
