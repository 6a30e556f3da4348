#include "profiles/kruise/dialect.h"

#include <stdio.h>

#include "base/clock.h"
#include "base/invariant.h"
#include "profiles/kruise/cluster.h"
#include "profiles/kruise/verifier.h"
#include "proxy/access.h"
#include "proxy/envd.h"

#define RUNTIME_NAME "agentruntime.sandbox.agents.kruise.io"

/* Details that choose the wording, by their address. */
static const char has_ended[] = "it has ended", is_unclaimed[] = "nobody has claimed it",
                  is_for_another[] = "the token is for another sandbox",
                  has_no_keys[] = "the keys for traffic tokens have not been loaded",
                  checks_no_jwt[] = "the sandbox needs a JWT, but enable-jwt-auth is off";

/* The first row that fits is taken. */
static const struct phrase {
    enum failure failure;
    unsigned status;    /* 0 for ours */
    const char *detail; /* NULL for any */
    const char *text;
    /* Follows the ID. E2B's SDKs look for our words for a sandbox that is gone. */
    const char *remark;
} phrases[] = {
    { FAILURE_NOT_FOUND, 0, has_ended, "healthy sandbox not found", "The sandbox was not found" },
    { FAILURE_NOT_FOUND, 0, is_unclaimed, "healthy sandbox not found",
      "The sandbox was not found" },
    { FAILURE_NOT_FOUND, 0, NULL, "sandbox not found", "The sandbox was not found" },
    /* With any other status, is_running() would throw. */
    { FAILURE_PAUSED, 502, NULL, "healthy sandbox not found", "The sandbox is paused" },
    { FAILURE_TRANSITIONING, 503, NULL, "healthy sandbox not found", "The sandbox is not ready" },
    { FAILURE_NOT_READY, 0, has_no_keys,
      "service unavailable: traffic access token verifier is not ready" },
    { FAILURE_NOT_READY, 0, checks_no_jwt,
      "service unavailable: traffic access token verifier is not ready" },
    { FAILURE_NOT_READY, 0, NULL, "sandbox gateway is not ready" },
    { FAILURE_TOKEN_WRONG, 0, is_for_another,
      "forbidden: traffic access token does not match sandbox" },
    { FAILURE_TOKEN_WRONG, 0, NULL, "forbidden: invalid or missing traffic access token" },
    { FAILURE_TOKEN_MISSING, 0, NULL, "forbidden: invalid or missing traffic access token" },
    { FAILURE_UNAUTHORIZED, 0, NULL, "unauthorized: invalid or missing access token" },
};

static void rephrase(struct failure_wording *wording, const struct failure_report *report)
{
    for (const struct phrase *at = phrases; at < phrases + COUNT_OF(phrases); at++) {
        if (at->failure != report->failure || (at->detail != NULL && at->detail != report->detail))
            continue;
        if (at->remark == NULL)
            snprintf(wording->message, sizeof wording->message, "%s", at->text);
        else
            snprintf(wording->message, sizeof wording->message, "%s: %.*s (%s)", at->text,
                     SLICE_ARGS(report->sandbox_id), at->remark);
        if (at->status != 0)
            wording->status = at->status;
        return;
    }
}

/* Plain text, but for clients that could not read it: a Connect client shows only the status. */
static void word_failure(struct failure_wording *wording, const struct failure_report *report,
                         const struct head *request)
{
    rephrase(wording, report);
    if (wording->form == FORM_CONNECT && wording->status == 502)
        wording->form = FORM_JSON;
    if (wording->form != FORM_JSON ||
        head_value_named(request, SLICE("Connect-Protocol-Version")).size > 0)
        return;
    wording->form = FORM_OWN;
    wording->content_type = SLICE("text/plain");
    buffer_append(&wording->body, slice_of(wording->message));
}

static enum failure check_health(const struct dialect *dialect, const char **detail)
{
    const struct cluster *cluster = dialect->state;

    switch (atomic_load(&cluster->health)) {
    case WATCH_STARTING:
        *detail = "the sandboxes have not been listed yet";
        return FAILURE_NOT_READY;
    case WATCH_STALE:
        *detail = "the watch of the Kubernetes API server has been lost";
        return FAILURE_STORE_UNAVAILABLE;
    case WATCH_CURRENT:
    case WATCH_LOST:
        break;
    }
    return FAILURE_NONE;
}

static void answer_miss(struct miss *miss, enum sandbox_state state, bool is_sure)
{
    static const struct {
        enum failure failure;
        const char *detail;
    } answers[] = {
        [SANDBOX_UNKNOWN] = { FAILURE_NOT_FOUND },
        [SANDBOX_ENDED] = { FAILURE_NOT_FOUND, has_ended },
        [SANDBOX_UNCLAIMED] = { FAILURE_NOT_FOUND, is_unclaimed },
        [SANDBOX_PAUSED] = { FAILURE_PAUSED },
        [SANDBOX_STARTING] = { FAILURE_TRANSITIONING },
        [SANDBOX_UNREADY] = { FAILURE_TRANSITIONING },
        [SANDBOX_RUNNING] = { FAILURE_NONE },
    };

    if (is_sure || state == SANDBOX_RUNNING)
        miss_answer(miss, answers[state].failure, answers[state].detail, NULL);
    else
        miss_answer(miss, FAILURE_STORE_UNAVAILABLE, "the Kubernetes API server did not answer",
                    NULL);
}

static void on_miss(struct miss *miss, const struct head *request, const struct target *target,
                    const struct proxy_options *options)
{
    const char *detail = NULL;
    enum failure failure = check_health(options->dialect, &detail);

    if (failure != FAILURE_NONE)
        miss_answer(miss, failure, detail, NULL);
    else if (!cluster_ask(options->dialect->state, target_id(target), miss, answer_miss))
        miss_answer(miss, FAILURE_OVERLOADED, "too many requests wait for their routes", NULL);
}

static enum failure check_jwt(const struct routed_request *routed, const char **detail)
{
    static const struct {
        enum failure failure;
        const char *detail;
    } answers[] = {
        [JWT_VALID] = { FAILURE_NONE },
        [JWT_MISSING] = { FAILURE_TOKEN_MISSING },
        [JWT_MALFORMED] = { FAILURE_TOKEN_WRONG, "it is not a compact JWT with a kid" },
        [JWT_BAD_CLAIMS] = { FAILURE_TOKEN_WRONG, "it lacks exp, iat, nbf or sub" },
        [JWT_WRONG_ISSUER] = { FAILURE_TOKEN_WRONG, "it is from another issuer" },
        [JWT_EARLY] = { FAILURE_TOKEN_WRONG, "it is not valid yet" },
        [JWT_EXPIRED] = { FAILURE_TOKEN_WRONG, "it has expired" },
        [JWT_OTHER_SANDBOX] = { FAILURE_TOKEN_WRONG, is_for_another },
        [JWT_UNKNOWN_KEY] = { FAILURE_TOKEN_WRONG, "its key is unknown" },
        [JWT_BAD_SIGNATURE] = { FAILURE_TOKEN_WRONG, "its signature or algorithm is wrong" },
        [JWT_NO_KEYS] = { FAILURE_NOT_READY, has_no_keys },
    };
    const struct kruise_options *options = routed->options->dialect->settings;

    if (!options->checks_jwt) {
        *detail = checks_no_jwt;
        return FAILURE_NOT_READY;
    }
    struct jwt_demand demand = { target_id(routed->target),
                                 slice_of(route_execution(routed->route)),
                                 (double)clock_unix_ms() / 1000,
                                 (double)options->clock_skew_ms / 1000 };
    enum jwt_verdict verdict = verifier_check(
        head_value_named(routed->request, slice_of(options->traffic_token_field)), &demand);

    *detail = answers[verdict].detail;
    return answers[verdict].failure;
}

static enum failure check_access_token(const struct routed_request *routed)
{
    struct slice token = head_value_named(routed->request, SLICE(KRUISE_ACCESS_TOKEN_FIELD));
    const char *native_advice;

    return access_check_credentials(routed, token, &native_advice) == FAILURE_NONE
               ? FAILURE_NONE
               : FAILURE_UNAUTHORIZED;
}

static enum failure check_access(const struct routed_request *routed, const char **detail)
{
    enum failure failure = check_health(routed->options->dialect, detail);

    if (failure != FAILURE_NONE)
        return failure;
    if (route_is_paused(routed->route))
        return FAILURE_TRANSITIONING;
    if (route_needs_jwt(routed->route))
        return check_jwt(routed, detail);
    return route_token_digest(routed->route) == NULL ? FAILURE_NONE : check_access_token(routed);
}

static void adjust_dial(const struct routed_request *routed, struct dial_target *dial)
{
    const struct kruise_options *options = routed->options->dialect->settings;

    if (options->allows_loopback)
        dial->guard = GUARD_ROUTE;
    if (options->runtime_mtls && routed->target->port == ENVD_PORT)
        dial->tls = (struct tls_peer){ routed->options->upstream_tls, RUNTIME_NAME };
}

static void edit_request(const struct routed_request *routed, struct head *head,
                         struct buffer *space)
{
    const struct kruise_options *options = routed->options->dialect->settings;

    if (routed->target->prefix.size > 0)
        head_remove(head, FIELD_BIT(FIELD_X_FORWARDED_PREFIX));
    if (options->checks_jwt && routed->route != NULL)
        head_remove_named(head, slice_of(options->traffic_token_field));
    /* The manager's Envoy is also a way to any pod, with no token check. These would steer it. */
    if (routed->route == NULL) {
        head_remove_named(head, SLICE("request-header-modifier"));
        head_remove_named(head, SLICE("x-envoy-original-dst-host"));
    }
}

/* Empty for the usual name, which is found faster. */
static struct slice unless_usual(const char *name, enum field_id usual)
{
    return slice_equals_nocase(slice_of(name), field_name(usual)) ? SLICE("") : slice_of(name);
}

void kruise_dialect_fill(struct dialect *dialect, struct cluster *cluster,
                         const struct kruise_options *options)
{
    *dialect = (struct dialect){
        .state = cluster,
        .settings = options,
        .id_extras = "._",
        .other_hosts_are_shared = true,
        .default_port = (uint16_t)options->default_port,
        .id_field = unless_usual(options->id_field, FIELD_SANDBOX_ID),
        .port_field = unless_usual(options->port_field, FIELD_SANDBOX_PORT),
        .host_field = unless_usual(options->host_field, FIELD_HOST),
        .path_root = SLICE_INIT("/kruise/"),
        .api_path = SLICE_INIT("/kruise/api"),
        .on_miss = on_miss,
        .check_access = check_access,
        .adjust_dial = adjust_dial,
        .edit_request = edit_request,
        .word_failure = word_failure,
    };
}
