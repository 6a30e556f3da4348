/* Every error that the gateway itself gives, in one table, and the forms in which it is sent. */
#ifndef SANDGATE_PROXY_FAILURE_H
#define SANDGATE_PROXY_FAILURE_H

#include "base/buffer.h"
#include "http/stream.h"

/* ID, reason, status, RFC 9209 type, message.
 * E2B's SDKs take any 502 for a dead sandbox, so trouble of our own is never one. They also match
 * the messages of NOT_FOUND and PORT_NOT_OPEN. */
#define FAILURES(X)                                                                                \
    X(BAD_REQUEST, "bad_request", 400, "http_request_error", "The request is not valid HTTP")      \
    X(BAD_HOST, "bad_host", 400, "http_request_error",                                             \
      "The host names no sandbox; expected <port>-<sandboxID>.<domain>")                           \
    X(BAD_ID, "bad_sandbox_id", 400, "http_request_error", "The sandbox ID is not valid")          \
    X(BAD_PORT, "bad_port", 400, "http_request_error",                                             \
      "The sandbox port is not valid; expected a number from 1 to 65535")                          \
    X(MISSING_HEADER, "missing_routing_header", 400, "http_request_error",                         \
      "E2b-Sandbox-Id and E2b-Sandbox-Port must both be given, once each")                         \
    X(UNAUTHORIZED, "unauthorized", 401, "http_request_denied",                                    \
      "The access token is missing or wrong")                                                      \
    X(TOKEN_MISSING, "token_missing", 403, "http_request_denied",                                  \
      "The sandbox is private, and the header e2b-traffic-access-token is missing")                \
    X(TOKEN_WRONG, "token_invalid", 403, "http_request_denied",                                    \
      "The sandbox is private, and the header e2b-traffic-access-token is invalid")                \
    X(ADDRESS_FORBIDDEN, "address_forbidden", 403, "destination_ip_prohibited",                    \
      "The route leads to an address that the gateway does not dial")                              \
    X(CROSS_SITE, "cross_site", 403, "http_request_denied",                                        \
      "Pages of other sites may not use this gateway unless --allow-origin names them")            \
    X(PASS_REFUSED, "link_invalid", 403, "http_request_denied",                                    \
      "The sandbox is private, and its signed link or cookie is not valid")                        \
    X(TCP_FORBIDDEN, "tcp_forbidden", 403, "http_request_denied", "CONNECT is not allowed")        \
    X(RESUME_REFUSED, "resume_refused", 403, "http_request_denied",                                \
      "The sandbox is paused, and may not be resumed")                                             \
    X(RESERVED_PATH, "reserved_path", 404, "http_request_denied",                                  \
      "This endpoint is reserved for the control plane")                                           \
    X(REQUEST_TIMEOUT, "request_timeout", 408, "http_request_error", "The request was too slow")   \
    X(TRANSITIONING, "sandbox_transitioning", 409, "destination_unavailable",                      \
      "The sandbox is still transitioning. Try again in a moment.")                                \
    X(TARGET_TOO_LONG, "target_too_long", 414, "http_request_error", "The URL is too long")        \
    X(WRONG_DOMAIN, "wrong_domain", 421, "destination_not_found",                                  \
      "The host is not in a domain that this gateway serves")                                      \
    X(TOO_MANY_REQUESTS, "too_many_requests", 429, "connection_limit_reached",                     \
      "The sandbox has too many requests in flight")                                               \
    X(RESUME_LIMITED, "resume_limited", 429, "http_request_denied",                                \
      "The sandbox is paused, and a limit keeps it from being resumed")                            \
    X(HEAD_TOO_LARGE, "head_too_large", 431, "http_request_error", "The request is over a limit")  \
    X(NOT_IMPLEMENTED, "not_implemented", 501, "http_request_error",                               \
      "The request is not supported")                                                              \
    X(NOT_FOUND, "sandbox_not_found", 502, "destination_not_found", "The sandbox was not found")   \
    X(PORT_NOT_OPEN, "port_not_open", 502, "connection_refused",                                   \
      "The sandbox is running but port is not open")                                               \
    X(UPSTREAM_BROKE, "upstream_broke", 502, "connection_terminated",                              \
      "The sandbox did not answer")                                                                \
    X(BAD_REPLY, "bad_upstream_reply", 502, "http_protocol_error",                                 \
      "The sandbox's reply is not valid")                                                          \
    X(UPSTREAM_TLS, "upstream_tls", 502, "tls_protocol_error", "TLS to the sandbox failed")        \
    X(STORE_UNAVAILABLE, "store_unavailable", 503, "proxy_internal_error",                         \
      "The routing table cannot be reached")                                                       \
    X(RECORD_UNREADABLE, "record_unreadable", 503, "proxy_configuration_error",                    \
      "The sandbox's route cannot be used")                                                        \
    X(NODE_UNREACHABLE, "node_unreachable", 503, "destination_unavailable",                        \
      "The sandbox's node cannot be reached")                                                      \
    X(REMOTE_UNREACHABLE, "remote_unreachable", 503, "destination_unavailable",                    \
      "The remote gateway cannot be reached")                                                      \
    X(API_UNREACHABLE, "api_unreachable", 503, "destination_unavailable",                          \
      "The control plane cannot be reached")                                                       \
    X(PAUSED, "sandbox_paused", 503, "destination_unavailable", "The sandbox is paused")           \
    X(WAKING, "sandbox_waking", 503, "destination_unavailable", "The sandbox is waking up")        \
    X(RESUME_FAILED, "resume_failed", 503, "destination_unavailable",                              \
      "The sandbox is paused, and could not be resumed")                                           \
    X(NOT_READY, "not_ready", 503, "proxy_internal_error", "The gateway is not ready")             \
    X(OVERLOADED, "overloaded", 503, "connection_limit_reached", "The gateway is overloaded")      \
    X(UPSTREAM_SILENT, "upstream_silent", 504, "http_response_timeout",                            \
      "The sandbox stayed silent for too long")                                                    \
    X(BAD_VERSION, "version_not_supported", 505, "http_request_error",                             \
      "The HTTP version is not supported")                                                         \
    X(LOOP, "loop_detected", 508, "proxy_loop_detected",                                           \
      "The request keeps coming back to the gateway")

#define AS_FAILURE_ID(id, ...) FAILURE_##id,
enum failure {
    FAILURE_NONE,
    FAILURES(AS_FAILURE_ID) FAILURE_COUNT
};

struct failure_info {
    const char *reason;
    unsigned status;
    const char *proxy_status;
    const char *message;
};

enum {
    REQUEST_ID_SIZE = 16,
    FAILURE_MESSAGE_SIZE = 400
};

struct failure_report {
    enum failure failure;
    const char *detail; /* our own words, added to the message; may be NULL */
    struct slice sandbox_id;
    uint16_t port;
    char request_id[REQUEST_ID_SIZE];
    const struct proxy_options *options; /* for a page's advice; may be NULL */
};

/* In the order in which they are tried on a request. */
enum failure_form {
    FORM_PREFLIGHT,
    FORM_GRPC,
    FORM_CONNECT, /* the end of a Connect stream */
    FORM_PAGE,
    FORM_JSON,
    FORM_OWN, /* a dialect has written content_type and body */
};

/* How an error is put. A dialect gets ours, and changes what it will. */
struct failure_wording {
    enum failure_form form;
    unsigned status;
    char message[FAILURE_MESSAGE_SIZE];
    const char *retry_after; /* sent with 429 and 503 */
    const char *grpc_status; /* NULL for the one that goes with the status */
    struct slice content_type;
    struct buffer body;
};

struct dialect;

const struct failure_info *failure_info(enum failure failure);
/* For a status with which an HTTP server refuses a request. */
enum failure failure_of_refusal(unsigned status);

/* Sends a whole reply, in the form that this request's sender can read. Returns the status that it
 * stands for. */
unsigned failure_send(struct stream *client, const struct head *request,
                      const struct failure_report *report, const struct dialect *dialect);
/* Ends a gRPC reply that has begun with the status UNAVAILABLE. */
void failure_end_grpc(struct stream *client);

#endif
