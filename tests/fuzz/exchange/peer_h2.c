/* An HTTP/2 peer that works frame by frame, so that a script can also break the rules. */
#include <arpa/inet.h>
#include <nghttp2/nghttp2.h>

#include "base/invariant.h"
#include "peer.h"

enum {
    HEADER_SIZE = 9,
    PAYLOAD_MAX = 16 * 1024,
    TEXT_MAX = 4000,
};

struct frame {
    uint8_t type, flags;
    int32_t stream;
    struct slice payload;
};

static const struct slice preface = SLICE_INIT(NGHTTP2_CLIENT_MAGIC);

void h2_peer_send_frame(struct peer *peer, uint8_t type, uint8_t flags, int32_t stream,
                        struct slice payload)
{
    uint32_t size_and_type = htonl((uint32_t)payload.size << 8 | type),
             id = htonl((uint32_t)stream);

    peer_write(peer, (struct slice){ (const char *)&size_and_type, sizeof size_and_type });
    peer_write(peer, (struct slice){ (const char *)&flags, 1 });
    peer_write(peer, (struct slice){ (const char *)&id, sizeof id });
    peer_write(peer, payload);
}

void h2_peer_send_number(struct peer *peer, uint8_t type, int32_t stream, uint32_t number)
{
    uint32_t payload[] = { htonl(number), NGHTTP2_NO_ERROR };

    h2_peer_send_frame(peer, type, 0, stream,
                       (struct slice){ (const char *)payload, type == NGHTTP2_GOAWAY ? 8 : 4 });
}

void h2_peer_greet(struct peer *peer)
{
    const char limit[] = { 0, NGHTTP2_SETTINGS_MAX_CONCURRENT_STREAMS, 0, 0,
                           0, (char)peer_defaults.max_streams };

    INVARIANT(nghttp2_hd_inflate_new(&peer->h2.inflater) == 0);
    peer->h2.saw_preface = peer->side == CLIENT;
    peer->h2.last_stream = -1;
    if (peer->side == CLIENT)
        peer_write(peer, preface);
    h2_peer_send_frame(peer, NGHTTP2_SETTINGS, 0, 0, (struct slice){ limit, sizeof limit });
}

void h2_peer_acknowledge(struct peer *peer)
{
    if (peer->h2.unacknowledged == 0 || peer->is_stingy)
        return;
    h2_peer_send_number(peer, NGHTTP2_WINDOW_UPDATE, 0, peer->h2.unacknowledged);
    peer->h2.unacknowledged = 0;
}

static uint32_t read_u32(const char *bytes)
{
    uint32_t number;

    memcpy(&number, bytes, sizeof number);
    return ntohl(number);
}

/* Only streams that a script has spelt out can be so many that one is forgotten. */
static struct arrival *arrival_on(struct peer *peer, int32_t stream)
{
    for (size_t i = 0; i < ARRIVALS; i++) {
        if (peer->arrivals[i].stream == stream)
            return &peer->arrivals[i];
    }
    struct arrival *arrival = &peer->arrivals[peer->h2.arrival_count++ % ARRIVALS];

    *arrival = (struct arrival){ peer->side == CLIENT ? SANDBOX : CLIENT, .stream = stream };
    return arrival;
}

static void read_field(struct arrival *arrival, const nghttp2_nv *field)
{
    struct slice name = { (const char *)field->name, field->namelen };
    struct slice value = { (const char *)field->value, field->valuelen };
    uint64_t status;

    INVARIANT(nghttp2_check_header_name(field->name, field->namelen));
    INVARIANT(nghttp2_check_header_value_rfc9113(field->value, field->valuelen));
    INVARIANT(!slice_equals(name, SLICE("connection")) && !slice_equals(name, SLICE("upgrade")) &&
              !slice_equals(name, SLICE("transfer-encoding")));
    if (slice_equals(name, SLICE(":status"))) {
        INVARIANT(slice_to_number(value, 999, &status) && status >= 100 && status != 101);
        arrival->status = (unsigned)status;
    }
    arrival_field(arrival, name, value);
}

static void read_fields(struct peer *peer, const struct frame *frame)
{
    struct arrival *arrival = arrival_on(peer, frame->stream);
    bool is_last = (frame->flags & NGHTTP2_FLAG_END_HEADERS) != 0;
    struct slice rest = frame->payload;
    int flags = NGHTTP2_HD_INFLATE_EMIT;

    if (frame->type == NGHTTP2_HEADERS)
        peer->h2.head_ends_stream = (frame->flags & NGHTTP2_FLAG_END_STREAM) != 0;
    while ((flags & NGHTTP2_HD_INFLATE_EMIT) != 0) {
        nghttp2_nv field;
        ssize_t taken = nghttp2_hd_inflate_hd2(peer->h2.inflater, &field, &flags,
                                               (const uint8_t *)rest.data, rest.size, is_last);

        INVARIANT(taken >= 0);
        rest = slice_skip(rest, (size_t)taken);
        if ((flags & NGHTTP2_HD_INFLATE_EMIT) != 0)
            read_field(arrival, &field);
    }
    if (!is_last)
        return;
    nghttp2_hd_inflate_end_headers(peer->h2.inflater);
    /* Trailers look like a head on a stream that has been forgotten. */
    if (!arrival->has_head && (arrival->passed_gateway || peer->h2.arrival_count <= ARRIVALS))
        arrival_head(arrival, peer);
    if (peer->h2.head_ends_stream)
        arrival_end(arrival, FATE_WHOLE);
}

static void read_data(struct peer *peer, const struct frame *frame)
{
    struct arrival *arrival = arrival_on(peer, frame->stream);

    arrival_data(arrival, frame->payload);
    if ((frame->flags & NGHTTP2_FLAG_END_STREAM) != 0)
        arrival_end(arrival, FATE_WHOLE);
    else if (frame->payload.size > 0)
        h2_peer_send_number(peer, NGHTTP2_WINDOW_UPDATE, frame->stream,
                            (uint32_t)frame->payload.size);
    peer->h2.unacknowledged += (uint32_t)frame->payload.size;
    h2_peer_acknowledge(peer);
}

static void read_frame(struct peer *peer, const struct frame *frame)
{
    switch (frame->type) {
    case NGHTTP2_HEADERS:
    case NGHTTP2_CONTINUATION:
        read_fields(peer, frame);
        break;
    case NGHTTP2_DATA:
        read_data(peer, frame);
        break;
    case NGHTTP2_RST_STREAM:
        arrival_end(arrival_on(peer, frame->stream), FATE_CUT);
        break;
    case NGHTTP2_SETTINGS:
    case NGHTTP2_PING:
        if ((frame->flags & NGHTTP2_FLAG_ACK) == 0)
            h2_peer_send_frame(peer, frame->type, NGHTTP2_FLAG_ACK, 0,
                               frame->type == NGHTTP2_PING ? frame->payload : SLICE(""));
        break;
    case NGHTTP2_WINDOW_UPDATE:
        for (struct call *call = calls; call < calls + CALLS; call++) {
            struct message *message = &call->from[peer->side];

            if (message->sender == peer && message->stream == frame->stream)
                message->window += read_u32(frame->payload.data);
        }
        break;
    default:
        INVARIANT(frame->type == NGHTTP2_GOAWAY);
    }
}

static bool read_some(struct peer *peer)
{
    struct slice bytes = peer_input(peer);
    size_t size = preface.size;

    if (peer->h2.saw_preface)
        size = HEADER_SIZE + (bytes.size < HEADER_SIZE ? 0 : read_u32(bytes.data) >> 8);
    if (bytes.size < size)
        return false;
    if (peer->h2.saw_preface)
        read_frame(peer, &(struct frame){ (uint8_t)bytes.data[3], (uint8_t)bytes.data[4],
                                          (int32_t)read_u32(bytes.data + 5),
                                          slice_skip(slice_first(bytes, size), HEADER_SIZE) });
    else
        INVARIANT(slice_starts_with(bytes, preface));
    peer->h2.saw_preface = true;
    evbuffer_drain(peer->input, size);
    return true;
}

static void read_end(struct peer *peer)
{
    for (size_t i = 0; i < ARRIVALS; i++)
        arrival_end(&peer->arrivals[i], FATE_CUT);
}

/* HPACK's string literal, without Huffman coding. */
static void put_text(struct evbuffer *block, struct slice text, bool folded)
{
    size_t size = size_min(text.size, TEXT_MAX), excess = size - 127;
    const uint8_t prefix[] = { (uint8_t)size_min(size, 127), (uint8_t)(0x80 | excess),
                               (uint8_t)(excess >> 7) };
    char bytes[TEXT_MAX];

    for (size_t i = 0; i < size; i++)
        bytes[i] = (char)(folded ? ascii_lower(text.data[i]) : text.data[i]);
    evbuffer_add(block, prefix, size < 127 ? 1 : sizeof prefix);
    evbuffer_add(block, bytes, size);
}

static void put_field(struct evbuffer *block, struct slice name, struct slice value)
{
    evbuffer_add(block, "", 1);
    put_text(block, name, true);
    put_text(block, value, false);
}

static void put_number(struct evbuffer *block, struct slice name, uint64_t number)
{
    char digits[DECIMAL_SIZE];

    put_field(block, name, slice_from_number(digits, number));
}

/* Frees the block. */
static void send_block(struct peer *peer, int32_t stream, struct evbuffer *block, bool end)
{
    h2_peer_send_frame(
        peer, NGHTTP2_HEADERS, NGHTTP2_FLAG_END_HEADERS | (end ? NGHTTP2_FLAG_END_STREAM : 0),
        stream, (struct slice){ (char *)evbuffer_pullup(block, -1), evbuffer_get_length(block) });
    evbuffer_free(block);
}

static bool send_head(struct call *call, struct peer *peer, const struct outline *outline)
{
    struct message *message = &call->from[peer->side];
    struct evbuffer *block = evbuffer_new();
    bool is_tunnel = outline->body == BODY_TUNNEL;

    if (peer->side == SANDBOX) {
        put_number(block, SLICE(":status"), outline->status);
    } else {
        message->stream = peer->h2.last_stream += 2;
        message->window = NGHTTP2_INITIAL_WINDOW_SIZE;
        arrival_on(peer, message->stream)->call = call;
        put_field(block, SLICE(":method"), is_tunnel ? SLICE("CONNECT") : outline->method);
        put_field(block, SLICE(":authority"), outline->host);
        if (!slice_equals(outline->method, SLICE("CONNECT"))) {
            put_field(block, SLICE(":scheme"), SLICE("http"));
            put_field(block, SLICE(":path"), outline->path);
        }
        if (is_tunnel)
            put_field(block, SLICE(":protocol"), SLICE("websocket"));
    }
    put_number(block, SLICE("x-call"), (uint64_t)(call - calls));
    if (message->length >= 0)
        put_number(block, SLICE("content-length"), (uint64_t)message->length);
    for (struct slice rest = outline->fields; rest.size > 0;) {
        struct slice value = slice_split(&rest, '|'), name = slice_split(&value, ':');

        put_field(block, name, slice_trim(value));
    }
    send_block(peer, message->stream, block,
               outline->body == BODY_NONE && (peer->side == CLIENT || outline->status >= 200));
    return true;
}

static size_t send_data(struct call *call, struct peer *peer, size_t size)
{
    struct message *message = &call->from[peer->side];

    size = size_min(size_min(size, PAYLOAD_MAX), (size_t)message->window);
    message->window -= (int64_t)size;
    if (size > 0)
        h2_peer_send_frame(peer, NGHTTP2_DATA, 0, message->stream,
                           call_next_bytes(call, peer->side, size));
    return size;
}

/* Unlike HTTP/1, this can claim an end before the declared length. */
static void send_end(struct call *call, struct peer *peer, bool with_trailers)
{
    struct message *message = &call->from[peer->side];

    if (with_trailers) {
        struct evbuffer *block = evbuffer_new();

        put_number(block, SLICE("x-sum"), 1);
        send_block(peer, message->stream, block, true);
    } else {
        h2_peer_send_frame(peer, NGHTTP2_DATA, NGHTTP2_FLAG_END_STREAM, message->stream, SLICE(""));
    }
    message->ended = message->length <= (int64_t)message->sent;
    message->abandoned = !message->ended;
    message->has_trailers = with_trailers;
}

const struct peer_ops h2_peer_ops = { read_some, read_end, send_head, send_data, send_end };
