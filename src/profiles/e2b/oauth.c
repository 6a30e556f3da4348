#include "profiles/e2b/oauth.h"

#include <event2/http.h>
#include <jansson.h>
#include <openssl/evp.h>
#include <stdlib.h>

#include "admin/callers.h"
#include "base/buffer.h"
#include "base/clock.h"
#include "base/log.h"
#include "http/client.h"

#define GRANT "grant_type=client_credentials&scope=sandboxes%3Alifecycle"

enum {
    TIMEOUT_MS = 10 * 1000,
    REPLY_MAX = 64 * 1024,
    /* A token is renewed this long before its end, so that it does not expire on the way. */
    MARGIN_MS = 10 * 1000,
    /* No fetch follows a failed one for this long. */
    AFTER_FAILURE_MS = 1000,
    /* Refusals this soon after one are of the token that went, or else no token will do. */
    AFTER_DISCARD_MS = 1000,
};

struct oauth {
    struct http_client *client;
    struct http_call *fetch;
    const char *path;
    /* A server takes the client's secret in a header or in the form, and does not say which. */
    struct buffer basic, form_with_secret;
    bool secret_is_in_form, is_second_try;
    struct buffer bearer;
    uint64_t good_until, failed_until, kept_until;
    void (*on_fetched)(void *owner);
    void *owner;
};

static void append_base64(struct buffer *buffer, struct slice bytes)
{
    char *at = buffer_reserve(buffer, EVP_ENCODE_LENGTH(bytes.size));

    if (at != NULL)
        buffer_commit(buffer,
                      at + EVP_EncodeBlock((unsigned char *)at, (const unsigned char *)bytes.data,
                                           (int)bytes.size));
}

static bool write_credentials(struct oauth *oauth, const struct oauth_options *options)
{
    char *id = evhttp_uriencode(options->client_id, -1, 1),
         *secret = evhttp_uriencode(options->client_secret, -1, 1);
    struct buffer pair = { .failed = id == NULL || secret == NULL };

    if (!pair.failed) {
        buffer_printf(&pair, "%s:%s", id, secret);
        buffer_append(&oauth->basic, SLICE("Basic "));
        append_base64(&oauth->basic, buffer_view(&pair));
        buffer_printf(&oauth->form_with_secret, "%s&client_id=%s&client_secret=%s", GRANT, id,
                      secret);
    }
    bool ok = !pair.failed && !oauth->basic.failed && !oauth->form_with_secret.failed;

    buffer_clear(&pair);
    free(id);
    free(secret);
    return ok;
}

/* Some servers send the number as a string. Without one, the token does not expire. */
static uint64_t end_of_use(const json_t *expires_in)
{
    double seconds = json_is_string(expires_in) ? strtod(json_string_value(expires_in), NULL)
                                                : json_number_value(expires_in);

    if (seconds == 0 || seconds > UINT32_MAX)
        return UINT64_MAX;
    uint64_t life_ms = seconds >= 1 ? (uint64_t)seconds * 1000 : 1000;

    return clock_now() + life_ms - size_min(MARGIN_MS, life_ms / 2);
}

static bool take_token(struct oauth *oauth, struct slice body)
{
    json_t *json = json_loadb(body.data, body.size, 0, NULL);
    struct slice token = slice_of(json_string_value(json_object_get(json, "access_token")));

    buffer_clear(&oauth->bearer);
    buffer_printf(&oauth->bearer, "Bearer %.*s", SLICE_ARGS(token));

    bool ok = token_is_valid(token) && !oauth->bearer.failed;

    oauth->good_until = ok ? end_of_use(json_object_get(json, "expires_in")) : 0;
    json_decref(json);
    return ok;
}

static void on_reply(void *owner, const struct http_reply *reply);

static bool start_fetch(struct oauth *oauth)
{
    struct head head = { .method = SLICE("POST"), .target = slice_of(oauth->path) };
    struct slice form =
        oauth->secret_is_in_form ? buffer_view(&oauth->form_with_secret) : SLICE(GRANT);

    head_add_known(&head, FIELD_CONTENT_TYPE, SLICE("application/x-www-form-urlencoded"));
    head_add_known(&head, FIELD_ACCEPT, SLICE("application/json"));
    head_add_known(&head, FIELD_USER_AGENT, SLICE("sandgate"));
    if (!oauth->secret_is_in_form)
        head_add_known(&head, FIELD_AUTHORIZATION, buffer_view(&oauth->basic));
    /* Fetches are far apart, and a connection kept that long may have died unseen. */
    http_client_reconnect(oauth->client);
    oauth->fetch =
        head.failed ? NULL : http_client_call(oauth->client, &head, form, on_reply, oauth);
    head_release(&head);
    return oauth->fetch != NULL;
}

static void note_failure(struct oauth *oauth, const struct http_reply *reply)
{
    oauth->failed_until = clock_now() + AFTER_FAILURE_MS;
    if (reply->head == NULL)
        log_warning_rarely("cannot call e2b-oauth-url: %s", reply->failure);
    else
        log_warning_rarely("e2b-oauth-url answered %u, with no usable token", reply->head->status);
}

static void on_reply(void *owner, const struct http_reply *reply)
{
    struct oauth *oauth = owner;
    unsigned status = reply->head == NULL ? 0 : reply->head->status;

    oauth->fetch = NULL;
    if (status / 100 == 4 && !oauth->is_second_try) {
        oauth->secret_is_in_form = !oauth->secret_is_in_form;
        oauth->is_second_try = true;
        if (start_fetch(oauth))
            return;
    }
    if (status / 100 != 2 || !take_token(oauth, reply->body))
        note_failure(oauth, reply);
    oauth->on_fetched(oauth->owner);
}

enum oauth_state oauth_get(struct oauth *oauth, struct slice *authorization)
{
    *authorization = buffer_view(&oauth->bearer);
    if (clock_now() < oauth->good_until)
        return OAUTH_READY;
    if (oauth->fetch != NULL)
        return OAUTH_FETCHING;
    oauth->is_second_try = false;
    return clock_now() >= oauth->failed_until && start_fetch(oauth) ? OAUTH_FETCHING : OAUTH_FAILED;
}

void oauth_discard(struct oauth *oauth)
{
    if (clock_now() < oauth->kept_until)
        return;
    oauth->good_until = 0;
    oauth->kept_until = clock_now() + AFTER_DISCARD_MS;
}

struct oauth *oauth_new(const struct oauth_options *options, void (*on_fetched)(void *owner),
                        void *owner)
{
    struct oauth *oauth = malloc(sizeof *oauth);

    if (oauth == NULL)
        return NULL;
    *oauth = (struct oauth){ .path = options->path, .on_fetched = on_fetched, .owner = owner };
    oauth->client = http_client_new(&(struct http_client_options){ .server = options->server,
                                                                   .max_connections = 1,
                                                                   .timeout_ms = TIMEOUT_MS,
                                                                   .max_reply_size = REPLY_MAX });
    if (oauth->client != NULL && write_credentials(oauth, options))
        return oauth;
    oauth_free(oauth);
    return NULL;
}

void oauth_free(struct oauth *oauth)
{
    if (oauth == NULL)
        return;
    http_call_cancel(oauth->fetch);
    http_client_free(oauth->client);
    buffer_clear(&oauth->basic);
    buffer_clear(&oauth->form_with_secret);
    buffer_clear(&oauth->bearer);
    free(oauth);
}
