#include "peer.h"

#include <errno.h>
#include <nghttp2/nghttp2.h>
#include <sys/socket.h>
#include <unistd.h>

#include "base/invariant.h"

enum {
    PEERS_MAX = 24,
    DRIPS_MAX = 300
};

int real_setsockopt(int fd, int level, int name, const void *value,
                    socklen_t size) __asm__("__real_setsockopt");
int watched_setsockopt(int fd, int level, int name, const void *value,
                       socklen_t size) __asm__("__wrap_setsockopt");

struct peer_defaults peer_defaults;

static struct peer peers[PEERS_MAX];
static size_t peer_count;

/* A socket pair has no resets, so we note when the gateway asks for one. */
__attribute__((used)) int watched_setsockopt(int fd, int level, int name, const void *value,
                                             socklen_t size)
{
    for (size_t i = peer_count; level == SOL_SOCKET && name == SO_LINGER && i-- > 0;) {
        if (peers[i].gateways_fd == fd) {
            peers[i].was_reset = true;
            break;
        }
    }
    return real_setsockopt(fd, level, name, value, size);
}

int peer_open(enum side side, enum protocol protocol)
{
    int ends[2];

    if (peer_count == PEERS_MAX)
        return -1;
    INVARIANT(socketpair(AF_UNIX, SOCK_STREAM | SOCK_NONBLOCK, 0, ends) == 0);
    if (peer_defaults.socket_buffer > 0)
        setsockopt(ends[1], SOL_SOCKET, SO_SNDBUF, &peer_defaults.socket_buffer, sizeof(int));
    struct peer *peer = &peers[peer_count++];

    *peer = (struct peer){
        .ops = protocol == H2 ? &h2_peer_ops : &h1_peer_ops,
        .side = side,
        .protocol = side == SANDBOX && peer_defaults.sandboxes_are_raw ? RAW : protocol,
        .fd = ends[0],
        .gateways_fd = ends[1],
        .input = evbuffer_new(),
        .output = evbuffer_new(),
    };
    if (peer->protocol == H2)
        h2_peer_greet(peer);
    return ends[1];
}

struct peer *peer_newest(enum side side)
{
    for (size_t i = peer_count; i-- > 0;) {
        if (peers[i].side == side)
            return &peers[i];
    }
    return NULL;
}

struct slice peer_input(struct peer *peer)
{
    return (struct slice){ (const char *)evbuffer_pullup(peer->input, -1),
                           evbuffer_get_length(peer->input) };
}

void peer_write(struct peer *peer, struct slice bytes)
{
    if (bytes.size > 0 && !peer->is_shutting)
        evbuffer_add(peer->output, bytes.data, bytes.size);
}

static bool flush(struct peer *peer)
{
    if (evbuffer_get_length(peer->output) > 0) {
        bool drips = peer->drip_size > 0 && peer->drips++ < DRIPS_MAX;

        return evbuffer_write_atmost(peer->output, peer->fd,
                                     drips ? (ssize_t)peer->drip_size : -1) > 0;
    }
    if (!peer->is_shutting || peer->is_shut)
        return false;
    shutdown(peer->fd, SHUT_WR);
    peer->is_shut = true;
    return true;
}

static bool receive(struct peer *peer)
{
    static char bytes[64 * 1024];

    if (peer->is_stalled || peer->input_ended)
        return false;
    ssize_t size = recv(peer->fd, bytes, sizeof bytes, 0);

    if (size < 0 && errno == EAGAIN)
        return false;
    peer->input_ended = size <= 0;
    if (peer->protocol == RAW)
        return true;
    if (peer->input_ended) {
        peer->ops->read_end(peer);
        return true;
    }
    evbuffer_add(peer->input, bytes, (size_t)size);
    while (peer->ops->read(peer))
        continue;
    return true;
}

bool peers_pump(void)
{
    bool moved = false;

    for (struct peer *peer = peers; peer < peers + peer_count; peer++) {
        if (peer->fd >= 0) {
            moved |= receive(peer);
            moved |= flush(peer);
        }
    }
    return moved;
}

void peer_close(struct peer *peer)
{
    if (peer->fd < 0)
        return;
    flush(peer);
    /* Where the close is the end, the message is whatever has left by now. */
    for (struct call *call = calls; call < calls + CALLS; call++) {
        struct message *message = &call->from[peer->side];

        if (message->sender == peer && message->ends_with_connection) {
            message->sent = size_minus(message->sent, evbuffer_get_length(peer->output));
            message->ended = true;
        }
    }
    close(peer->fd);
    peer->fd = -1;
    peer->is_shutting = true;
}

void peers_free(void)
{
    for (struct peer *peer = peers; peer < peers + peer_count; peer++) {
        peer_close(peer);
        evbuffer_free(peer->input);
        evbuffer_free(peer->output);
        if (peer->h2.inflater != NULL)
            nghttp2_hd_inflate_del(peer->h2.inflater);
    }
    peer_count = 0;
}
