/* The kinds of value that a setting can have, and how each is read from text. */
#ifndef SANDGATE_APP_VALUE_H
#define SANDGATE_APP_VALUE_H

#include "base/address.h"
#include "base/error.h"
#include "http/url.h"

struct value_type {
    const char *placeholder; /* for help */
    size_t size;
    /* May tidy the text in place, and the value may point into it. The error says what was
     * expected, and does not repeat the text. */
    bool (*parse)(char *text, void *value, struct error *error);
};

struct endpoint {
    /* The second is the IPv6 twin of `localhost` or `*`, which the machine may lack. */
    struct address addresses[2];
    size_t count; /* 0 for `off` */
    bool expects_proxy;
};

enum {
    SIGNING_SECRET_MIN = 32
};

/* uint64_t; durations are in milliseconds. */
extern const struct value_type value_count, value_size, value_duration;
/* const char * */
extern const struct value_type value_name, value_file, value_log, value_domain, value_web_origin;
extern const struct value_type value_header_secret, value_signing_secret, value_certificates,
    value_text;
/* struct endpoint; only the first takes `+proxy`, and only the second `off`. */
extern const struct value_type value_listener, value_admin_listener;
extern const struct value_type value_token;       /* const char * */
extern const struct value_type value_boolean;     /* bool */
extern const struct value_type value_address;     /* struct address */
extern const struct value_type value_network;     /* struct network */
extern const struct value_type value_http_origin; /* struct http_origin */
extern const struct value_type value_http_url;    /* struct http_url */
extern const struct value_type value_redis_url;   /* struct redis_url */
extern const struct value_type value_profile;     /* const struct platform * */
extern const struct value_type value_protocol;    /* enum route_protocol */

#endif
