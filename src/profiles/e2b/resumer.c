#include "profiles/e2b/resumer.h"

#include <stdio.h>
#include <stdlib.h>

#include "admin/callers.h"
#include "base/log.h"
#include "base/table.h"
#include "net/loop.h"
#include "net/mailbox.h"
#include "net/timer.h"
#include "profiles/e2b/resume_rpc.h"
#include "proxy/wake.h"

enum {
    /* E2B's tokens have 64 characters. */
    TOKEN_MAX = 256,
    KEY_SIZE = SANDBOX_ID_MAX + sizeof " 65535" + 2 * (size_t)(TOKEN_MAX + 1),
    /* After a failure the same call waits this long. So no answer is ever taken from a cache, and
     * yet those who poll a dead sandbox cannot press the API. */
    REST_MS = 100,
    RESTING_MAX = 4096,
    /* More than one, for an API that is restarting or allows few streams on each. */
    CONNECTIONS_MAX = 4,
    REPLY_MAX = 16 * 1024,
    /* Beyond any wake-timeout, which is what ends a call. */
    CLIENT_TIMEOUT_MS = 2 * 60 * 60 * 1000,
};

struct verdict {
    enum failure failure;
    struct route *route; /* may be NULL */
    char detail[RESUME_MESSAGE_SIZE];
};

/* One miss. It travels to the resumer, waits in a call's list, and travels back with the verdict.
 */
struct question {
    struct letter letter;
    struct resumer *resumer;
    struct mailbox *home;
    /* Only for the home thread. The list is empty once the client has left. */
    struct link miss;
    struct wake_waiter place;
    uint64_t timeout_ms;
    struct verdict verdict;
    char key[]; /* the ID, the port and both tokens, with a space between each two */
};

struct resume_call {
    struct table_entry entry;
    struct resumer *resumer;
    struct link questions;
    enum {
        CALL_IS_QUEUED,
        CALL_IS_SENT,
        CALL_IS_RESTING
    } state;
    struct link queue_link;
    struct http_call *rpc;
    struct timer timer; /* the deadline, or the end of the rest */
    bool is_retry;
    char key[];
};

struct resumer {
    struct mailbox *mailbox;
    struct http_client *client;
    struct oauth *oauth;
    struct e2b_nodes nodes;
    struct table calls;
    struct link queue;
    struct task send;
    size_t max_calls, sent_count, resting_count;
};

static void on_verdict(struct letter *letter)
{
    struct question *question = CONTAINER_OF(letter, struct question, letter);
    const struct verdict *verdict = &question->verdict;
    struct link *miss = list_pop(&question->miss);

    wake_stop_waiting(&question->place, false);
    if (miss != NULL)
        miss_answer(CONTAINER_OF(miss, struct miss, link), verdict->failure,
                    verdict->detail[0] == '\0' ? NULL : verdict->detail, verdict->route);
    route_release(verdict->route);
    free(question);
}

static void answer(struct question *question, const struct verdict *verdict)
{
    question->verdict = *verdict;
    if (verdict->route != NULL)
        route_retain(verdict->route);
    question->letter.deliver = on_verdict;
    mailbox_post(question->home, &question->letter);
}

static void answer_all(struct resume_call *call, const struct verdict *verdict)
{
    for (struct link *link; (link = list_pop(&call->questions)) != NULL;)
        answer(CONTAINER_OF(link, struct question, letter.link), verdict);
}

static void leave_state(struct resume_call *call)
{
    struct resumer *resumer = call->resumer;

    link_remove(&call->queue_link);
    http_call_cancel(call->rpc);
    call->rpc = NULL;
    resumer->sent_count -= call->state == CALL_IS_SENT;
    resumer->resting_count -= call->state == CALL_IS_RESTING;
    task_schedule(&resumer->send);
}

static void call_free(struct resume_call *call)
{
    leave_state(call);
    timer_stop(&call->timer);
    table_remove(&call->resumer->calls, &call->entry);
    free(call);
}

static void enqueue(struct resume_call *call)
{
    leave_state(call);
    call->state = CALL_IS_QUEUED;
    list_append(&call->resumer->queue, &call->queue_link);
}

static void begin(struct resume_call *call)
{
    struct link *first = list_first(&call->questions);

    call->is_retry = false;
    timer_start(&call->timer, CONTAINER_OF(first, struct question, letter.link)->timeout_ms);
    enqueue(call);
}

static void conclude(struct resume_call *call, const struct verdict *verdict)
{
    /* Any request for a sandbox that is gone comes to this, so it is no failure to watch. */
    if (verdict->failure != FAILURE_NOT_FOUND)
        wake_count_call(verdict->failure == FAILURE_NONE);
    answer_all(call, verdict);
    if (verdict->route != NULL || call->resumer->resting_count == RESTING_MAX) {
        call_free(call);
        return;
    }
    leave_state(call);
    call->state = CALL_IS_RESTING;
    call->resumer->resting_count++;
    timer_start(&call->timer, REST_MS);
}

static void on_timer(struct timer *timer)
{
    struct resume_call *call = CONTAINER_OF(timer, struct resume_call, timer);

    if (call->state == CALL_IS_SENT)
        http_client_reconnect(call->resumer->client);
    if (call->state != CALL_IS_RESTING)
        conclude(call, &(struct verdict){ FAILURE_RESUME_FAILED, NULL, "no answer in time" });
    else if (list_is_empty(&call->questions))
        call_free(call);
    else
        begin(call);
}

static enum failure failure_of(const struct resume_response *response)
{
    switch (response->code) {
    case GRPC_OK:
        return FAILURE_NONE;
    case GRPC_NOT_FOUND:
    case GRPC_INVALID_ARGUMENT:
        return FAILURE_NOT_FOUND;
    case GRPC_FAILED_PRECONDITION:
        /* The other case is a snapshot that only its owner may resume. */
        return strcmp(response->message, "sandbox is still transitioning") == 0
                   ? FAILURE_TRANSITIONING
                   : FAILURE_NOT_FOUND;
    case GRPC_PERMISSION_DENIED:
        return FAILURE_RESUME_REFUSED;
    case GRPC_RESOURCE_EXHAUSTED:
        return FAILURE_RESUME_LIMITED;
    case GRPC_UNAVAILABLE:
        return FAILURE_API_UNREACHABLE;
    default:
        return FAILURE_RESUME_FAILED;
    }
}

/* Of the API's words only those about a limit are meant for clients. */
static void judge(const struct resume_call *call, const struct resume_response *response,
                  struct verdict *verdict)
{
    struct slice key = slice_of(call->key), id = slice_split(&key, ' ');
    struct error error;

    *verdict = (struct verdict){ .failure = failure_of(response) };
    if (verdict->failure == FAILURE_RESUME_LIMITED) {
        memcpy(verdict->detail, response->message, sizeof verdict->detail);
    } else if (failure_info(verdict->failure)->status == 503) {
        log_warning_rarely("cannot resume sandbox %.*s: gRPC status %d: %s", SLICE_ARGS(id),
                           (int)response->code, response->message);
    } else if (verdict->failure == FAILURE_NONE &&
               e2b_route_to(&call->resumer->nodes, response->address, SLICE(""), SLICE(""),
                            &verdict->route, &error) == RECORD_UNREADABLE) {
        log_warning_rarely("cannot use the address of resumed sandbox %.*s: %s", SLICE_ARGS(id),
                           error.text);
        verdict->failure = FAILURE_RECORD_UNREADABLE;
    }
}

static void on_reply(void *owner, const struct http_reply *reply)
{
    struct resume_call *call = owner;
    struct oauth *oauth = call->resumer->oauth;
    struct resume_response response;
    struct verdict verdict;

    resume_rpc_read(reply, &response);

    bool was_cut = reply->head == NULL && reply->dial == NULL,
         token_is_stale = oauth != NULL && response.code == GRPC_UNAUTHENTICATED;

    if (token_is_stale)
        oauth_discard(oauth);
    /* Asking twice is harmless: for a running sandbox the API only gives its address. */
    if ((was_cut || token_is_stale) && !call->is_retry) {
        call->is_retry = true;
        enqueue(call);
        return;
    }
    judge(call, &response, &verdict);
    conclude(call, &verdict);
    route_release(verdict.route);
}

static void send_call(struct resume_call *call, struct slice authorization)
{
    struct resume_request request = { .authorization = authorization };
    struct slice key = slice_of(call->key);

    request.id = slice_split(&key, ' ');
    request.port = slice_split(&key, ' ');
    request.traffic_token = slice_split(&key, ' ');
    request.envd_token = key;
    link_remove(&call->queue_link);
    call->state = CALL_IS_SENT;
    call->resumer->sent_count++;
    call->rpc = resume_rpc_send(call->resumer->client, &request, on_reply, call);
    if (call->rpc == NULL)
        conclude(call, &(struct verdict){ FAILURE_OVERLOADED, NULL, "out of memory" });
}

static void send_queued(struct task *task)
{
    struct resumer *resumer = CONTAINER_OF(task, struct resumer, send);

    while (!list_is_empty(&resumer->queue) && resumer->sent_count < resumer->max_calls) {
        struct resume_call *call =
            CONTAINER_OF(list_first(&resumer->queue), struct resume_call, queue_link);
        struct slice authorization = { 0 };

        switch (resumer->oauth == NULL ? OAUTH_READY : oauth_get(resumer->oauth, &authorization)) {
        case OAUTH_READY:
            send_call(call, authorization);
            break;
        case OAUTH_FAILED:
            conclude(call, &(struct verdict){ FAILURE_API_UNREACHABLE, NULL,
                                              "the gateway has no token for it" });
            break;
        case OAUTH_FETCHING:
            return;
        }
    }
}

static void on_token_fetched(void *resumer)
{
    task_schedule(&((struct resumer *)resumer)->send);
}

static struct slice key_of(const struct table_entry *entry)
{
    return slice_of(CONTAINER_OF(entry, struct resume_call, entry)->key);
}

static struct resume_call *call_new(struct resumer *resumer, struct slice key)
{
    struct resume_call *call = calloc(1, sizeof *call + key.size + 1);

    if (call == NULL)
        return NULL;
    call->resumer = resumer;
    call->timer.fire = on_timer;
    slice_copy(call->key, key);
    if (table_add(&resumer->calls, &call->entry))
        return call;
    free(call);
    return NULL;
}

static void on_question(struct letter *letter)
{
    struct question *question = CONTAINER_OF(letter, struct question, letter);
    struct table_entry *same = table_find(&question->resumer->calls, slice_of(question->key));
    struct resume_call *call = same != NULL ? CONTAINER_OF(same, struct resume_call, entry)
                                            : call_new(question->resumer, slice_of(question->key));

    if (call == NULL) {
        answer(question, &(struct verdict){ FAILURE_OVERLOADED, NULL, "out of memory" });
        return;
    }
    list_append(&call->questions, &letter->link);
    if (same == NULL)
        begin(call);
}

/* What cannot be one of E2B's tokens gets the same answer as none, and might upset the API's
 * connection, which all calls share. */
static struct slice token_in(const struct head *request, enum field_id field)
{
    struct slice token = head_value(request, field);

    return token.size <= TOKEN_MAX && token_is_valid(token) ? token : SLICE("");
}

static struct question *question_new(const struct head *request, const struct target *target)
{
    struct slice traffic_token = token_in(request, FIELD_TRAFFIC_TOKEN),
                 envd_token = token_in(request, FIELD_ACCESS_TOKEN);
    char key[KEY_SIZE];
    int size = snprintf(key, sizeof key, "%.*s %u %.*s %.*s", SLICE_ARGS(target_id(target)),
                        target->port, SLICE_ARGS(traffic_token), SLICE_ARGS(envd_token));
    struct mailbox *home = mailbox_of_thread();
    struct question *question =
        home == NULL ? NULL : calloc(1, sizeof *question + (size_t)size + 1);

    if (question == NULL)
        return NULL;
    question->letter.deliver = on_question;
    question->home = home;
    memcpy(question->key, key, (size_t)size);
    return question;
}

void resumer_ask(struct resumer *resumer, struct miss *miss, const struct head *request,
                 const struct target *target, const struct proxy_options *options)
{
    struct question *question = question_new(request, target);
    const char *detail = NULL;

    if (question == NULL) {
        miss_answer(miss, FAILURE_OVERLOADED, "out of memory or descriptors", NULL);
        return;
    }
    enum failure failure = wake_take_place(&question->place, target, options, &detail);

    if (failure != FAILURE_NONE) {
        wake_stop_waiting(&question->place, false);
        free(question);
        miss_answer(miss, failure, detail, NULL);
        return;
    }
    question->resumer = resumer;
    question->timeout_ms = options->wake_timeout_ms;
    list_append(&question->miss, &miss->link);
    mailbox_post(resumer->mailbox, &question->letter);
}

struct resumer *resumer_new(const struct resumer_options *options)
{
    struct resumer *resumer = malloc(sizeof *resumer);

    if (resumer == NULL)
        return NULL;
    *resumer = (struct resumer){ .mailbox = mailbox_open(),
                                 .nodes = options->nodes,
                                 .calls.key_of = key_of,
                                 .send.run = send_queued,
                                 .max_calls = options->max_calls };
    resumer->client = http_client_new(&(struct http_client_options){
        .server = options->api,
        .http2 = true,
        .max_connections = CONNECTIONS_MAX,
        .timeout_ms = CLIENT_TIMEOUT_MS,
        .max_reply_size = REPLY_MAX,
    });
    if (options->oauth != NULL)
        resumer->oauth = oauth_new(options->oauth, on_token_fetched, resumer);
    if (resumer->mailbox != NULL && resumer->client != NULL &&
        (options->oauth == NULL || resumer->oauth != NULL))
        return resumer;
    resumer_free(resumer);
    return NULL;
}

void resumer_free(struct resumer *resumer)
{
    if (resumer == NULL)
        return;
    mailbox_close(resumer->mailbox);
    for (struct table_entry *entry = table_next(&resumer->calls, NULL); entry != NULL;) {
        struct resume_call *call = CONTAINER_OF(entry, struct resume_call, entry);

        entry = table_next(&resumer->calls, entry);
        answer_all(call, &(struct verdict){ .failure = FAILURE_RESUME_FAILED });
        call_free(call);
    }
    table_clear(&resumer->calls);
    task_cancel(&resumer->send);
    oauth_free(resumer->oauth);
    http_client_free(resumer->client);
    free(resumer);
}
