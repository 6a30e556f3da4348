#include "proxy/exchange.h"

#include "base/block.h"
#include "base/clock.h"
#include "base/metric.h"

METRIC(open_streams, "sandgate_open_streams", METRIC_GAUGE, "Requests and tunnels under way.");

static void count_exchange(struct proxy *proxy, int change)
{
    proxy->exchange_count += (size_t)change;
    metric_set(&open_streams, 0, (int64_t)proxy->exchange_count);
}

static const struct route *route_of(const struct exchange *exchange)
{
    if (exchange->dispatch->route != NULL || exchange->sandbox == NULL)
        return exchange->dispatch->route;
    return route_pinned(&exchange->sandbox->pin);
}

void exchange_settle(struct exchange *exchange, unsigned status,
                     const struct failure_report *failure)
{
    const struct dispatch *dispatch = exchange->dispatch;
    const struct outcome outcome = { dispatch->request,
                                     dispatch->peer,
                                     &dispatch->target,
                                     route_of(exchange),
                                     dispatch->started_us,
                                     dispatch->bytes_received,
                                     status,
                                     failure };

    exchange->entry = journal_open(&exchange->proxy->journal, &outcome);
    dispatch_end(exchange);
}

void exchange_finish(struct exchange *exchange, enum ending ending, const char *why)
{
    if (exchange->dispatch != NULL)
        exchange_settle(exchange, 0, NULL);
    journal_close(&exchange->proxy->journal, exchange->entry, ending, why);
    timer_stop(&exchange->timer);
    if (exchange->upstream != NULL)
        stream_close(exchange->upstream);
    stream_close(exchange->client);
    if (exchange->sandbox != NULL)
        sandbox_leave(exchange->sandbox, &exchange->sandbox_link);
    count_exchange(exchange->proxy, -1);
    block_free(exchange);
}

static enum ending ending_of(enum failure failure)
{
    if (failure == FAILURE_BAD_REQUEST)
        return ENDED_BY_CLIENT;
    return failure == FAILURE_UPSTREAM_BROKE || failure == FAILURE_BAD_REPLY ? ENDED_BY_UPSTREAM
                                                                             : ENDED_BY_GATEWAY;
}

void exchange_fail(struct exchange *exchange, enum failure failure, const char *detail)
{
    const struct dispatch *dispatch = exchange->dispatch;

    if (dispatch != NULL) {
        struct failure_report report = { failure, detail, target_id(&dispatch->target),
                                         dispatch->target.port,
                                         .options = exchange->proxy->options };

        journal_new_request_id(report.request_id);
        exchange_settle(exchange,
                        failure_send(exchange->client, dispatch->request, &report,
                                     exchange->proxy->options->dialect),
                        &report);
    } else if (exchange->cut_by_status && !exchange->reply_ended) {
        failure_end_grpc(exchange->client);
    }
    exchange_finish(exchange, ending_of(failure),
                    detail != NULL ? detail : failure_info(failure)->message);
}

static void on_refusal(void *owner, struct stream *client, const struct http_peer *peer,
                       const struct head *request, unsigned status, const char *why)
{
    struct journal *journal = &((struct proxy *)owner)->journal;
    struct failure_report report = { failure_of_refusal(status), why };
    struct outcome outcome = { request, peer, .started_us = clock_now_us(), .failure = &report };

    journal_new_request_id(report.request_id);
    outcome.status =
        failure_send(client, request, &report, ((struct proxy *)owner)->options->dialect);
    journal_close(journal, journal_open(journal, &outcome), ending_of(report.failure), why);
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
                                       .wants_tunnel = head_asks_for_tunnel(request) };
    }
    if (exchange == NULL || !dispatch_begin(exchange, request, peer)) {
        block_free(exchange);
        on_refusal(owner, client, peer, request, 503, "out of memory");
        return;
    }
    count_exchange(exchange->proxy, 1);
    stream_attach(client, &client_events, exchange);
}

const struct http_service proxy_service = { on_request, on_refusal };
