#include "script.h"

#include <ctype.h>
#include <nghttp2/nghttp2.h>
#include <stdlib.h>

#include "../../unit/support/fake_clock.h"
#include "base/invariant.h"
#include "memory.h"
#include "stage.h"
#include "surroundings.h"

/* These bound the time that a script takes. */
enum {
    LINE_SIZE = 4096,
    BODY_BYTES_MAX = 1000 * 1000,
};

struct step {
    enum side side;
    struct call *call;
    struct message *message;
    struct peer *peer;
    struct slice rest;
    bool settles;
};

static size_t body_bytes_left;

static bool is(struct slice word, const char *text)
{
    return slice_equals(word, slice_of(text));
}

/* 0 for a word that is not such a number. */
static uint64_t take_number(struct slice *rest, uint64_t most)
{
    uint64_t number;

    return slice_to_number(slice_split(rest, ' '), most, &number) ? number : 0;
}

static struct slice unescape(struct slice text, char space[2 * LINE_SIZE])
{
    char *at = space;

    for (size_t i = 0; i < text.size; i++) {
        char digits[3] = { 0 };

        slice_copy(digits, slice_first(slice_skip(text, i + 1), 2));
        if (text.data[i] == '~') {
            at = slice_copy(at, SLICE("\r\n"));
        } else if (text.data[i] == '%' && isxdigit((uint8_t)digits[0]) &&
                   isxdigit((uint8_t)digits[1])) {
            *at++ = (char)strtol(digits, NULL, 16);
            i += 2;
        } else {
            *at++ = text.data[i];
        }
    }
    return (struct slice){ space, (size_t)(at - space) };
}

static void obscure(struct peer *peer)
{
    calls_are_obscured = true;
    /* Without knowing its requests, an HTTP/1 client cannot tell where replies end. */
    if (peer->side == CLIENT && peer->protocol != H2)
        peer->protocol = RAW;
}

/* Could this text change how a message is framed, or whose it seems to be? */
static bool is_obscure(struct slice text)
{
    static const char *const words[] = { "content-length", "transfer-encoding", "upgrade", "x-call",
                                         "proxy-status" };

    for (; text.size > 0; text = slice_skip(text, 1)) {
        for (size_t i = 0; i < COUNT_OF(words); i++) {
            if (slice_starts_with_nocase(text, slice_of(words[i])))
                return true;
        }
        if ((uint8_t)text.data[0] < ' ')
            return true;
    }
    return false;
}

static void read_request_line(struct step *step, struct slice line, struct outline *outline)
{
    outline->method = slice_split(&line, ' ');
    outline->host = slice_split(&line, ' ');
    outline->path = line.size > 0 ? line : SLICE("/");
    if (outline->body == BODY_UNFRAMED)
        outline->body = BODY_STREAMED;
    step->call->is_upgrade = outline->body == BODY_TUNNEL;
    if (step->call->is_upgrade)
        outline->method = SLICE("GET");
    step->call->is_head = is(outline->method, "HEAD");
    step->call->is_post = is(outline->method, "POST");
    /* The gateway ignores an upgrade in HTTP/1.0, and a plain tunnel has no head to name its call.
     */
    if ((step->call->is_upgrade && step->peer->protocol == H1_0) || is(outline->method, "CONNECT"))
        obscure(step->peer);
}

static void read_status(struct step *step, struct slice line, struct outline *outline)
{
    unsigned status = (unsigned)size_max(take_number(&line, 999), 100);

    if (outline->body == BODY_TUNNEL)
        status = 101;
    else if (status == 101)
        obscure(step->peer);
    else if (status < 200 || status == 204 || status == 304 || step->call->is_head)
        outline->body = BODY_NONE;
    outline->status = status;
}

static void send_head(struct step *step, struct outline outline)
{
    struct message *message = step->message;

    if (message->begun || (step->side == SANDBOX && message->sender == NULL))
        return;
    message->length =
        outline.body == BODY_SIZED ? (int64_t)take_number(&step->rest, INT32_MAX) : -1;
    if (is_obscure(step->rest))
        obscure(step->peer);
    struct slice line = slice_split(&step->rest, '|');

    outline.fields = step->rest;
    (step->side == CLIENT ? read_request_line : read_status)(step, line, &outline);
    if (!step->peer->ops->send_head(step->call, step->peer, &outline))
        return;
    message->sender = step->peer;
    message->begun = step->side == CLIENT || outline.status >= 200 || outline.body == BODY_TUNNEL;
    message->ended = message->begun && (message->ended || outline.body == BODY_NONE);
}

static bool is_open(const struct message *message)
{
    return message->begun && !message->ended && !message->abandoned;
}

static void send_data(struct step *step)
{
    struct message *message = step->message;
    size_t left = size_min(take_number(&step->rest, PIECE_MAX), body_bytes_left);

    if (!is_open(message))
        return;
    /* Before a 101, these bytes may be read as the next request. */
    if (step->side == CLIENT && message->ends_with_connection &&
        step->call->from[SANDBOX].status != 101)
        obscure(step->peer);
    if (message->length >= 0)
        left = size_min(left, (size_t)message->length - message->sent);
    body_bytes_left -= left;
    for (bool waited = false; left > 0 && is_open(message) && message->sender == step->peer;) {
        size_t sent = step->peer->ops->send_data(step->call, step->peer, left);

        if (sent == 0 && (waited || !step->settles))
            return;
        waited = sent == 0;
        if (waited)
            stage_settle();
        left -= sent;
    }
}

static void reset(struct step *step, uint32_t error_code)
{
    step->message->abandoned = true;
    if (step->peer->protocol != H2) {
        peer_close(step->peer);
    } else if (step->message->sender != NULL) {
        step->peer->has_refused |= error_code == NGHTTP2_REFUSED_STREAM;
        h2_peer_send_number(step->peer, NGHTTP2_RST_STREAM, step->message->stream, error_code);
    }
}

static void send_frame(struct step *step)
{
    uint8_t type = (uint8_t)take_number(&step->rest, UINT8_MAX);
    uint8_t flags = (uint8_t)take_number(&step->rest, UINT8_MAX);
    int32_t stream = (int32_t)take_number(&step->rest, INT32_MAX);

    obscure(step->peer);
    h2_peer_send_frame(step->peer, type, flags, stream, step->rest);
}

static void shut(struct step *step)
{
    for (struct call *call = calls; call < calls + CALLS; call++) {
        struct message *message = &call->from[step->side];

        message->ended |= message->sender == step->peer && message->ends_with_connection;
    }
    step->peer->is_shutting = true;
}

static void play_message(struct step *step, struct slice verb)
{
    static const char *const heads[] = { [BODY_NONE] = "bare",
                                         [BODY_SIZED] = "sized",
                                         [BODY_STREAMED] = "stream",
                                         [BODY_UNFRAMED] = "unframed",
                                         [BODY_TUNNEL] = "tunnel" };

    for (unsigned body = 0; body < COUNT_OF(heads); body++) {
        if (is(verb, heads[body]))
            send_head(step, (struct outline){ .body = body });
    }
    if (is(verb, "data")) {
        send_data(step);
    } else if ((is(verb, "end") || is(verb, "trailers")) && is_open(step->message)) {
        step->peer->ops->send_end(step->call, step->peer, is(verb, "trailers"));
    } else if (is(verb, "reset")) {
        reset(step, (uint32_t)take_number(&step->rest, UINT32_MAX));
    } else if (is(verb, "goaway") && step->peer->protocol == H2) {
        step->peer->has_refused = true;
        h2_peer_send_number(step->peer, NGHTTP2_GOAWAY, 0,
                            (uint32_t)take_number(&step->rest, INT32_MAX));
    } else if (is(verb, "frame")) {
        send_frame(step);
    } else if (is(verb, "raw")) {
        obscure(step->peer);
        peer_write(step->peer, step->rest);
    } else if (is(verb, "shut")) {
        shut(step);
    }
}

static void play_peer(struct step *step, struct slice verb)
{
    step->call = &calls[take_number(&step->rest, CALLS - 1)];
    step->message = &step->call->from[step->side];
    step->peer = step->message->sender != NULL ? step->message->sender : peer_newest(step->side);

    struct peer *peer = step->peer;

    if (peer == NULL)
        return;
    if (is(verb, "close")) {
        peer_close(peer);
    } else if (is(verb, "drip")) {
        peer->drip_size = take_number(&step->rest, PIECE_MAX);
    } else if (is(verb, "stall")) {
        peer->is_stalled = true;
    } else if (is(verb, "starve")) {
        peer->is_stingy = true;
    } else if (is(verb, "resume")) {
        peer->is_stalled = peer->is_stingy = false;
        h2_peer_acknowledge(peer);
    } else if (!peer->is_shutting) {
        play_message(step, verb);
    }
}

static void play_gateway(struct slice verb, uint64_t number)
{
    static const struct network everyone;

    if (is(verb, "drain")) {
        stage_drain();
    } else if (is(verb, "budget")) {
        buffer_set_budget(number);
    } else if (is(verb, "connections")) {
        conn_set_limit(number);
    } else if (is(verb, "dev")) {
        stage_options.dev = true;
    } else if (is(verb, "trust")) {
        stage_options.trusted_proxies = &everyone;
        stage_options.trusted_proxy_count = 1;
    } else if (is(verb, "fail")) {
        memory.first_failure = memory.last_failure = memory.allocations + number;
    }
}

static void play_world(struct slice verb, uint64_t number)
{
    if (is(verb, "wait")) {
        fake_clock_advance(number);
    } else if (is(verb, "dials")) {
        surroundings.dials_fail = number > 0;
        surroundings.dial_failure = (enum dial_failure)((number - 1) % (DIAL_TLS + 1));
    } else if (is(verb, "dial-delay")) {
        surroundings.dial_delay_ms = number;
    } else if (is(verb, "lookups") && number != LOOKUP_PENDING && number <= LOOKUP_OVERLOADED) {
        surroundings.lookup = (enum lookup)number;
    } else if (is(verb, "lookup-delay")) {
        surroundings.lookup_delay_ms = number;
    } else if (is(verb, "move")) {
        surroundings_move_sandboxes();
    } else if (is(verb, "gone")) {
        surroundings_end_old_runs();
    } else if (is(verb, "socket-buffer")) {
        peer_defaults.socket_buffer = (int)number;
    } else if (is(verb, "max-streams")) {
        peer_defaults.max_streams = (uint32_t)number;
    } else if (is(verb, "raw-sandboxes")) {
        peer_defaults.sandboxes_are_raw = number > 0;
    } else {
        play_gateway(verb, number);
    }
}

static void connect_client(struct slice kind)
{
    enum protocol protocol = is(kind, "h1")     ? H1
                             : is(kind, "h1.0") ? H1_0
                             : is(kind, "h2")   ? H2
                                                : RAW;

    stage_connect(protocol, is(kind, "proxy"));
}

static void play_line(struct slice line)
{
    char space[2 * LINE_SIZE];
    struct step step = { .settles = !slice_starts_with(line, SLICE("+")) };

    step.rest = unescape(slice_skip(slice_first(line, LINE_SIZE), !step.settles), space);

    struct slice actor = slice_split(&step.rest, ' '), verb = slice_split(&step.rest, ' ');

    step.side = is(actor, ">") ? CLIENT : SANDBOX;
    if (is(actor, "="))
        play_world(verb, take_number(&step.rest, INT32_MAX));
    else if (is(actor, ">") && is(verb, "connect"))
        connect_client(step.rest);
    else if (is(actor, ">") || is(actor, "<"))
        play_peer(&step, verb);
    else
        return;
    if (step.settles)
        stage_settle();
}

bool script_play(struct slice script)
{
    body_bytes_left = BODY_BYTES_MAX;
    while (script.size > 0) {
        struct slice line = slice_split(&script, '\n');

        if (is(line, "= stop"))
            return false;
        play_line(line);
    }
    stage_settle();
    return true;
}
