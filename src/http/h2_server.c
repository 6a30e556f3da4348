/* The server's role on an HTTP/2 connection. */
#include "base/block.h"
#include "http/h2.h"
#include "http/options.h"
#include "http/server_conn.h"
#include "http/syntax.h"
#include "http/websocket.h"

enum {
    /* An upload that brings less than BUFFER_FLOOR in this time has stopped, for our purposes. */
    UPLOAD_CHECK_MS = 250,
    /* How much of an upload that has been answered we are willing to wait for. */
    UPLOAD_CHECKS_MAX = 120,
    UPLOAD_SIZE_MAX = 64 * 1024 * 1024,
    /* How long a cut reply may take to deliver what came before the cut. */
    CUT_DELAY_MS = 200,
    NOISE_PER_REFUSAL = 20,
};

struct h2_server {
    struct h2_session session;
    struct server_conn member;
    struct timer timer; /* for the preface, a slow head, or idleness */
    struct timer drain_timer;
    size_t stream_count;
    size_t head_bytes; /* of the requests that wait for a reply */
    enum {
        AWAITING_PREFACE,
        AWAITING_HEAD,
        AWAITING_REQUEST,
        BUSY
    } timing;
};

/* For the few requests that are answered before their upload has ended. */
struct upload_watch {
    struct request *request;
    struct head *held_reply;
    struct timer timer;
    uint64_t received_at_check;
    uint8_t checks;
};

struct request {
    struct h2_stream h2;
    struct upload_watch *watch;
    uint32_t head_size;
    bool may_hold_reply : 1;
    bool replied : 1;
};

static struct h2_server *server_of(struct h2_session *session)
{
    return CONTAINER_OF(session, struct h2_server, session);
}

static struct request *request_of(struct h2_stream *stream)
{
    return CONTAINER_OF(stream, struct request, h2);
}

static void forget_head(struct request *request)
{
    server_of(request->h2.session)->head_bytes -= request->head_size;
    request->head_size = 0;
}

static void submit_reply(struct request *request, const struct head *head)
{
    struct h2_stream *stream = &request->h2;
    bool over =
        stream->output_ended && buffer_size(&stream->queue) == 0 && stream->trailers == NULL;

    h2_submit_fields(stream, head, !over && !stream->drops_body);
}

static void release_reply(struct request *request)
{
    struct upload_watch *watch = request->watch;

    if (watch == NULL || watch->held_reply == NULL)
        return;
    submit_reply(request, watch->held_reply);
    head_free_clone(watch->held_reply);
    watch->held_reply = NULL;
}

static void check_again(struct upload_watch *watch)
{
    watch->received_at_check = watch->request->h2.received;
    timer_start(&watch->timer, UPLOAD_CHECK_MS);
}

/* An answered upload is read to its end while it keeps coming: some clients lose the reply when
 * the stream is reset under them. */
static void on_upload_check(struct timer *timer)
{
    struct upload_watch *watch = CONTAINER_OF(timer, struct upload_watch, timer);
    struct h2_stream *stream = &watch->request->h2;
    bool flowing = stream->received - watch->received_at_check >= BUFFER_FLOOR ||
                   (stream->withheld > 0 && stream->output_ended);
    bool patient = watch->checks < UPLOAD_CHECKS_MAX &&
                   (watch->held_reply == NULL || stream->received < UPLOAD_SIZE_MAX);

    if (flowing && patient) {
        watch->checks++;
    } else if (watch->held_reply != NULL) {
        release_reply(watch->request);
    } else if (stream->owned) {
        return;
    } else if (nghttp2_session_get_stream_local_close(stream->session->engine, stream->id) != 0) {
        h2_stream_reset(stream, NGHTTP2_NO_ERROR);
        return;
    }
    check_again(watch);
}

/* False when memory has run out. The stream's own timer ends it then. */
static bool watch_upload(struct request *request)
{
    if (request->watch == NULL && (request->watch = block_alloc(sizeof *request->watch)) != NULL)
        *request->watch = (struct upload_watch){ request, .timer.fire = on_upload_check };
    if (request->watch != NULL)
        check_again(request->watch);
    return request->watch != NULL;
}

/* Node's client refuses a reply's head while it has over 10 MB of an upload still to send. So a
 * reply that evidently ends the upload waits until the upload has been read. */
static bool should_hold(const struct request *request, const struct head *head, bool end)
{
    bool is_brief = end || (head->content_length >= 0 && head->content_length <= BUFFER_FLOOR);

    return request->may_hold_reply && !request->h2.input_ended &&
           (head->status >= 300 || (is_brief && request->h2.received >= BUFFER_FLOOR));
}

static void send_head(struct stream *base, const struct head *head, bool end)
{
    struct h2_stream *stream = CONTAINER_OF(base, struct h2_stream, stream);
    struct request *request = request_of(stream);

    if (!stream->in_engine)
        return;
    if (head->status < 200 && head->status != 101) {
        h2_submit_fields(stream, head, false);
        return;
    }
    forget_head(request);
    request->replied = true;
    stream->output_ended = end;
    stream->drops_body =
        head->status != 101 && (stream->asked_for_head || status_forbids_body(head->status));
    if (!should_hold(request, head, end) || !watch_upload(request) ||
        (request->watch->held_reply = head_clone(head)) == NULL)
        submit_reply(request, head);
}

static void set_priority(struct h2_stream *stream, nghttp2_extpri priority)
{
    stream->has_priority = true;
    nghttp2_session_change_extpri_stream_priority(stream->session->engine, stream->id, &priority,
                                                  true);
}

/* RFC 9218. What is unknown or out of range is ignored. */
static void read_priority(nghttp2_extpri *priority, struct slice members)
{
    uint64_t urgency;

    while (members.size > 0) {
        struct slice member = slice_trim(slice_split(&members, ','));
        struct slice item = slice_split(&member, ';');

        if (slice_equals(item, SLICE("i")) || slice_equals(item, SLICE("i=?1")))
            priority->inc = true;
        else if (slice_equals(item, SLICE("i=?0")))
            priority->inc = false;
        else if (slice_starts_with(item, SLICE("u=")) &&
                 slice_to_number(slice_skip(item, 2), NGHTTP2_EXTPRI_URGENCY_LOW, &urgency))
            priority->urgency = (uint32_t)urgency;
    }
}

static void follow_priority(struct h2_stream *stream, const struct head *head)
{
    nghttp2_extpri priority = { NGHTTP2_EXTPRI_DEFAULT_URGENCY };

    for (uint32_t i = 0; i < head->count; i++) {
        if (head->fields[i].id == FIELD_PRIORITY)
            read_priority(&priority, head->fields[i].value);
    }
    set_priority(stream, priority);
}

/* nghttp2 sends replies one after the other, so a download would hold up a terminal beside it. */
static void send_data(struct stream *base, struct piece piece, bool end)
{
    struct h2_stream *stream = CONTAINER_OF(base, struct h2_stream, stream);

    if (!stream->has_priority && stream->in_engine &&
        buffer_size(&stream->queue) + piece.bytes.size > BUFFER_FLOOR)
        set_priority(stream, (nghttp2_extpri){ NGHTTP2_EXTPRI_DEFAULT_URGENCY, .inc = true });
    h2_send_data(base, piece, end);
}

static void close_stream(struct stream *base)
{
    struct h2_stream *stream = CONTAINER_OF(base, struct h2_stream, stream);
    struct request *request = request_of(stream);

    if (!stream->in_engine) {
        /* Nothing is left to tell the client. */
    } else if (!request->replied) {
        h2_stream_reset(stream, NGHTTP2_INTERNAL_ERROR);
    } else if (!stream->output_ended) {
        release_reply(request);
        stream->cut_after_queue = true;
        timer_start(&stream->timer, CUT_DELAY_MS);
        h2_stream_wake_sender(stream);
    } else if (!stream->input_ended) {
        watch_upload(request);
    }
    h2_stream_disown(stream);
}

static struct h2_stream *accept_stream(struct h2_session *session, int32_t id)
{
    static const struct stream_ops ops = { send_head, send_data, h2_send_trailers,
                                           h2_room,   h2_resume, close_stream };
    struct request *request = block_zeroed(sizeof *request);

    if (request == NULL)
        return NULL;
    h2_stream_init(&request->h2, session, &ops);
    server_of(session)->stream_count++;
    return &request->h2;
}

static void free_stream(struct h2_stream *stream)
{
    struct request *request = request_of(stream);

    forget_head(request);
    server_of(stream->session)->stream_count--;
    if (request->watch != NULL) {
        head_free_clone(request->watch->held_reply);
        timer_stop(&request->watch->timer);
        block_free(request->watch);
    }
    block_free(request);
}

/* Returns the status to refuse with, or 0. */
static unsigned check_request(struct h2_server *self, const char **why)
{
    struct h2_fields *fields = &self->session.fields;
    struct head *head = &fields->head;
    struct slice host = head_value(head, FIELD_HOST);

    if (head->authority.size == 0)
        head->authority = host;
    if (fields->oversized) {
        *why = fields->path_oversized ? "the path is too long" : H2_HEAD_TOO_LARGE;
        return fields->path_oversized ? 414 : 431;
    }
    if (head->failed || self->head_bytes > h2_head_budget(&self->session)) {
        *why = "too much memory is taken by requests that wait for a reply";
        return 503;
    }
    if (!is_authority(head->authority) ||
        (host.size > 0 && !slice_equals_nocase(host, head->authority))) {
        *why = "the authority is not valid, or differs from Host";
        return 400;
    }
    *why = "only WebSocket can be opened by extended CONNECT";
    return head->upgrade.size == 0 || slice_equals_nocase(head->upgrade, SLICE("websocket")) ? 0
                                                                                             : 501;
}

static void on_head(struct h2_stream *stream, bool end)
{
    struct h2_server *self = server_of(stream->session);
    struct http_server *server = self->member.server;
    struct request *request = request_of(stream);
    struct h2_fields *fields = &self->session.fields;
    struct head *head = &fields->head;
    const char *why = NULL;
    unsigned refusal = check_request(self, &why);
    char key[WEBSOCKET_KEY_SPACE];

    self->timing = BUSY;
    stream->has_final_head = true;
    h2_stream_own(stream);
    stream->asked_for_head = slice_equals(head->method, SLICE("HEAD"));
    if (refusal != 0) {
        h2_session_add_noise(&self->session, NOISE_PER_REFUSAL);
        server->service->on_refusal(server->owner, &stream->stream, &self->member.peer, head,
                                    refusal, why);
        return;
    }
    request->may_hold_reply = !head_is_connect(head) && !head_has(head, FIELD_EXPECT) &&
                              head->content_length < UPLOAD_SIZE_MAX;
    if (head_has(head, FIELD_PRIORITY))
        follow_priority(stream, head);
    request->head_size = (uint32_t)fields->size;
    self->head_bytes += fields->size;
    head_remove(head, HOP_BY_HOP_FIELDS);
    if (head_is_connect(head))
        head->content_length = LENGTH_UNKNOWN;
    if (head->upgrade.size > 0) {
        head->method = SLICE("GET");
        head->upgrade = SLICE("websocket");
        websocket_add_key(head, key);
    }
    server->service->on_request(server->owner, &stream->stream, &self->member.peer, head, end);
}

static void send_last_goaway(struct timer *timer)
{
    struct h2_session *session = &CONTAINER_OF(timer, struct h2_server, drain_timer)->session;

    timer_stop(timer);
    nghttp2_submit_goaway(session->engine, NGHTTP2_FLAG_NONE,
                          nghttp2_session_get_last_proc_stream_id(session->engine),
                          NGHTTP2_NO_ERROR, NULL, 0);
    task_schedule(&session->work);
}

/* The first GOAWAY turns nothing away. Once a PING sent after it is answered, every request that
 * the client sent before it knew has arrived, and the second can name the last one. */
static void drain(struct server_conn *member)
{
    struct h2_server *self = CONTAINER_OF(member, struct h2_server, member);

    nghttp2_submit_shutdown_notice(self->session.engine);
    timer_start(&self->drain_timer, DRAIN_NOTICE_MS);
    task_schedule(&self->session.work);
}

static void on_goaway_sent(struct h2_session *session)
{
    if (timer_is_running(&server_of(session)->drain_timer))
        nghttp2_submit_ping(session->engine, NGHTTP2_FLAG_NONE, NULL);
}

static void on_frame(struct h2_session *session, struct h2_stream *stream,
                     const nghttp2_frame *frame)
{
    struct h2_server *self = server_of(session);

    if (stream != NULL && stream->input_ended && request_of(stream)->watch != NULL) {
        timer_stop(&request_of(stream)->watch->timer);
        release_reply(request_of(stream));
    } else if (frame->hd.type == NGHTTP2_SETTINGS && self->timing == AWAITING_PREFACE) {
        self->timing = BUSY;
    } else if (frame->hd.type == NGHTTP2_PING && (frame->hd.flags & NGHTTP2_FLAG_ACK) != 0 &&
               timer_is_running(&self->drain_timer)) {
        send_last_goaway(&self->drain_timer);
    }
}

static void on_turn(struct h2_session *session)
{
    struct h2_server *self = server_of(session);

    if (self->timing == AWAITING_PREFACE)
        return;
    if (session->fields.open) {
        if (self->timing != AWAITING_HEAD)
            timer_start(&self->timer, http_options.head_timeout_ms);
        self->timing = AWAITING_HEAD;
    } else if (self->stream_count > 0) {
        timer_stop(&self->timer);
        self->timing = BUSY;
    } else {
        if (self->timing != AWAITING_REQUEST)
            timer_start(&self->timer, http_options.idle_timeout_ms);
        self->timing = AWAITING_REQUEST;
    }
    /* A client that does not take its last replies may be the first to go. */
    conn_set_idle(session->conn, session->owned_count == 0);
}

static void on_timeout(struct timer *timer)
{
    struct h2_server *self = CONTAINER_OF(timer, struct h2_server, timer);

    /* A request may have come in this very turn. */
    if (self->timing != BUSY)
        h2_session_abandon(&self->session, NGHTTP2_NO_ERROR, "a head did not arrive in time");
}

static void on_end(struct h2_session *session, enum cut cut, const char *why)
{
    struct h2_server *self = server_of(session);

    server_conn_leave(&self->member);
    timer_stop(&self->timer);
    timer_stop(&self->drain_timer);
}

static void abort_connection(struct server_conn *member)
{
    h2_session_abandon(&CONTAINER_OF(member, struct h2_server, member)->session, NGHTTP2_NO_ERROR,
                       "the gateway is stopping");
}

static void free_server(struct h2_session *session)
{
    block_free(server_of(session));
}

void h2_serve(struct http_server *server, struct conn *conn, const struct http_peer *peer,
              struct slice first, uint64_t time_left_ms)
{
    static const struct h2_role role = { accept_stream, on_head, on_frame, on_goaway_sent,
                                         free_stream,   on_turn, on_end,   free_server };
    static const struct server_conn_ops member_ops = { drain, abort_connection };
    struct h2_server *self = block_zeroed(sizeof *self);

    if (self == NULL) {
        conn_close(conn, CONN_DROP);
        return;
    }
    if (!h2_session_start(&self->session, &role, conn))
        return;
    server_conn_join(&self->member, &member_ops, server, peer);
    self->timer.fire = on_timeout;
    self->drain_timer.fire = send_last_goaway;
    timer_start(&self->timer, time_left_ms);
    if (server->draining)
        drain(&self->member);
    h2_session_feed(&self->session, first);
}
