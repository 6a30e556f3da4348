/* The parts of the Redis backend, and what they share:
 *
 *   redis.c           sends each call to its server, retries it, and sums up the status
 *   redis_command.c   turns calls into commands, and replies into results
 *   redis_server.c    one primary: the connection for calls, and its heartbeat
 *   redis_notices.c   that primary's second connection, for change notices
 *   redis_sentinel.c, redis_cluster.c   find out which servers there are
 *
 * Nothing outside store/ includes this. */
#ifndef SANDGATE_STORE_REDIS_H
#define SANDGATE_STORE_REDIS_H

#include "net/loop.h"
#include "store/backend.h"
#include "store/redis_link.h"
#include "store/slot.h"

struct redis_notices {
    struct redis_link link;
    enum notice_mode mode;
    struct redis_request request;
    uint64_t asked_at, checked_at;
};

struct redis_server {
    struct link sibling;
    struct redis *redis;
    struct redis_endpoint endpoint;
    struct redis_link link;
    struct redis_notices notices;

    bool healthy;   /* by its own word, at the last heartbeat on this connection */
    bool confirmed; /* by Sentinel, where there is one */
    bool failed;    /* since the last review, an attempt to make it healthy has failed */
    bool was_primary;
    uint64_t history; /* a digest that changes when data may have been lost */
    uint64_t lineage; /* see struct store_value */
    struct timer pulse;
    struct redis_request heartbeat;
    uint64_t connected_us, asked_at, checked_at;

    uint16_t first_slot;    /* SLOT_COUNT when it has none */
    uint64_t redirected_at; /* when a call was last sent on to it */
};

/* How servers are found. Only open and route are required. */
struct redis_finder {
    bool (*open)(struct redis *redis);
    void (*close)(struct redis *redis);
    /* NULL while that is not known. */
    struct redis_server *(*route)(struct redis *redis, uint16_t slot);
    /* What was found is in doubt: ask again soon. */
    void (*doubt)(struct redis *redis);
    /* The only place where servers are closed. False while some keys have no server. */
    bool (*review)(struct redis *redis);
    /* Has what was found been confirmed after this time? Only for servers that go on answering
     * for keys that are no longer theirs. */
    bool (*is_confirmed_since)(const struct redis *redis, uint64_t since_us);
};

struct redis {
    struct store store;
    const struct redis_finder *finder;
    struct sentinels *sentinels;
    struct cluster *cluster;
    struct link servers;
    struct link waiting; /* calls that have no usable server yet, or no confirmed answer */
    struct link refused; /* calls that are about to be told that they are not valid */
    struct task review;
    struct timer review_later;
    bool outage_was_logged;
    uint64_t trouble_logged_at;
};

struct redis_call {
    struct store_call call;
    struct redis *redis;
    struct redis_request request;
    struct timer deadline;
    struct redis_server *server; /* where it was sent last */
    uint64_t missed_us; /* when that server said "absent", while this waits to be confirmed */
    uint16_t slot;
    uint8_t redirects, losses;
    bool asking;      /* the key is on its way to that server */
    bool with_script; /* the server did not know the script by its digest */
};

extern const struct redis_finder sentinel_finder, cluster_finder;

/* Something changed: at the end of the turn, look at the servers and the waiting calls again. */
void redis_review_soon(struct redis *redis);
/* Records why a server is of no use, and logs that at a bounded rate. */
void redis_note_trouble(struct redis *redis, const struct redis_endpoint *endpoint,
                        const char *why);
void redis_note_data_loss(struct redis *redis);
void redis_doubt(struct redis *redis);
/* The only server, or NULL; not for a cluster. */
struct redis_server *redis_only_server(struct redis *redis, uint16_t slot);
/* Sets up a link as every one of this store's is. */
void redis_prepare_link(struct redis *redis, struct redis_link *link,
                        const struct redis_link_events *events,
                        const struct redis_endpoint *endpoint);
/* Closes the server, after taking the waiting calls off it. */
void redis_retire(struct redis_server *server);

/* Joins redis->servers. NULL when memory has run out. */
struct redis_server *redis_server_open(struct redis *redis, const struct redis_endpoint *endpoint);
void redis_server_close(struct redis_server *server);
bool redis_server_is_usable(const struct redis_server *server);
void redis_server_check_soon(struct redis_server *server);
void redis_server_before_read(struct redis_server *server);

void redis_notices_start(struct redis_server *server);
/* Pings, or now and then asks a server that refused again. False if the last ping is still out. */
bool redis_notices_beat(struct redis_server *server);

/* Sets the call's slot. False for a scan whose cursor is not ours. */
bool redis_command_locate(struct redis_call *call);
void redis_command_send(struct redis_call *call);
/* For both, none of the replies is an error. The second ends a call that did find its key. */
bool redis_command_missed(const struct redis_call *call, redisReply **replies);
void redis_command_finish(struct redis_call *call, redisReply **replies);

/* The server that a MOVED or ASK error names; NULL if it names none, or memory has run out. */
struct redis_server *cluster_follow(struct redis_server *from, const redisReply *error);

#endif
