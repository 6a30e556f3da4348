/* A request head, a reply head or a set of trailers, the same for every HTTP version. Codecs take
 * hop-by-hop fields out as they read, and put their own in as they write.
 *
 * A head owns its array of fields and borrows all text, unless head_clone() made it. */
#ifndef SANDGATE_HTTP_HEAD_H
#define SANDGATE_HTTP_HEAD_H

#include "base/slice.h"

/* The fields that we act on, each with the spelling that HTTP/1 peers expect. */
#define FIELDS_WE_ACT_ON(X)                                                                        \
    X(ACCEPT, "Accept")                                                                            \
    X(AUTHORIZATION, "Authorization")                                                              \
    X(CDN_LOOP, "CDN-Loop")                                                                        \
    X(CONNECTION, "Connection")                                                                    \
    X(CONTENT_LENGTH, "Content-Length")                                                            \
    X(CONTENT_TYPE, "Content-Type")                                                                \
    X(COOKIE, "Cookie")                                                                            \
    X(EXPECT, "Expect")                                                                            \
    X(FORWARDED, "Forwarded")                                                                      \
    X(HOST, "Host")                                                                                \
    X(HTTP2_SETTINGS, "HTTP2-Settings")                                                            \
    X(KEEP_ALIVE, "Keep-Alive")                                                                    \
    X(ORIGIN, "Origin")                                                                            \
    X(PROXY_AUTHORIZATION, "Proxy-Authorization")                                                  \
    X(REFERER, "Referer")                                                                          \
    X(PROXY_CONNECTION, "Proxy-Connection")                                                        \
    X(SANDBOX_ID, "E2b-Sandbox-Id")                                                                \
    X(SANDBOX_PORT, "E2b-Sandbox-Port")                                                            \
    X(SET_COOKIE, "Set-Cookie")                                                                    \
    X(TE, "TE")                                                                                    \
    X(TRAFFIC_TOKEN, "E2b-Traffic-Access-Token")                                                   \
    X(TRAILER, "Trailer")                                                                          \
    X(TRANSFER_ENCODING, "Transfer-Encoding")                                                      \
    X(UPGRADE, "Upgrade")                                                                          \
    X(WEBSOCKET_ACCEPT, "Sec-WebSocket-Accept")                                                    \
    X(WEBSOCKET_EXTENSIONS, "Sec-WebSocket-Extensions")                                            \
    X(WEBSOCKET_KEY, "Sec-WebSocket-Key")                                                          \
    X(WEBSOCKET_PROTOCOL, "Sec-WebSocket-Protocol")                                                \
    X(WEBSOCKET_VERSION, "Sec-WebSocket-Version")                                                  \
    X(X_FORWARDED_FOR, "X-Forwarded-For")                                                          \
    X(X_FORWARDED_HOST, "X-Forwarded-Host")                                                        \
    X(X_FORWARDED_PREFIX, "X-Forwarded-Prefix")                                                    \
    X(X_FORWARDED_PROTO, "X-Forwarded-Proto")                                                      \
    X(X_REAL_IP, "X-Real-IP")

/* Fields that are only common. A known name needs no checking or copying. */
#define COMMON_FIELDS(X)                                                                           \
    X(ACCEPT_ENCODING, "Accept-Encoding")                                                          \
    X(ACCEPT_LANGUAGE, "Accept-Language")                                                          \
    X(ACCEPT_RANGES, "Accept-Ranges")                                                              \
    X(ACCESS_TOKEN, "X-Access-Token")                                                              \
    X(CACHE_CONTROL, "Cache-Control")                                                              \
    X(DATE, "Date")                                                                                \
    X(ETAG, "ETag")                                                                                \
    X(FETCH_DEST, "Sec-Fetch-Dest")                                                                \
    X(FETCH_MODE, "Sec-Fetch-Mode")                                                                \
    X(FETCH_SITE, "Sec-Fetch-Site")                                                                \
    X(IF_NONE_MATCH, "If-None-Match")                                                              \
    X(LAST_MODIFIED, "Last-Modified")                                                              \
    X(PRIORITY, "Priority")                                                                        \
    X(SERVER, "Server")                                                                            \
    X(USER_AGENT, "User-Agent")                                                                    \
    X(VARY, "Vary")

#define KNOWN_FIELDS(X) FIELDS_WE_ACT_ON(X) COMMON_FIELDS(X)

#define AS_FIELD_ID(id, name) FIELD_##id,
enum field_id {
    FIELD_OTHER,
    KNOWN_FIELDS(AS_FIELD_ID) FIELD_ID_COUNT
};

/* A member of a set of field IDs. */
#define FIELD_BIT(id) ((uint64_t)1 << (id))
#define LENGTH_UNKNOWN ((int64_t)-1)

struct field {
    struct slice name, value;
    enum field_id id;
};

enum http_version {
    HTTP_1_1,
    HTTP_1_0,
    HTTP_2
};

struct head {
    /* Requests. The authority is what counts: a Host field only marks its place in the order. */
    struct slice method, target, authority;
    /* Replies. */
    unsigned status;
    struct slice reason;

    enum http_version version;
    /* The protocols offered by a request, or the one chosen by a 101. */
    struct slice upgrade;
    /* What counts, too: a Content-Length field only marks its place. */
    int64_t content_length;

    /* Where most of the text lies, if that is known, so that it can be copied in one go. */
    struct slice source;
    struct field *fields;
    uint32_t count, capacity;
    uint64_t present; /* the set of the fields' IDs */
    bool failed;      /* a field was lost for lack of memory */
};

#define HEAD_EMPTY ((struct head){ .content_length = LENGTH_UNKNOWN })

/* The start of a changed copy. */
static inline struct head head_without_fields(const struct head *head)
{
    return (struct head){ head->method,  head->target,         head->authority,
                          head->status,  head->reason,         head->version,
                          head->upgrade, head->content_length, .failed = head->failed };
}

/* name must be a token. */
enum field_id field_identify(struct slice name);
/* name may be any bytes, and must match in lower case. */
enum field_id field_identify_lower_case(struct slice name);
struct slice field_name(enum field_id id);

/* For head_add_field(). */
bool head_grow(struct head *head);

static inline void head_add_field(struct head *head, struct field field)
{
    if (head->count == head->capacity && !head_grow(head))
        return;
    head->fields[head->count++] = field;
    head->present |= FIELD_BIT(field.id);
}

void head_add(struct head *head, struct slice name, struct slice value);
void head_add_known(struct head *head, enum field_id id, struct slice value);
void head_remove(struct head *head, uint64_t ids);
void head_remove_named(struct head *head, struct slice name);
/* Frees the array of fields, and leaves the head empty. */
void head_release(struct head *head);

static inline bool head_has(const struct head *head, enum field_id id)
{
    return (head->present & FIELD_BIT(id)) != 0;
}

static inline bool head_is_connect(const struct head *request)
{
    return slice_equals(request->method, SLICE("CONNECT"));
}

/* Whatever the wire says, the reply that opens a tunnel has the status 101 here. */
static inline bool head_asks_for_tunnel(const struct head *request)
{
    return request->upgrade.size > 0 || head_is_connect(request);
}

/* The first such field's value; empty when there is none. */
struct slice head_value(const struct head *head, enum field_id id);
struct slice head_value_named(const struct head *head, struct slice name);
size_t head_count(const struct head *head, enum field_id id);
/* At least as many bytes as it takes in HTTP/1, without the fields that a codec adds. */
size_t head_size(const struct head *head);

/* The source's bytes are now at the start of moved: has the head point there. */
void head_move_source(struct head *head, struct slice moved);
/* A copy that has its own text, and counts against the buffer budget. It cannot be changed. NULL
 * when memory has run out. */
struct head *head_clone(const struct head *head);
/* Accepts NULL. */
void head_free_clone(struct head *head);

/* Does the comma-separated list hold this token, in any letter case? */
bool token_list_has(struct slice list, struct slice token);
/* A reply with this status never has a body, whatever its fields say. */
bool status_forbids_body(unsigned status);
struct slice status_reason(unsigned status);

#endif
