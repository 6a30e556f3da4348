/* A client's or a sandbox's end of one connection to the gateway. Peers share no HTTP code with the
 * product, and insist that all they receive is well formed. */
#ifndef SANDGATE_FUZZ_PEER_H
#define SANDGATE_FUZZ_PEER_H

#include <event2/buffer.h>

#include "call.h"

enum {
    ARRIVALS = 2 * CALLS
};

enum protocol {
    H1,
    H1_0,
    H2,
    RAW /* says only what the script spells out, and understands nothing */
};

/* A head to be sent. */
struct outline {
    struct slice method, host, path;
    unsigned status;
    struct slice fields; /* "name: value|name: value" */
    enum {
        BODY_NONE,
        BODY_SIZED,
        BODY_STREAMED,
        BODY_UNFRAMED,
        BODY_TUNNEL
    } body;
};

struct peer {
    const struct peer_ops *ops;
    enum side side;
    enum protocol protocol;
    int fd, gateways_fd;
    struct evbuffer *input, *output;
    size_t drip_size, drips; /* its next writes are this small, unless that is 0 */
    bool is_stalled, is_stingy, is_shutting, is_shut, has_refused;
    bool was_reset, input_ended;
    struct arrival arrivals[ARRIVALS]; /* HTTP/1 uses only the first */

    struct {
        int state;
        size_t left;
        struct call *asked[CALLS];
        size_t asked_count, answered_count;
    } h1;
    struct {
        struct nghttp2_hd_inflater *inflater;
        int32_t last_stream;
        size_t arrival_count;
        uint32_t unacknowledged;
        bool saw_preface, head_ends_stream;
    } h2;
};

struct peer_ops {
    /* False when it needs more input. */
    bool (*read)(struct peer *peer);
    void (*read_end)(struct peer *peer);
    /* False when the connection cannot take a head now. */
    bool (*send_head)(struct call *call, struct peer *peer, const struct outline *outline);
    /* Returns how much it has sent. */
    size_t (*send_data)(struct call *call, struct peer *peer, size_t size);
    void (*send_end)(struct call *call, struct peer *peer, bool with_trailers);
};

extern const struct peer_ops h1_peer_ops, h2_peer_ops;

/* For peers yet to be opened. */
extern struct peer_defaults {
    int socket_buffer;
    uint32_t max_streams;
    bool sandboxes_are_raw;
} peer_defaults;

/* Returns the gateway's end, or -1 when there are too many. */
int peer_open(enum side side, enum protocol protocol);
/* NULL when there is none. */
struct peer *peer_newest(enum side side);
/* Writes and reads what it can for every peer. Has anything moved? */
bool peers_pump(void);
void peer_close(struct peer *peer);
void peers_free(void);

/* Valid until the peer's input changes. */
struct slice peer_input(struct peer *peer);
void peer_write(struct peer *peer, struct slice bytes);

void h2_peer_greet(struct peer *peer);
void h2_peer_send_frame(struct peer *peer, uint8_t type, uint8_t flags, int32_t stream,
                        struct slice payload);
/* A frame of one 32-bit number, or of two for a GOAWAY. */
void h2_peer_send_number(struct peer *peer, uint8_t type, int32_t stream, uint32_t number);
void h2_peer_acknowledge(struct peer *peer);

#endif
