/* The parts of a WebSocket handshake that HTTP/1.1 has and HTTP/2 (RFC 8441) leaves out. */
#ifndef SANDGATE_HTTP_WEBSOCKET_H
#define SANDGATE_HTTP_WEBSOCKET_H

#include "http/head.h"

enum {
    WEBSOCKET_KEY_SPACE = 25
};

/* Gives the request a fresh Sec-WebSocket-Key, whose text is kept in space. */
void websocket_add_key(struct head *request, char space[WEBSOCKET_KEY_SPACE]);
/* Does the reply's Sec-WebSocket-Accept answer the request's key? */
bool websocket_is_accepted(const struct head *request, const struct head *reply);

#endif
