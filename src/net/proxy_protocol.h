/* Parses the PROXY protocol header, versions 1 and 2, by which a load balancer names the client.
 * No I/O. */
#ifndef SANDGATE_NET_PROXY_PROTOCOL_H
#define SANDGATE_NET_PROXY_PROTOCOL_H

#include "base/address.h"

enum {
    PROXY_HEADER_MAX = 4096
};

enum proxy_header_result {
    PROXY_HEADER_OK,
    PROXY_HEADER_PARTIAL,
    PROXY_HEADER_BAD
};

/* On success sets *size, and *client unless the header names none, as in a health check. */
enum proxy_header_result proxy_header_parse(struct slice bytes, size_t *size,
                                            struct address *client);

#endif
