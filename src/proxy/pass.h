/* A pass lets its bearer into one port of one private sandbox until it expires. It travels in a
 * signed link's query, and then in a cookie. Changing the sandbox's token revokes all its passes.
 */
#ifndef SANDGATE_PROXY_PASS_H
#define SANDGATE_PROXY_PASS_H

#include "base/buffer.h"
#include "http/stream.h"
#include "proxy/digest.h"
#include "proxy/target.h"

#define PASS_PARAMETER "sandgate_pass"
#define PASS_COOKIE "__Host-sandgate_pass"
/* Before the pass, in a cookie whose link was opened in a frame. */
#define PASS_FRAME_MARK "frame."

enum {
    PASS_SIZE_MAX = DECIMAL_SIZE + 1 + DIGEST_HEX_SIZE
};

struct pass_claim {
    struct slice id;
    uint16_t port;
    const uint8_t *token_digest;
    uint64_t expires; /* Unix seconds */
};

/* The result points into space. */
struct slice pass_sign(char space[PASS_SIZE_MAX], const char *secret,
                       const struct pass_claim *claim);
/* For how many more seconds the pass is good; 0 if it is not. The route must be private. */
uint64_t pass_check(struct slice pass, const struct target *target, const struct route *route,
                    const struct proxy_options *options);

/* The first pass in a request's target; empty when there is none. */
struct slice pass_in_query(struct slice target);
/* The target without any pass: itself, or else written to space. */
struct slice pass_strip_query(struct slice target, struct buffer *space);

/* Answers a navigation with a redirect that moves its pass from the URL into a cookie. */
void pass_send_trade(struct stream *client, const struct head *request, uint64_t seconds_left);

#endif
