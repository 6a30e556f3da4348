/* The http and https URLs of the servers that we call. */
#ifndef SANDGATE_HTTP_URL_H
#define SANDGATE_HTTP_URL_H

#include "base/address.h"
#include "base/buffer.h"

struct http_origin {
    char host[HOST_NAME_SIZE]; /* empty when unset; an IPv6 address has no brackets */
    uint16_t port;
    bool tls;
};

struct http_url {
    struct http_origin origin;
    const char *path;
};

/* With no user or password. The host is folded to lower case, and the path points into the text. */
bool http_url_parse(const char *text, struct http_url *url);

enum {
    HTTP_AUTHORITY_SIZE = HOST_NAME_SIZE + sizeof "[]:65535"
};

/* Without the scheme's own port, which some virtual hosts would not match. Returns text. */
const char *http_authority_format(const char *host, uint16_t port, bool tls,
                                  char text[HTTP_AUTHORITY_SIZE]);

/* Percent-encodes all but letters, digits and "-._~". */
void url_append_escaped(struct buffer *url, struct slice text);

#endif
