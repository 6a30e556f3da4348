#include "profiles/kruise/oidc.h"

#include <stdlib.h>

#include "base/json_text.h"
#include "base/log.h"
#include "base/metric.h"
#include "net/timer.h"
#include "profiles/kruise/backoff.h"
#include "profiles/kruise/verifier.h"

enum {
    CALL_TIMEOUT_MS = 10 * 1000,
    REPLY_MAX = 1024 * 1024,
    FIRST_PAUSE_MS = 1000,
    LONGEST_PAUSE_MS = 30 * 1000,
    TICK_MS = 250,
    /* A token with an unknown key brings the next load forward, but only so often. */
    DOUBT_INTERVAL_MS = 5000,
};

/* A load takes these steps, each a call whose reply the next one needs. */
enum step {
    STEP_IDLE,
    STEP_CA,
    STEP_DISCOVERY,
    STEP_KEYS,
    STEP_COUNT
};

struct oidc {
    const struct oidc_options *options;
    struct kube_client *kube;
    enum step step;
    struct http_call *call;
    struct http_client *provider;
    SSL_CTX *tls;
    json_t *replies[STEP_COUNT];
    json_t *in_use; /* the issuer and the key set, as the verifier has them */
    struct timer next;
    uint64_t due_at, heed_doubt_at, backoff_ms;
};

static const char *const results[] = { "ok", "failed" };

METRIC(loads, "sandgate_oidc_loads_total", METRIC_COUNTER, "Loads of the keys for traffic tokens.",
       METRIC_LABEL("result", results));

static void end_load(struct oidc *oidc)
{
    for (enum step step = STEP_IDLE; step < STEP_COUNT; step++) {
        json_decref(oidc->replies[step]);
        oidc->replies[step] = NULL;
    }
    tls_context_release(oidc->tls);
    oidc->tls = NULL;
    oidc->step = STEP_IDLE;
}

static void fail(struct oidc *oidc, const struct error *error)
{
    static const char *const subjects[] = {
        [STEP_CA] = "CA ConfigMap", [STEP_DISCOVERY] = "discovery document", [STEP_KEYS] = "keys"
    };

    log_warning("cannot load the OIDC %s: %s", subjects[oidc->step], error->text);
    metric_add(&loads, 1, 1);
    end_load(oidc);
    oidc->due_at = clock_now() + backoff_next(&oidc->backoff_ms, FIRST_PAUSE_MS, LONGEST_PAUSE_MS);
    timer_start(&oidc->next, TICK_MS);
}

static void on_reply(void *owner, const struct http_reply *reply)
{
    struct oidc *oidc = owner;
    struct error error;

    oidc->call = NULL;
    oidc->replies[oidc->step] = kube_reply_object(reply, &error);
    if (oidc->replies[oidc->step] == NULL)
        fail(oidc, &error);
    else
        timer_start(&oidc->next, 0); /* a client cannot be freed from its own callback */
}

static bool ask_for_ca(struct oidc *oidc, struct error *error)
{
    struct buffer target = { 0 };

    buffer_append(&target, SLICE("/api/v1/namespaces/"));
    url_append_escaped(&target, slice_of(oidc->options->ca_namespace));
    buffer_append(&target, SLICE("/configmaps/"));
    url_append_escaped(&target, slice_of(oidc->options->ca_name));
    oidc->step = STEP_CA;
    oidc->call = kube_get(oidc->kube, &target, on_reply, oidc, error);
    return oidc->call != NULL;
}

static bool ask_provider(struct oidc *oidc, const struct http_url *url, struct error *error)
{
    struct head head = { .method = SLICE("GET"), .target = slice_of(url->path) };

    oidc->step++;
    oidc->provider = http_client_new(&(struct http_client_options){
        .server = { url->origin.host,
                    url->origin.port,
                    GUARD_NONE,
                    CALL_TIMEOUT_MS,
                    { oidc->tls } },
        .max_connections = 1,
        .timeout_ms = CALL_TIMEOUT_MS,
        .max_reply_size = REPLY_MAX,
    });
    if (oidc->provider != NULL)
        oidc->call = http_client_call(oidc->provider, &head, SLICE(""), on_reply, oidc);
    return oidc->call != NULL || error_set(error, "out of memory");
}

static bool ask_for_discovery(struct oidc *oidc, struct error *error)
{
    const char *key = oidc->options->ca_key;
    struct slice pem = json_text_at(json_object_get(oidc->replies[STEP_CA], "data"), key);

    if (pem.size == 0)
        return error_set(error, "it has no %s", key);
    oidc->tls = tls_client_context_trusting(pem, key, error);
    return oidc->tls != NULL && ask_provider(oidc, &oidc->options->discovery, error);
}

static bool ask_for_keys(struct oidc *oidc, struct error *error)
{
    const json_t *discovery = oidc->replies[STEP_DISCOVERY];
    const char *uri = json_string_value(json_object_get(discovery, "jwks_uri"));
    struct http_url url;

    if (json_string_length(json_object_get(discovery, "issuer")) == 0)
        return error_set(error, "it has no issuer");
    if (uri == NULL || !http_url_parse(uri, &url) || !url.origin.tls)
        return error_set(error, "its jwks_uri is not an https URL");
    return ask_provider(oidc, &url, error);
}

/* The same keys are not published again, or every thread would forget its tokens. */
static bool publish(struct oidc *oidc, struct error *error)
{
    json_t *issuer = json_object_get(oidc->replies[STEP_DISCOVERY], "issuer");
    json_t *loaded = json_pack("[OO]", issuer, oidc->replies[STEP_KEYS]);

    if (!json_equal(loaded, oidc->in_use)) {
        struct key_set *keys = key_set_read(oidc->replies[STEP_KEYS], slice_of_json(issuer), error);

        if (keys == NULL) {
            json_decref(loaded);
            return false;
        }
        verifier_use_keys(keys);
        log_info("loaded new keys for traffic tokens");
    }
    json_decref(oidc->in_use);
    oidc->in_use = loaded;
    metric_add(&loads, 0, 1);
    end_load(oidc);
    oidc->backoff_ms = 0;
    oidc->due_at = clock_now() + oidc->options->refresh_ms;
    timer_start(&oidc->next, TICK_MS);
    return true;
}

static bool load_if_due(struct oidc *oidc, struct error *error)
{
    uint64_t now = clock_now();

    if (now >= oidc->heed_doubt_at && verifier_take_doubt()) {
        oidc->heed_doubt_at = now + DOUBT_INTERVAL_MS;
    } else if (now < oidc->due_at) {
        timer_start(&oidc->next, TICK_MS);
        return true;
    }
    return ask_for_ca(oidc, error);
}

static void take_next_step(struct timer *timer)
{
    static bool (*const after[])(struct oidc *, struct error *) = {
        [STEP_IDLE] = load_if_due,
        [STEP_CA] = ask_for_discovery,
        [STEP_DISCOVERY] = ask_for_keys,
        [STEP_KEYS] = publish,
    };
    struct oidc *oidc = CONTAINER_OF(timer, struct oidc, next);
    struct error error;

    http_client_free(oidc->provider);
    oidc->provider = NULL;
    if (!after[oidc->step](oidc, &error))
        fail(oidc, &error);
}

struct oidc *oidc_start(const struct oidc_options *options, const struct kube_options *kube)
{
    struct oidc *oidc = malloc(sizeof *oidc);

    if (oidc == NULL)
        return NULL;
    *oidc = (struct oidc){ options, kube_client_new(kube, 1, CALL_TIMEOUT_MS),
                           .next.fire = take_next_step };
    if (oidc->kube == NULL) {
        free(oidc);
        return NULL;
    }
    timer_start(&oidc->next, 0);
    return oidc;
}

void oidc_stop(struct oidc *oidc)
{
    if (oidc == NULL)
        return;
    http_call_cancel(oidc->call);
    http_client_free(oidc->provider);
    kube_client_free(oidc->kube);
    timer_stop(&oidc->next);
    end_load(oidc);
    json_decref(oidc->in_use);
    verifier_use_keys(NULL);
    free(oidc);
}
