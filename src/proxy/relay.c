/* Passes what each of an exchange's streams brings to the other, as it comes. Back-pressure is
 * nothing more than each source being told the other stream's room. */
#include "http/options.h"
#include "http/websocket.h"
#include "proxy/exchange.h"
#include "proxy/forward.h"
#include "proxy/remote.h"
#include "proxy/request_kind.h"

/* How long an upstream that has finished its reply may leave the rest of the request unread. */
enum {
    UNREAD_UPLOAD_MS = 2000,
    INTERIM_HEADS_MAX = 100
};

static bool is_only_uploading(const struct exchange *exchange)
{
    return exchange->reply_ended && !exchange->is_tunnel;
}

static void restart_timer(struct exchange *exchange)
{
    timer_start(&exchange->timer,
                is_only_uploading(exchange) && stream_room(exchange->upstream) == 0
                    ? UNREAD_UPLOAD_MS
                    : exchange->proxy->options->stream_idle_timeout_ms);
}

static void note_activity(struct exchange *exchange, enum direction direction, size_t size)
{
    if (exchange->sandbox != NULL)
        usage_note_data(exchange->sandbox->usage, direction, size);
}

static void on_silence(struct timer *timer)
{
    exchange_fail(CONTAINER_OF(timer, struct exchange, timer), FAILURE_UPSTREAM_SILENT, NULL);
}

static void finish_or_go_on(struct exchange *exchange)
{
    if (exchange->reply_ended && (exchange->request_ended || exchange->ends_upload))
        exchange_finish(exchange, ENDED_WHOLE, NULL);
    else
        restart_timer(exchange);
}

static void after_data(struct exchange *exchange, struct stream *sink, bool end)
{
    if (!end && sandbox_must_give_back(exchange->sandbox) && stream_room(sink) == 0)
        exchange_fail(exchange, FAILURE_OVERLOADED,
                      "this sandbox's stalled streams hold too much memory");
    else
        finish_or_go_on(exchange);
}

/* From the client. */

static bool upstream_takes_body(const struct exchange *exchange)
{
    return exchange->upstream != NULL && (!exchange->wants_tunnel || exchange->is_tunnel);
}

/* Once no copy of the body is needed, it can bypass our memory. */
static void drop_body_copy(struct exchange *exchange)
{
    buffer_clear(&exchange->dispatch->body);
    exchange->dispatch->body_is_dropped = true;
    exchange->client->gives_pipes = exchange->upstream->takes_pipes;
}

/* False if the exchange had to end. */
static bool keep_body(struct exchange *exchange, struct slice bytes)
{
    struct dispatch *dispatch = exchange->dispatch;

    if (dispatch == NULL || dispatch->body_is_dropped)
        return true;
    if (upstream_takes_body(exchange) && buffer_size(&dispatch->body) + bytes.size > REPLAY_MAX)
        drop_body_copy(exchange);
    else
        buffer_append(&dispatch->body, bytes);
    if (!dispatch->body.failed)
        return true;
    exchange_fail(exchange, FAILURE_OVERLOADED, "out of memory");
    return false;
}

static void on_request_data(void *owner, struct piece piece, bool end)
{
    struct exchange *exchange = owner;

    exchange->request_ended = end;
    journal_count_bytes(exchange->entry, FROM_CLIENT, piece_size(piece));
    if (exchange->dispatch != NULL)
        exchange->dispatch->bytes_received += piece_size(piece);
    if (keep_body(exchange, piece.bytes) && upstream_takes_body(exchange)) {
        note_activity(exchange, FROM_CLIENT, piece_size(piece));
        stream_send_data(exchange->upstream, piece, end);
        after_data(exchange, exchange->upstream, end);
    }
}

static void on_request_trailers(void *owner, const struct head *trailers)
{
    struct exchange *exchange = owner;
    struct dispatch *dispatch = exchange->dispatch;

    exchange->request_ended = true;
    if (dispatch != NULL && (dispatch->trailers = head_clone(trailers)) == NULL) {
        exchange_fail(exchange, FAILURE_OVERLOADED, "out of memory");
    } else if (upstream_takes_body(exchange)) {
        stream_send_trailers(exchange->upstream, trailers);
        finish_or_go_on(exchange);
    }
}

static void on_client_cut(void *owner, enum cut cut, const char *why)
{
    struct exchange *exchange = owner;

    if (cut == CUT_MALFORMED)
        exchange_fail(exchange, FAILURE_BAD_REQUEST, why);
    else if (cut == CUT_EXHAUSTED || exchange->proxy->is_stopping)
        exchange_finish(exchange, ENDED_BY_GATEWAY, why);
    else
        exchange_finish(exchange, ENDED_BY_CLIENT, why);
}

static void on_client_writable(void *owner)
{
    struct exchange *exchange = owner;

    if (exchange->upstream != NULL)
        stream_resume(exchange->upstream);
}

static size_t room_for_request(void *owner)
{
    struct exchange *exchange = owner;

    if (upstream_takes_body(exchange))
        return stream_room(exchange->upstream);
    if (exchange->dispatch == NULL)
        return 0;
    return size_minus(BUFFER_FLOOR, buffer_size(&exchange->dispatch->body));
}

const struct stream_events client_events = {
    .on_data = on_request_data,
    .on_trailers = on_request_trailers,
    .on_cut = on_client_cut,
    .on_writable = on_client_writable,
    .room = room_for_request,
};

static void send_kept_body(struct exchange *exchange)
{
    const struct dispatch *dispatch = exchange->dispatch;

    note_activity(exchange, FROM_CLIENT, buffer_size(&dispatch->body));
    stream_send_data(exchange->upstream, (struct piece){ buffer_view(&dispatch->body) },
                     exchange->request_ended && dispatch->trailers == NULL);
    if (dispatch->trailers != NULL)
        stream_send_trailers(exchange->upstream, dispatch->trailers);
    stream_resume(exchange->client);
}

/* From the upstream. */

static bool was_offered(struct slice offers, struct slice chosen)
{
    bool offered = chosen.size > 0;

    while (offered && chosen.size > 0)
        offered = token_list_has(offers, slice_trim(slice_split(&chosen, ',')));
    return offered;
}

/* Returns what is wrong, or NULL. */
static const char *check_reply(struct exchange *exchange, const struct head *reply)
{
    struct dispatch *dispatch = exchange->dispatch;
    const struct head *request = dispatch->request;
    /* Such a client takes any 2xx for an open tunnel, and cannot check the key itself. */
    bool is_extended_connect =
        exchange->wants_tunnel && request->upgrade.size > 0 && request->version == HTTP_2;

    if (reply->status == 101) {
        if (!head_is_connect(request) && !was_offered(request->upgrade, reply->upgrade))
            return "it switches to a protocol that was not offered";
        if (is_extended_connect && !websocket_is_accepted(request, reply))
            return "its Sec-WebSocket-Accept is wrong";
    } else if (reply->status < 200) {
        dispatch->interim_size += (uint32_t)head_size(reply);
        if (dispatch->interim_size > http_options.max_head_size ||
            ++dispatch->interim_count > INTERIM_HEADS_MAX)
            return "it has too many interim heads";
    } else if (is_extended_connect && reply->status < 300) {
        return "it does not open a WebSocket";
    }
    return NULL;
}

static void on_reply_head(void *owner, const struct head *reply, bool end)
{
    struct exchange *exchange = owner;
    const char *fault = check_reply(exchange, reply);

    if (fault != NULL) {
        exchange_fail(exchange, FAILURE_BAD_REPLY, fault);
        return;
    }
    if (exchange->dispatch->to_remote)
        stream_send_head(exchange->client, reply, end);
    else
        forward_send_reply(exchange->client,
                           &(struct routed_request){ exchange->dispatch->request,
                                                     &exchange->dispatch->target, NULL,
                                                     exchange->proxy->options },
                           reply, end);
    note_activity(exchange, TO_CLIENT, 0);
    if (reply->status < 200 && reply->status != 101) {
        restart_timer(exchange);
        return;
    }
    exchange->is_tunnel = reply->status == 101;
    if (exchange->is_tunnel)
        send_kept_body(exchange);
    exchange->reply_ended = end;
    exchange->ends_upload = reply->status >= 300 || exchange->wants_tunnel != exchange->is_tunnel;
    exchange->cut_by_status = reply->status == 200 && reply->content_length == LENGTH_UNKNOWN &&
                              exchange->dispatch->request->version == HTTP_2 &&
                              request_is_grpc(exchange->dispatch->request);
    exchange->client->gives_pipes = exchange->upstream->takes_pipes;
    exchange->upstream->gives_pipes = exchange->client->takes_pipes;
    dispatch_note_reply(exchange, reply);
    exchange_settle(exchange, reply->status, NULL);
    finish_or_go_on(exchange);
}

static void on_reply_data(void *owner, struct piece piece, bool end)
{
    struct exchange *exchange = owner;

    journal_count_bytes(exchange->entry, TO_CLIENT, piece_size(piece));
    note_activity(exchange, TO_CLIENT, piece_size(piece));
    stream_send_data(exchange->client, piece, end);
    exchange->reply_ended = end;
    after_data(exchange, exchange->client, end);
}

static void on_reply_trailers(void *owner, const struct head *trailers)
{
    struct exchange *exchange = owner;

    stream_send_trailers(exchange->client, trailers);
    exchange->reply_ended = true;
    finish_or_go_on(exchange);
}

static void on_upstream_cut(void *owner, enum cut cut, const char *why)
{
    struct exchange *exchange = owner;

    if (exchange->dispatch != NULL)
        dispatch_recover(exchange, cut, why);
    else if (is_only_uploading(exchange))
        exchange_finish(exchange, ENDED_WHOLE, NULL);
    else
        exchange_fail(exchange, FAILURE_UPSTREAM_BROKE, why);
}

static void on_upstream_writable(void *owner)
{
    struct exchange *exchange = owner;

    if (is_only_uploading(exchange))
        restart_timer(exchange);
    stream_resume(exchange->client);
}

static size_t room_for_reply(void *owner)
{
    return stream_room(((struct exchange *)owner)->client);
}

void relay_begin(struct exchange *exchange, struct stream *upstream, const struct route *route)
{
    static const struct stream_events events = { on_reply_head,        on_reply_data,
                                                 on_reply_trailers,    on_upstream_cut,
                                                 on_upstream_writable, room_for_reply };
    struct dispatch *dispatch = exchange->dispatch;
    const struct forwarding forwarding = { dispatch->request, dispatch->peer, &dispatch->target,
                                           route, exchange->proxy->options };
    /* HTTP/2 clients often end an empty body apart from its head; an HTTP/1 one meant its chunks.
     */
    bool is_bare =
        dispatch->came_bare || (dispatch->request->version == HTTP_2 && exchange->request_ended &&
                                buffer_size(&dispatch->body) == 0 && dispatch->trailers == NULL);

    if (dispatch->to_remote && (upstream = remote_translate(upstream, &forwarding)) == NULL) {
        exchange_fail(exchange, FAILURE_OVERLOADED, "out of memory");
        return;
    }
    exchange->upstream = upstream;
    stream_attach(upstream, &events, exchange);
    exchange->timer.fire = on_silence;
    if (exchange_is_plain_tcp(exchange)) {
        on_reply_head(exchange, &(struct head){ .status = 101, .content_length = LENGTH_UNKNOWN },
                      false);
        return;
    }
    if (dispatch->to_remote)
        stream_send_head(upstream, dispatch->request, is_bare);
    else
        forward_send_head(upstream, &forwarding, is_bare);
    note_activity(exchange, FROM_CLIENT, 0);
    if (!is_bare && !exchange->wants_tunnel) {
        send_kept_body(exchange);
        if (dispatch->is_retry || buffer_size(&dispatch->body) > REPLAY_MAX ||
            dispatch->request->content_length > REPLAY_MAX)
            drop_body_copy(exchange);
    }
    restart_timer(exchange);
}
