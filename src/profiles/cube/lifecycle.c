/* A state that is pushed to one replica goes to Redis, so all of them obey it, and a restart
 * forgets none. */
#include "profiles/cube/lifecycle.h"

#include <openssl/crypto.h>
#include <stdlib.h>

#include "admin/route_table.h"
#include "base/invariant.h"
#include "base/json_text.h"
#include "base/log.h"
#include "profiles/cube/records.h"
#include "proxy/digest.h"

enum {
    /* A state on the way to another must not outlast a manager that died meanwhile. */
    PASSING_MS = 60 * 1000,
    /* By then the route has long been deleted. */
    KILLED_MS = 60 * 60 * 1000,
};

struct state_key {
    size_t size;
    char text[sizeof CUBE_STATE_PREFIX + SANDBOX_ID_MAX];
};

struct resumed {
    struct letter letter;
    struct cube_lifecycle *lifecycle;
    struct state_key key;
};

static struct slice key_text(const struct state_key *key)
{
    return (struct slice){ key->text, key->size };
}

static struct slice key_id(const struct state_key *key)
{
    return slice_skip(key_text(key), strlen(CUBE_STATE_PREFIX));
}

static bool make_key(struct state_key *key, struct slice id)
{
    key->size = strlen(CUBE_STATE_PREFIX) + id.size;
    return sandbox_id_fold(id, slice_copy(key->text, SLICE(CUBE_STATE_PREFIX)));
}

static void on_pause_cleared(void *owner, const struct store_reply *reply)
{
    struct resumed *resumed = owner;

    if (reply->result == STORE_UNAVAILABLE)
        log_warning_rarely("cannot mark sandbox %.*s as running: %s",
                           SLICE_ARGS(key_id(&resumed->key)), reply->detail);
    else
        lookup_thread_forget(resumed->lifecycle->lookups, key_text(&resumed->key));
    free(resumed);
}

/* Whatever the manager has pushed since is newer than its answer to us. */
static void clear_pause(struct letter *letter)
{
    struct resumed *resumed = CONTAINER_OF(letter, struct resumed, letter);
    struct slice key = key_text(&resumed->key);
    struct store_condition is_paused = { STORE_IF_EQUAL, key, .value = SLICE("paused") };
    struct store_change change = { STORE_DELETE, key };

    if (!store_write(resumed->lifecycle->store, &(struct store_write){ &is_paused, 1, &change, 1 },
                     on_pause_cleared, resumed))
        free(resumed);
}

/* Without memory, the manager's own push of the new state has to do. */
void cube_lifecycle_note_resumed(struct cube_lifecycle *lifecycle, struct slice id)
{
    struct resumed *resumed = malloc(sizeof *resumed);

    if (resumed == NULL)
        return;
    *resumed = (struct resumed){ { .deliver = clear_pause }, lifecycle };
    INVARIANT(make_key(&resumed->key, id));
    mailbox_post(lifecycle->mailbox, &resumed->letter);
}

/* The key of the sandbox that the body names. NULL once the call has been answered. */
static const struct state_key *read_sandbox(struct call *call)
{
    struct state_key *key = call->state = call_alloc(call, sizeof *key);

    if (key == NULL)
        call_fail_memory(call);
    else if (!make_key(key, json_text_at(call->body, "sandbox_id")))
        call_fail(call, CALL_BAD_REQUEST, "sandbox_id is missing or not valid: " SANDBOX_ID_RULE);
    else
        return key;
    return NULL;
}

/* Drops the sandbox's cached route, and answers. count_name may be NULL. */
static void forget_and_reply(struct call *call, const char *count_name)
{
    const struct cube_lifecycle *lifecycle = call->context;
    json_int_t caches = (json_int_t)lookup_thread_forget(lifecycle->lookups, key_text(call->state));

    call_reply(call, 200,
               count_name == NULL ? json_pack("{s:b}", "ok", true)
                                  : json_pack("{s:b, s:I}", "ok", true, count_name, caches));
}

static void reply_to_write(struct call *call, const struct store_reply *reply,
                           const char *count_name)
{
    if (reply->result == STORE_OK)
        forget_and_reply(call, count_name);
    else
        call_fail(call, CALL_STORE_UNAVAILABLE, "the state cannot be stored: %s", reply->detail);
}

static void on_state_written(void *call, const struct store_reply *reply)
{
    reply_to_write(call, reply, NULL);
}

static void on_state_deleted(void *call, const struct store_reply *reply)
{
    reply_to_write(call, reply, "backend_cache_deleted");
}

static void write_state(struct call *call, struct store_change change, store_done_fn *done)
{
    const struct cube_lifecycle *lifecycle = call->context;

    change.key = key_text(call->state);
    if (!store_write(lifecycle->store,
                     &(struct store_write){ .changes = &change, .change_count = 1 }, done, call))
        call_fail_memory(call);
}

static void post_state(struct call *call)
{
    static const struct store_change states[] = {
        { STORE_DELETE, .value = SLICE_INIT("running") },
        { STORE_SET, .value = SLICE_INIT("pausing"), .ttl_ms = PASSING_MS },
        { STORE_SET, .value = SLICE_INIT("paused") },
        { STORE_SET, .value = SLICE_INIT("killing"), .ttl_ms = PASSING_MS },
        { STORE_SET, .value = SLICE_INIT("killed"), .ttl_ms = KILLED_MS },
    };

    if (read_sandbox(call) == NULL)
        return;
    for (size_t i = 0; i < COUNT_OF(states); i++) {
        if (slice_equals(json_text_at(call->body, "state"), states[i].value)) {
            write_state(call, states[i], on_state_written);
            return;
        }
    }
    call_fail(call, CALL_BAD_REQUEST, "state must be running, pausing, paused, killing or killed");
}

/* CubeProxy keeps the record, but nothing ever reads it. */
static void post_meta(struct call *call)
{
    if (read_sandbox(call) != NULL)
        call_reply(call, 200, json_pack("{s:b}", "ok", true));
}

static void delete_meta(struct call *call)
{
    struct cube_lifecycle *lifecycle = call->context;
    const struct state_key *key = read_sandbox(call);

    if (key == NULL)
        return;
    cube_activity_forget(&lifecycle->activity, key_id(key));
    write_state(call, (struct store_change){ STORE_DELETE }, on_state_deleted);
}

static void delete_cached_route(struct call *call)
{
    if (read_sandbox(call) != NULL)
        forget_and_reply(call, "deleted");
}

static void get_last_active(struct call *call)
{
    struct cube_lifecycle *lifecycle = call->context;
    struct slice given = call_query(call, "since");
    struct buffer reply = { 0 };
    uint64_t since = 0;

    if (given.size > 0 && !slice_to_number(given, INT64_MAX, &since)) {
        call_fail(call, CALL_BAD_REQUEST, "since must be a time in Unix milliseconds");
        return;
    }
    cube_activity_report(&lifecycle->activity, since, &reply);
    call_reply_json_text(call, 200, &reply);
    buffer_clear(&reply);
}

static void get_health(struct call *call)
{
    uint64_t pushed_at = ((const struct cube_lifecycle *)call->context)->registry.pushed_at;

    call_reply(call, 200,
               json_pack("{s:b, s:o*}", "ok", true, "heartbeat_last_pushed_ms",
                         pushed_at == 0 ? NULL : json_integer((json_int_t)pushed_at)));
}

static void refuse_unknown(struct call *call)
{
    call_fail(call, CALL_NO_SUCH_ENDPOINT, "no route for this method and path");
}

static bool is_same_secret(struct slice given, struct slice wanted)
{
    uint8_t digests[2][DIGEST_SIZE];

    digest_sha256(given, digests[0]);
    digest_sha256(wanted, digests[1]);
    return CRYPTO_memcmp(digests[0], digests[1], DIGEST_SIZE) == 0;
}

/* A manager that is turned away sees no activity, and pauses or kills sandboxes that are in use. */
static bool admits(struct call *call, const struct head *request, const struct http_peer *peer)
{
    const struct cube_lifecycle *lifecycle = call->context;
    const char *token = lifecycle->token;
    char ip[ADDRESS_TEXT_SIZE];

    if (token == NULL && !address_is_loopback(&peer->address) &&
        !address_same_ip(&peer->address, &lifecycle->host_ip))
        call_fail(call, CALL_OVERLOADED, "without cube-admin-token, only this node may call");
    else if (token != NULL &&
             !is_same_secret(head_value_named(request, SLICE("X-Cube-Admin-Token")),
                             slice_of(token)))
        call_fail(call, CALL_FORBIDDEN, "admin token mismatch");
    else
        return true;
    log_warning_rarely("refused a call to /admin/ from %.*s: %s",
                       SLICE_ARGS(address_format_ip(&peer->address, ip)),
                       token == NULL ? "other machines need cube-admin-token to be set"
                                     : "its token is not cube-admin-token");
    return false;
}

static json_t *word_error(json_t *message)
{
    return json_pack("{s:o}", "error", message);
}

struct annex cube_lifecycle_annex(struct cube_lifecycle *lifecycle)
{
    static const struct admin_endpoint endpoints[] = {
        { "POST", "/admin/meta/upsert", post_meta, ENDPOINT_NEEDS_BODY },
        { "POST", "/admin/meta/delete", delete_meta, ENDPOINT_NEEDS_BODY },
        { "POST", "/admin/backend_cache/delete", delete_cached_route, ENDPOINT_NEEDS_BODY },
        { "POST", "/admin/state", post_state, ENDPOINT_NEEDS_BODY },
        { "GET", "/admin/last_active", get_last_active, .parameters = "since" },
        { "GET", "/admin/healthz", get_health, ENDPOINT_PUBLIC },
        { "*", "*", refuse_unknown, ENDPOINT_PUBLIC },
        { 0 },
    };

    return (struct annex){ endpoints, lifecycle, admits, word_error };
}

bool cube_lifecycle_start(struct cube_lifecycle *lifecycle, const struct store_options *store,
                          struct lookup_thread *lookups, struct error *error)
{
    lifecycle->lookups = lookups;
    cube_activity_start(&lifecycle->activity);
    lifecycle->store = store_open(store, NULL, error);
    if (lifecycle->store == NULL)
        return false;
    cube_sweep_start(&lifecycle->sweep, lifecycle->store);
    lifecycle->mailbox = mailbox_open();
    return lifecycle->mailbox != NULL || error_set(error, "out of memory or descriptors");
}

void cube_lifecycle_stop(struct cube_lifecycle *lifecycle)
{
    mailbox_close(lifecycle->mailbox);
    cube_registry_stop(&lifecycle->registry);
    cube_sweep_stop(&lifecycle->sweep);
    store_close(lifecycle->store);
    cube_activity_stop(&lifecycle->activity);
}
