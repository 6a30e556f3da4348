/* The gRPC method proxy.SandboxService/ResumeSandbox on the wire. Each of its two messages has one
 * string field, so no protobuf library is needed. */
#ifndef SANDGATE_PROFILES_E2B_RESUME_RPC_H
#define SANDGATE_PROFILES_E2B_RESUME_RPC_H

#include "http/client.h"

enum grpc_code {
    GRPC_OK = 0,
    GRPC_UNKNOWN = 2,
    GRPC_INVALID_ARGUMENT = 3,
    GRPC_NOT_FOUND = 5,
    GRPC_PERMISSION_DENIED = 7,
    GRPC_RESOURCE_EXHAUSTED = 8,
    GRPC_FAILED_PRECONDITION = 9,
    GRPC_UNAVAILABLE = 14,
    GRPC_UNAUTHENTICATED = 16,
};

enum {
    RESUME_MESSAGE_SIZE = 256
};

/* What is empty is not sent. */
struct resume_request {
    struct slice id, port, traffic_token, envd_token, authorization;
};

struct resume_response {
    enum grpc_code code; /* UNAVAILABLE also when no reply came, and UNKNOWN for one not gRPC */
    char message[RESUME_MESSAGE_SIZE]; /* printable ASCII */
    struct slice address;              /* points into the reply */
};

/* As http_client_call(). */
struct http_call *resume_rpc_send(struct http_client *client, const struct resume_request *request,
                                  http_done_fn *done, void *owner);
void resume_rpc_read(const struct http_reply *reply, struct resume_response *response);

#endif
