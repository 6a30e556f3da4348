/* Chooses the protocol in which a request goes to its sandbox or node. */
#include "base/clock.h"
#include "proxy/exchange.h"
#include "proxy/request_kind.h"

enum {
    /* From this many small requests in flight on, multiplexing saves more than it costs. */
    CROWD = 8,
    /* A reply this large is cheaper spliced, which needs HTTP/1.1. */
    BULKY_REPLY = 128 * 1024,
    MEMORY_MS = 1000,
};

static enum carrier choose_automatically(struct exchange *exchange)
{
    struct dispatch *dispatch = exchange->dispatch;
    struct sandbox *sandbox = exchange->sandbox;

    if (request_is_grpc(dispatch->request))
        return CARRY_HTTP2;
    if (!dispatch->to_node || !dispatch->is_small)
        return CARRY_HTTP1;
    uint64_t now = clock_now();

    if (sandbox->awaiting_count >= CROWD)
        sandbox->crowded_until = now + MEMORY_MS;
    return now < sandbox->crowded_until && now >= sandbox->bulky_until ? CARRY_HTTP2_IF_READY
                                                                       : CARRY_HTTP1;
}

enum carrier carrier_choose(struct exchange *exchange, const struct route *route)
{
    if (exchange->wants_tunnel)
        return exchange_is_plain_tcp(exchange) ? CARRY_TCP : CARRY_HTTP1;
    switch (route_protocol(route)) {
    case PROTOCOL_AUTO:
        return choose_automatically(exchange);
    case PROTOCOL_H2C:
        return CARRY_HTTP2;
    case PROTOCOL_H2C_SHARED:
        return exchange->dispatch->is_small ? CARRY_HTTP2_SHARED : CARRY_HTTP2;
    case PROTOCOL_HTTP1:
        break;
    }
    return CARRY_HTTP1;
}

void carrier_note_reply(struct sandbox *sandbox, const struct head *reply)
{
    if (reply->content_length >= BULKY_REPLY)
        sandbox->bulky_until = clock_now() + MEMORY_MS;
}
