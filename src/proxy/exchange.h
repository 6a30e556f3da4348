/* One request and its reply, from a client's stream to an upstream's, whatever either speaks.
 * dispatch.c takes it through target, access and route to an upstream stream; relay.c passes on
 * what the two streams bring; exchange.c is where it begins and where it ends.
 *
 * An exchange owns both streams, and frees itself. Only proxy/ includes this. */
#ifndef SANDGATE_PROXY_EXCHANGE_H
#define SANDGATE_PROXY_EXCHANGE_H

#include "base/buffer.h"
#include "net/loop.h"
#include "net/timer.h"
#include "proxy/journal.h"
#include "proxy/miss.h"
#include "proxy/proxy.h"
#include "proxy/sandbox.h"
#include "proxy/target.h"
#include "proxy/wake.h"

/* How much of a body is kept so that its request could be sent again. */
enum {
    REPLAY_MAX = 64 * 1024
};

struct proxy {
    const struct proxy_options *options;
    struct route_cache *routes;
    struct pool pool;
    struct journal journal;
    size_t exchange_count;
    bool is_stopping;
};

/* What an exchange needs only until its reply begins. A long stream does without it. */
struct dispatch {
    struct exchange *exchange;
    struct head *request;
    const struct http_peer *peer;
    struct buffer body; /* all of it so far, unless body_is_dropped */
    struct head *trailers;
    const struct route *route; /* held while a dial or the journal needs it */
    struct task start;
    struct route_prefetch prefetch;
    struct route_waiter lookup;
    struct miss miss;
    struct wake_waiter wake;
    struct pool_waiter connection;
    uint64_t started_us, bytes_received;
    uint64_t first_refused_at;
    uint64_t failed_address; /* a hash of where the last dial failed */
    enum failure dial_failure;
    const char *dial_detail;
    uint32_t interim_size; /* of the 1xx heads so far */
    uint8_t interim_count, moves;
    bool came_bare : 1; /* the head said that there is no body */
    bool body_is_dropped : 1;
    bool is_small : 1; /* and counted in the sandbox's awaiting_count */
    bool is_retry : 1;
    bool to_node : 1;
    bool to_remote : 1;
    struct target target;
};

struct exchange {
    struct proxy *proxy;
    struct stream *client;
    struct stream *upstream;   /* NULL until there is a connection */
    struct dispatch *dispatch; /* NULL once the reply has begun */
    struct sandbox *sandbox;   /* NULL until there is a route, and for the control plane */
    struct link sandbox_link;
    struct journal_entry *entry;
    struct timer timer; /* the pause between dials; then the limit on silence */
    bool request_ended : 1;
    bool reply_ended : 1;
    bool wants_tunnel : 1; /* so the client's bytes wait for a 101 */
    bool is_tunnel : 1;
    bool ends_upload : 1;   /* once this reply is over, the rest of the request is of no use */
    bool cut_by_status : 1; /* gRPC, which has its own way to say that a reply was cut */
};

/* While dispatching: is it a CONNECT whose next hop is the sandbox itself? */
static inline bool exchange_is_plain_tcp(const struct exchange *exchange)
{
    return !exchange->dispatch->to_node && !exchange->dispatch->to_remote &&
           head_is_connect(exchange->dispatch->request);
}

/* exchange.c */

/* The reply's status is known, which ends the dispatch. failure is NULL for an upstream's reply. */
void exchange_settle(struct exchange *exchange, unsigned status,
                     const struct failure_report *failure);
/* Closes both streams, which cuts whatever has not ended, and frees the exchange. */
void exchange_finish(struct exchange *exchange, enum ending ending, const char *why);
/* The same, after answering with an error if the reply has not begun. */
void exchange_fail(struct exchange *exchange, enum failure failure, const char *detail);

/* dispatch.c */

/* Dispatching begins at the end of the turn. False when memory has run out. */
bool dispatch_begin(struct exchange *exchange, const struct head *request,
                    const struct http_peer *peer);
/* The upstream stream is lost: sends the request again if that is safe, or else fails. */
void dispatch_recover(struct exchange *exchange, enum cut cut, const char *why);
/* Learns what it can from the final head. */
void dispatch_note_reply(struct exchange *exchange, const struct head *reply);
void dispatch_end(struct exchange *exchange);

/* carrier.c */

enum carrier carrier_choose(struct exchange *exchange, const struct route *route);
/* A node's final head, which bears on the next choices. */
void carrier_note_reply(struct sandbox *sandbox, const struct head *reply);

/* relay.c */

extern const struct stream_events client_events;
/* Takes the stream, and sends the request on it. */
void relay_begin(struct exchange *exchange, struct stream *upstream, const struct route *route);

#endif
