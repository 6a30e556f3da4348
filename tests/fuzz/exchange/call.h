/* What each side of a call has sent, and the verdicts on what reaches the other: it is the right
 * call's, byte for byte, and it looks complete only if it is. */
#ifndef SANDGATE_FUZZ_CALL_H
#define SANDGATE_FUZZ_CALL_H

#include "base/slice.h"

enum {
    CALLS = 10,
    PIECE_MAX = 300 * 1000,
    KEY_SPACE = 32
};

enum side {
    CLIENT,
    SANDBOX
};

enum fate {
    FATE_UNDECIDED,
    FATE_WHOLE,
    FATE_CUT
};

/* A request or a reply. */
struct message {
    struct peer *sender; /* NULL while there is no connection for it */
    int32_t stream;
    int64_t window;
    int64_t length; /* as declared, or negative */
    size_t sent;
    bool begun, ended, abandoned, has_trailers;
    bool ends_with_connection, opens_tunnel;

    /* As its receiver has seen it. */
    enum fate fate;
    unsigned status;
    bool is_gateways, trailers_arrived;
    size_t received;
};

struct call {
    struct message from[2]; /* by side */
    unsigned deliveries;
    bool is_head, is_post, is_upgrade;
    char websocket_key[KEY_SPACE];
};

/* A message on its way in. Zero it and set the side that it comes from. */
struct arrival {
    enum side from;
    struct call *call; /* NULL while unknown */
    struct call *named;
    int32_t stream;
    unsigned status;
    size_t received;
    bool has_head, is_over, is_gateways, passed_gateway, is_cut_by_status, has_trailers;
    char websocket_key[KEY_SPACE];
};

extern struct call calls[CALLS];
/* A peer has sent bytes whose meaning we do not know, so only syntax can still be judged. */
extern bool calls_are_obscured;

void calls_reset(void);
/* The next bytes of a body. */
struct slice call_next_bytes(struct call *call, enum side from, size_t size);

void arrival_field(struct arrival *arrival, struct slice name, struct slice value);
/* After the fields of any head, interim or final. */
void arrival_head(struct arrival *arrival, struct peer *receiver);
void arrival_data(struct arrival *arrival, struct slice bytes);
/* Harmless when repeated. */
void arrival_end(struct arrival *arrival, enum fate fate);

#endif
