#include "call.h"

#include <nghttp2/nghttp2.h>

#include "base/invariant.h"
#include "peer.h"

enum {
    PERIOD = 251
};

struct call calls[CALLS];
bool calls_are_obscured;

static char pattern[PERIOD + PIECE_MAX];

void calls_reset(void)
{
    memset(calls, 0, sizeof calls);
    calls_are_obscured = false;
    for (size_t i = 0; pattern[sizeof pattern - 1] == 0; i++)
        pattern[i] = (char)(1 + i % PERIOD);
}

static struct slice body_at(const struct call *call, enum side from, size_t offset, size_t size)
{
    size_t start = 12 * (2 * (size_t)(call - calls) + from);

    INVARIANT(size <= PIECE_MAX);
    return (struct slice){ pattern + (start + offset) % PERIOD, size };
}

struct slice call_next_bytes(struct call *call, enum side from, size_t size)
{
    call->from[from].sent += size;
    return body_at(call, from, call->from[from].sent - size, size);
}

void arrival_field(struct arrival *arrival, struct slice name, struct slice value)
{
    uint64_t number;

    INVARIANT(nghttp2_check_header_value((const uint8_t *)value.data, value.size));
    if (slice_equals_nocase(name, SLICE("x-call")) && slice_to_number(value, CALLS - 1, &number))
        arrival->named = &calls[number];
    else if (slice_equals_nocase(name, SLICE("sec-websocket-key")))
        *slice_copy(arrival->websocket_key, slice_first(value, KEY_SPACE - 1)) = '\0';
    else if (slice_equals_nocase(name, SLICE("proxy-status")))
        arrival->is_gateways = arrival->from == SANDBOX;
    else if (slice_equals_nocase(name, SLICE("cdn-loop")))
        arrival->passed_gateway = slice_equals(value, SLICE("sandgate"));
    else if (slice_equals_nocase(name, SLICE("grpc-status")))
        arrival->is_cut_by_status = arrival->has_head;
    arrival->has_trailers = arrival->has_head;
}

static void deliver(struct arrival *arrival, struct peer *receiver)
{
    struct call *call = arrival->call = arrival->named;
    struct message *reply = &call->from[SANDBOX];

    if (++call->deliveries > 1 && !calls_are_obscured) {
        INVARIANT(call->deliveries == 2);
        INVARIANT(!call->is_post || receiver->has_refused || reply->sender->has_refused);
    }
    /* The first attempt may be read after the second. */
    if (reply->sender == NULL || reply->sender < receiver) {
        *reply = (struct message){ receiver,
                                   arrival->stream,
                                   NGHTTP2_INITIAL_WINDOW_SIZE,
                                   .fate = reply->fate,
                                   .status = reply->status,
                                   .is_gateways = reply->is_gateways };
        memcpy(call->websocket_key, arrival->websocket_key, KEY_SPACE);
    }
}

void arrival_head(struct arrival *arrival, struct peer *receiver)
{
    if (arrival->from == SANDBOX && arrival->status < 200 && arrival->status != 101)
        return;
    arrival->has_head = true;
    if (arrival->from == CLIENT) {
        /* A request that the gateway did not write has been smuggled in another. */
        INVARIANT(arrival->passed_gateway);
        INVARIANT(arrival->named != NULL || calls_are_obscured);
        if (arrival->named != NULL)
            deliver(arrival, receiver);
    } else if (arrival->call != NULL) {
        INVARIANT(arrival->named == arrival->call || arrival->is_gateways || calls_are_obscured);
        arrival->call->from[SANDBOX].status = arrival->status;
        arrival->call->from[SANDBOX].is_gateways = arrival->is_gateways;
    }
}

static bool can_be_judged(const struct arrival *arrival)
{
    return !calls_are_obscured && !arrival->is_gateways;
}

void arrival_data(struct arrival *arrival, struct slice bytes)
{
    size_t offset = arrival->received;

    arrival->received += bytes.size;
    if (!can_be_judged(arrival))
        return;
    INVARIANT(arrival->has_head && !arrival->is_over);
    INVARIANT(arrival->received <= arrival->call->from[arrival->from].sent);
    INVARIANT(slice_equals(bytes, body_at(arrival->call, arrival->from, offset, bytes.size)));
}

void arrival_end(struct arrival *arrival, enum fate fate)
{
    if (arrival->is_over || arrival->call == NULL)
        return;
    struct message *message = &arrival->call->from[arrival->from];

    arrival->is_over = true;
    message->fate = arrival->is_cut_by_status ? FATE_CUT : fate;
    message->received = arrival->received;
    message->trailers_arrived = arrival->has_trailers;
    if (message->fate == FATE_WHOLE && can_be_judged(arrival)) {
        INVARIANT(arrival->has_head && message->begun);
        INVARIANT(message->ended || message->length == (int64_t)message->sent);
        INVARIANT(arrival->received == message->sent);
        INVARIANT(message->has_trailers || !arrival->has_trailers);
    }
}
