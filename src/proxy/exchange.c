#include "proxy/exchange.h"

#include "base/block.h"

void exchange_finish(struct exchange *exchange)
{
    dispatch_end(exchange);
    timer_stop(&exchange->timer);
    if (exchange->upstream != NULL)
        stream_close(exchange->upstream);
    stream_close(exchange->client);
    if (exchange->sandbox != NULL)
        sandbox_leave(exchange->sandbox, &exchange->sandbox_link);
    exchange->proxy->exchange_count--;
    block_free(exchange);
}

void exchange_fail(struct exchange *exchange, enum failure failure, const char *detail)
{
    const struct dispatch *dispatch = exchange->dispatch;

    if (dispatch != NULL) {
        const struct target *target = &dispatch->target;

        failure_send(exchange->client, dispatch->request,
                     &(struct failure_report){ failure, detail, target_id(target), target->port });
    } else if (exchange->cut_by_status && !exchange->reply_ended) {
        failure_end_grpc(exchange->client);
    }
    exchange_finish(exchange);
}

static void on_refusal(void *owner, struct stream *client, const struct http_peer *peer,
                       const struct head *request, unsigned status, const char *why)
{
    failure_send(client, request, &(struct failure_report){ failure_of_refusal(status), why });
    stream_close(client);
}

static void on_request(void *owner, struct stream *client, const struct http_peer *peer,
                       const struct head *request, bool end)
{
    struct exchange *exchange = block_alloc(sizeof *exchange);

    if (exchange != NULL) {
        *exchange = (struct exchange){ .proxy = owner,
                                       .client = client,
                                       .request_ended = end,
                                       .wants_tunnel = request->upgrade.size > 0 };
    }
    if (exchange == NULL || !dispatch_begin(exchange, request, peer)) {
        block_free(exchange);
        on_refusal(owner, client, peer, request, 503, "out of memory");
        return;
    }
    exchange->proxy->exchange_count++;
    stream_attach(client, &client_events, exchange);
}

const struct http_service proxy_service = { on_request, on_refusal };
