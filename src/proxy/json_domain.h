/* Replaces one domain in the "domain" members of JSON as it streams by, and leaves every other byte
 * as it is. Only outermost objects count, alone or in arrays: deeper ones hold users' own data. */
#ifndef SANDGATE_PROXY_JSON_DOMAIN_H
#define SANDGATE_PROXY_JSON_DOMAIN_H

#include "base/address.h"
#include "base/buffer.h"

/* Zero it, and set from and to, which it borrows. */
struct json_domain {
    struct slice from; /* in any letter case, with or without a port */
    struct slice to;

    size_t depth; /* of objects */
    enum {
        JSON_ELSEWHERE,
        JSON_AFTER_NAME,
        JSON_BEFORE_VALUE
    } place;
    bool in_string, is_escaped;
    bool is_holding; /* the start of a string that may be the name, or the domain */
    size_t held_size;
    char held[HOST_NAME_SIZE + sizeof ":65535"];
};

/* Appends what can be passed on so far; with `end`, all that is left. */
void json_domain_rewrite(struct json_domain *rewriter, struct slice bytes, bool end,
                         struct buffer *out);

#endif
