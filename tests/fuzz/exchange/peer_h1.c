/* An HTTP/1 peer. It reads only the one plain form that the gateway should write. */
#include <nghttp2/nghttp2.h>
#include <openssl/evp.h>
#include <openssl/sha.h>
#include <stdio.h>
#include <stdlib.h>

#include "base/invariant.h"
#include "peer.h"

enum state {
    HEAD,
    SIZED,
    CHUNK_SIZE,
    CHUNK,
    CHUNK_END,
    TRAILERS,
    UNTIL_END
};

struct framing {
    size_t lengths, codings, hosts;
    uint64_t length;
    bool upgrade;
};

/* How many bytes there are up to and with the mark; 0 when it has not come. */
static size_t size_through(struct slice bytes, const char *mark)
{
    const char *at = memmem(bytes.data, bytes.size, mark, strlen(mark));

    return at == NULL ? 0 : (size_t)(at - bytes.data) + strlen(mark);
}

static struct slice take_line(struct slice *rest)
{
    struct slice line = slice_split(rest, '\n');

    INVARIANT(line.size > 0 && line.data[--line.size] == '\r');
    INVARIANT(nghttp2_check_header_value((const uint8_t *)line.data, line.size));
    return line;
}

static bool is_token(struct slice text)
{
    return nghttp2_check_method((const uint8_t *)text.data, text.size);
}

static struct framing read_fields(struct arrival *arrival, struct slice rest)
{
    struct framing framing = { 0 };

    for (struct slice value; (value = take_line(&rest)).size > 0;) {
        struct slice name = slice_split(&value, ':');

        INVARIANT(is_token(name) && slice_starts_with(value, SLICE(" ")));
        value = slice_skip(value, 1);
        arrival_field(arrival, name, value);
        if (slice_equals_nocase(name, SLICE("content-length"))) {
            INVARIANT(slice_to_number(value, INT64_MAX, &framing.length));
            framing.lengths++;
        } else if (slice_equals_nocase(name, SLICE("transfer-encoding"))) {
            INVARIANT(slice_equals(value, SLICE("chunked")));
            framing.codings++;
        }
        framing.hosts += slice_equals_nocase(name, SLICE("host"));
        framing.upgrade |= slice_equals_nocase(name, SLICE("upgrade"));
    }
    INVARIANT(framing.lengths + framing.codings <= 1);
    return framing;
}

static void finish(struct peer *peer)
{
    arrival_end(peer->arrivals, FATE_WHOLE);
    peer->h1.answered_count++;
    peer->h1.state = HEAD;
}

static void expect_body(struct peer *peer, const struct framing *framing)
{
    peer->h1.left = framing->length;
    peer->h1.state = framing->codings > 0 ? CHUNK_SIZE : SIZED;
    if (framing->codings == 0 && framing->length == 0)
        finish(peer);
}

static void read_request_head(struct peer *peer, struct slice rest)
{
    struct slice line = take_line(&rest), method = slice_split(&line, ' ');
    struct slice target = slice_split(&line, ' ');

    INVARIANT(is_token(method) && slice_equals(line, SLICE("HTTP/1.1")));
    INVARIANT(slice_starts_with(target, SLICE("/")) || slice_equals(target, SLICE("*")));
    peer->arrivals[0] = (struct arrival){ .from = CLIENT };

    struct framing framing = read_fields(peer->arrivals, rest);

    INVARIANT(framing.hosts == 1);
    arrival_head(peer->arrivals, peer);
    if (framing.upgrade)
        peer->h1.state = UNTIL_END;
    else
        expect_body(peer, &framing);
}

static void read_reply_head(struct peer *peer, struct slice rest)
{
    struct slice line = take_line(&rest);
    uint64_t status;

    INVARIANT(slice_equals(slice_split(&line, ' '), SLICE("HTTP/1.1")));
    INVARIANT(slice_to_number(slice_split(&line, ' '), 999, &status) && status >= 100);
    INVARIANT(peer->h1.answered_count < peer->h1.asked_count);

    struct call *call = peer->h1.asked[peer->h1.answered_count];

    peer->arrivals[0] = (struct arrival){ SANDBOX, call, .status = (unsigned)status };

    struct framing framing = read_fields(peer->arrivals, rest);

    INVARIANT(peer->protocol == H1 || (status >= 200 && framing.codings == 0) ||
              peer->arrivals[0].is_gateways);
    arrival_head(peer->arrivals, peer);
    if (status < 200 && status != 101)
        return;
    if (status != 101 && (call->is_head || status == 204 || status == 304))
        finish(peer);
    else if (framing.lengths + framing.codings == 0)
        peer->h1.state = UNTIL_END;
    else
        expect_body(peer, &framing);
}

static size_t read_data(struct peer *peer, struct slice bytes)
{
    bytes = slice_first(bytes, peer->h1.state == UNTIL_END ? bytes.size : peer->h1.left);
    arrival_data(peer->arrivals, bytes);
    peer->h1.left -= bytes.size;
    if (peer->h1.left == 0 && peer->h1.state == CHUNK)
        peer->h1.state = CHUNK_END;
    else if (peer->h1.left == 0 && peer->h1.state == SIZED)
        finish(peer);
    return bytes.size;
}

static size_t read_chunk_size(struct peer *peer, struct slice bytes)
{
    size_t size = size_through(bytes, "\r\n");
    char *end;

    if (size > 0) {
        peer->h1.left = strtoul(bytes.data, &end, 16);
        INVARIANT(size > 2 && end == bytes.data + size - 2);
        peer->h1.state = peer->h1.left > 0 ? CHUNK : TRAILERS;
    }
    return size;
}

static size_t read_trailers(struct peer *peer, struct slice bytes)
{
    size_t size = slice_starts_with(bytes, SLICE("\r\n")) ? 2 : size_through(bytes, "\r\n\r\n");

    if (size > 0) {
        struct framing framing = read_fields(peer->arrivals, slice_first(bytes, size));

        INVARIANT(framing.lengths + framing.codings + framing.hosts == 0);
        finish(peer);
    }
    return size;
}

static size_t read_part(struct peer *peer, struct slice bytes)
{
    size_t size;

    switch ((enum state)peer->h1.state) {
    case HEAD:
        size = size_through(bytes, "\r\n\r\n");
        if (size > 0)
            (peer->side == CLIENT ? read_reply_head : read_request_head)(peer,
                                                                         slice_first(bytes, size));
        return size;
    case CHUNK_SIZE:
        return read_chunk_size(peer, bytes);
    case CHUNK_END:
        if (bytes.size < 2)
            return 0;
        INVARIANT(slice_starts_with(bytes, SLICE("\r\n")));
        peer->h1.state = CHUNK_SIZE;
        return 2;
    case TRAILERS:
        return read_trailers(peer, bytes);
    case SIZED:
    case CHUNK:
    case UNTIL_END:
        break;
    }
    return read_data(peer, bytes);
}

static bool read_some(struct peer *peer)
{
    struct slice bytes = peer_input(peer);
    size_t size = bytes.size == 0 ? 0 : read_part(peer, bytes);

    evbuffer_drain(peer->input, size);
    return size > 0;
}

static void read_end(struct peer *peer)
{
    const struct call *call = peer->arrivals[0].call;
    /* There is a tunnel once the sandbox has opened it, and the gateway has not answered instead.
     */
    bool is_declined = peer->side == SANDBOX && call != NULL &&
                       (!call->from[SANDBOX].opens_tunnel || call->from[SANDBOX].status == 0 ||
                        call->from[SANDBOX].is_gateways);

    arrival_end(peer->arrivals, peer->h1.state == UNTIL_END && !peer->was_reset && !is_declined
                                    ? FATE_WHOLE
                                    : FATE_CUT);
    for (size_t i = peer->h1.answered_count; i < peer->h1.asked_count; i++) {
        if (peer->h1.asked[i]->from[SANDBOX].fate == FATE_UNDECIDED)
            peer->h1.asked[i]->from[SANDBOX].fate = FATE_CUT;
    }
}

static void write_websocket_fields(struct call *call, struct peer *peer)
{
    unsigned char digest[SHA_DIGEST_LENGTH], accept[2 * SHA_DIGEST_LENGTH];
    char text[KEY_SPACE + 40];
    int size =
        snprintf(text, sizeof text, "%s258EAFA5-E914-47DA-95CA-C5AB0DC85B11", call->websocket_key);

    peer_write(peer, SLICE("Connection: Upgrade\r\nUpgrade: websocket\r\n"));
    if (peer->side == CLIENT) {
        peer_write(peer, SLICE("Sec-WebSocket-Key: AAAAAAAAAAAAAAAAAAAAAA==\r\n"));
        return;
    }
    EVP_EncodeBlock(accept, SHA1((unsigned char *)text, (size_t)size, digest), sizeof digest);
    evbuffer_add_printf(peer->output, "Sec-WebSocket-Accept: %s\r\n", accept);
}

static bool write_request_line(struct call *call, struct peer *peer, const struct outline *outline)
{
    size_t count = peer->h1.asked_count;

    if (count > 0 && !peer->h1.asked[count - 1]->from[CLIENT].ended)
        return false;
    peer->h1.asked[peer->h1.asked_count++] = call;
    evbuffer_add_printf(peer->output, "%.*s %.*s HTTP/1.%d\r\nHost: %.*s\r\n",
                        SLICE_ARGS(outline->method), SLICE_ARGS(outline->path),
                        peer->protocol != H1_0, SLICE_ARGS(outline->host));
    return true;
}

static bool send_head(struct call *call, struct peer *peer, const struct outline *outline)
{
    struct message *message = &call->from[peer->side];

    if (peer->side == SANDBOX)
        evbuffer_add_printf(peer->output, "HTTP/1.1 %u Fine\r\n", outline->status);
    else if (!write_request_line(call, peer, outline))
        return false;
    evbuffer_add_printf(peer->output, "X-Call: %td\r\n", call - calls);
    for (struct slice rest = outline->fields; rest.size > 0;) {
        struct slice field = slice_split(&rest, '|');

        if (field.size > 0)
            evbuffer_add_printf(peer->output, "%.*s\r\n", SLICE_ARGS(field));
    }
    if (outline->body == BODY_TUNNEL)
        write_websocket_fields(call, peer);
    else if (outline->body == BODY_STREAMED)
        peer_write(peer, SLICE("Transfer-Encoding: chunked\r\n"));
    else if (message->length >= 0)
        evbuffer_add_printf(peer->output, "Content-Length: %jd\r\n", (intmax_t)message->length);
    else if (outline->body == BODY_NONE && outline->status >= 200)
        peer_write(peer, SLICE("Content-Length: 0\r\n"));
    peer_write(peer, SLICE("\r\n"));
    message->opens_tunnel = outline->body == BODY_TUNNEL;
    message->ends_with_connection = outline->body >= BODY_UNFRAMED;
    message->ended = message->length == 0;
    return true;
}

static size_t send_data(struct call *call, struct peer *peer, size_t size)
{
    struct message *message = &call->from[peer->side];
    bool chunked = message->length < 0 && !message->ends_with_connection;

    if (chunked)
        evbuffer_add_printf(peer->output, "%zx\r\n", size);
    peer_write(peer, call_next_bytes(call, peer->side, size));
    if (chunked)
        peer_write(peer, SLICE("\r\n"));
    message->ended = message->length == (int64_t)message->sent;
    return size;
}

static void send_end(struct call *call, struct peer *peer, bool with_trailers)
{
    struct message *message = &call->from[peer->side];

    if (message->length >= 0)
        return;
    if (message->ends_with_connection)
        peer->is_shutting = true;
    else
        peer_write(peer, with_trailers ? SLICE("0\r\nX-Sum: 1\r\n\r\n") : SLICE("0\r\n\r\n"));
    message->ended = true;
    message->has_trailers = with_trailers;
}

const struct peer_ops h1_peer_ops = { read_some, read_end, send_head, send_data, send_end };
