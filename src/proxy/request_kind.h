/* What a request's head says about the kind of client and call. */
#ifndef SANDGATE_PROXY_REQUEST_KIND_H
#define SANDGATE_PROXY_REQUEST_KIND_H

#include "http/head.h"

bool request_is_grpc(const struct head *request);
bool request_is_grpc_web(const struct head *request);
bool request_is_connect_stream(const struct head *request);
/* A browser is loading a page for a person to see. */
bool request_is_navigation(const struct head *request);
bool request_is_preflight(const struct head *request);
bool request_is_idempotent(const struct head *request);

#endif
