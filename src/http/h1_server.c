/* The server's role on an HTTP/1 connection: requests in, replies out, one at a time. */
#include "base/block.h"
#include "http/h1.h"
#include "http/options.h"
#include "http/server_conn.h"
#include "net/timer.h"

struct h1_server {
    struct h1 h1;
    struct server_conn member;
    struct timer timer; /* runs while there is no request */
    bool old_client : 1;
    bool has_served : 1;
};

static struct h1_server *server_of(struct h1 *h1)
{
    return CONTAINER_OF(h1, struct h1_server, h1);
}

static void end_connection(struct h1_server *self, enum conn_ending ending)
{
    server_conn_leave(&self->member);
    timer_stop(&self->timer);
    h1_close(&self->h1, ending);
}

static void begin_request(struct h1_server *self, const struct head *head)
{
    timer_stop(&self->timer);
    conn_set_idle(self->h1.conn, false);
    self->old_client = head->version == HTTP_1_0;
    self->h1.asked_for_head = slice_equals(head->method, SLICE("HEAD"));
    self->h1.asked_to_connect = head_is_connect(head);
    self->has_served = true;
}

static void refuse(struct h1_server *self, const struct head *head, unsigned status,
                   const char *why)
{
    struct http_server *server = self->member.server;

    begin_request(self, head);
    self->h1.input = INPUT_ENDED;
    self->h1.keep_alive = false;
    server->service->on_refusal(server->owner, &self->h1.stream, &self->member.peer, head, status,
                                why);
}

static void on_invalid_head(struct h1 *h1, struct h1_message *message)
{
    refuse(server_of(h1), &message->head, message->refusal, message->why);
}

static void on_head(struct h1 *h1, struct h1_message *message)
{
    struct h1_server *self = server_of(h1);
    struct http_server *server = self->member.server;
    struct head *head = &message->head;
    struct buffer rooted = { 0 };

    begin_request(self, head);
    if (!h1->asked_to_connect && (head->target.size == 0 || head->target.data[0] == '?')) {
        buffer_printf(&rooted, "/%.*s", SLICE_ARGS(head->target));
        head->target = buffer_view(&rooted);
        head->failed |= rooted.failed;
    }
    /* What follows a CONNECT is meant for the tunnel, and must never be read as a request. */
    h1->keep_alive = message->keep_alive && !h1->asked_to_connect;
    h1_expect_body(h1, message, INPUT_COMPLETE);
    server->service->on_request(server->owner, &h1->stream, &self->member.peer, head,
                                h1->input == INPUT_COMPLETE && !head_asks_for_tunnel(head));
    buffer_clear(&rooted);
}

static void on_partial_head(struct h1 *h1)
{
    struct h1_server *self = server_of(h1);

    /* The first head's time has been running since the connection was accepted. */
    if (self->has_served)
        timer_start(&self->timer, http_options.head_timeout_ms);
}

static void on_broken(struct h1 *h1, enum cut cut, const char *why)
{
    if (h1->stream.events != NULL)
        h1_cut(h1, cut, why);
    else
        end_connection(server_of(h1), conn_unsent(h1->conn) > 0 ? CONN_FINISH : CONN_DROP);
}

static void on_timeout(struct timer *timer)
{
    struct h1_server *self = CONTAINER_OF(timer, struct h1_server, timer);

    if (self->h1.head_seen > 0)
        refuse(self, &HEAD_EMPTY, 408, "the request's head did not arrive in time");
    else
        end_connection(self, CONN_FINISH);
}

static void send_final_head(struct h1_server *self, const struct head *head, bool end)
{
    struct h1 *h1 = &self->h1;
    bool bodiless = h1->asked_for_head || status_forbids_body(head->status);
    struct h1_framing framing = h1_choose_framing(head, end || bodiless, !self->old_client);

    if (end && !bodiless)
        framing.content_length = 0;
    h1_begin_body(h1, &framing);
    if (bodiless)
        h1->output = OUTPUT_NO_BODY;
    /* If the rest of the request might go unread, the client has to hear of it now. */
    if (h1->output == OUTPUT_UNTIL_END || h1->input != INPUT_COMPLETE ||
        self->member.server->draining)
        h1->keep_alive = false;
    if (!h1->keep_alive)
        framing.connection = SLICE("close");
    else if (self->old_client)
        framing.connection = SLICE("keep-alive");
    h1_write_head(conn_output(h1->conn), head, &framing);
    if (end)
        h1->output = OUTPUT_COMPLETE;
}

static void send_head(struct stream *stream, const struct head *head, bool end)
{
    struct h1 *h1 = CONTAINER_OF(stream, struct h1, stream);

    if (head->status >= 200) {
        send_final_head(server_of(h1), head, end);
    } else if (head->status == 101 && h1->asked_to_connect) {
        conn_write(h1->conn, SLICE("HTTP/1.1 200 OK\r\n\r\n"));
        h1_start_tunnel(h1);
    } else if (!server_of(h1)->old_client) {
        h1_write_head(conn_output(h1->conn), head, &(struct h1_framing){ LENGTH_UNKNOWN });
        if (head->status == 101)
            h1_start_tunnel(h1);
    }
}

static void await_request(struct h1_server *self)
{
    struct h1 *h1 = &self->h1;

    h1->input = INPUT_HEAD;
    h1->output = OUTPUT_HEAD;
    timer_start(&self->timer,
                self->member.server->draining ? DRAIN_NOTICE_MS : http_options.idle_timeout_ms);
    conn_set_idle(h1->conn, true);
    h1_resume(&h1->stream);
}

static void close_stream(struct stream *stream)
{
    struct h1 *h1 = CONTAINER_OF(stream, struct h1, stream);

    stream->events = NULL;
    stream->gives_pipes = false;
    if (h1->output == OUTPUT_UNTIL_END)
        end_connection(server_of(h1), CONN_RESET);
    else if (h1->output != OUTPUT_COMPLETE)
        end_connection(server_of(h1), CONN_TRUNCATE);
    else if (!h1->keep_alive)
        end_connection(server_of(h1), CONN_FINISH);
    else
        await_request(server_of(h1));
}

static void drain(struct server_conn *member)
{
    struct h1_server *self = CONTAINER_OF(member, struct h1_server, member);

    if (timer_is_running(&self->timer) && self->h1.head_seen == 0)
        timer_start(&self->timer, DRAIN_NOTICE_MS);
}

static void abort_connection(struct server_conn *member)
{
    on_broken(&CONTAINER_OF(member, struct h1_server, member)->h1, CUT_BROKEN,
              "the gateway is stopping");
}

static void free_server(struct h1 *h1)
{
    block_free(server_of(h1));
}

void h1_serve(struct http_server *server, struct conn *conn, const struct http_peer *peer,
              struct slice first, uint64_t time_left_ms)
{
    static const struct h1_role role = { { send_head, h1_send_data, h1_send_trailers, h1_room,
                                           h1_resume, close_stream },
                                         H1_REQUEST,
                                         on_head,
                                         on_partial_head,
                                         on_invalid_head,
                                         on_broken,
                                         free_server };
    static const struct server_conn_ops member_ops = { drain, abort_connection };
    struct h1_server *self = block_zeroed(sizeof *self);

    if (self == NULL) {
        conn_close(conn, CONN_DROP);
        return;
    }
    h1_init(&self->h1, &role, conn);
    server_conn_join(&self->member, &member_ops, server, peer);
    self->timer.fire = on_timeout;
    timer_start(&self->timer, time_left_ms);
    h1_feed(&self->h1, first);
}
