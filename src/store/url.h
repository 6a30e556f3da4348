/* Where Redis is, as a plain value parsed from a URL:
 *
 *   redis://[USER:PASSWORD@]HOST[:PORT][/DB]
 *   unix://[USER:PASSWORD@]/PATH[?db=DB]
 *   redis+sentinel://[USER:PASSWORD@]HOST[:PORT],.../NAME[/DB][?sentinel_password=PASSWORD]
 *   redis+cluster://[USER:PASSWORD@]HOST[:PORT],...
 *
 * "rediss" in place of "redis" means TLS. */
#ifndef SANDGATE_STORE_URL_H
#define SANDGATE_STORE_URL_H

#include "base/address.h"
#include "base/error.h"

enum {
    REDIS_ENDPOINTS_MAX = 16,
    REDIS_NAME_SIZE = 256,
    REDIS_PASSWORD_SIZE = 2048,
    REDIS_ENDPOINT_TEXT_SIZE = HOST_NAME_SIZE + 8,
};

enum redis_topology {
    REDIS_SINGLE,
    REDIS_SENTINEL,
    REDIS_CLUSTER
};

struct redis_endpoint {
    char host[HOST_NAME_SIZE]; /* without brackets; the path of a Unix socket if port is 0 */
    uint16_t port;
};

/* Either may be empty. */
struct redis_login {
    char user[REDIS_NAME_SIZE];
    char password[REDIS_PASSWORD_SIZE];
};

struct redis_url {
    enum redis_topology topology;
    bool tls;
    struct redis_endpoint endpoints[REDIS_ENDPOINTS_MAX];
    size_t endpoint_count;
    struct redis_login login, sentinel_login;
    char primary_name[REDIS_NAME_SIZE]; /* as Sentinel knows it */
    uint32_t database;
};

/* The error never repeats the URL, which may hold a password. */
bool redis_url_parse(const char *text, struct redis_url *url, struct error *error);

/* False when the host is empty or too long. */
bool redis_endpoint_set(struct redis_endpoint *endpoint, struct slice host, uint16_t port);
bool redis_endpoint_equals(const struct redis_endpoint *a, const struct redis_endpoint *b);
/* Returns text. */
const char *redis_endpoint_format(const struct redis_endpoint *endpoint,
                                  char text[REDIS_ENDPOINT_TEXT_SIZE]);

#endif
