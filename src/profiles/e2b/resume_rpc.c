#include "profiles/e2b/resume_rpc.h"

#include <arpa/inet.h>
#include <stdio.h>

#include "routes/route.h"

enum {
    /* A flag for compression, and then the length. */
    PREFIX_SIZE = 5,
    WIRE_VARINT = 0,
    WIRE_FIXED64 = 1,
    WIRE_BYTES = 2,
    WIRE_FIXED32 = 5,
    /* Field 1, a string: sandbox_id in the request, and orchestrator_ip in the response. */
    ONLY_FIELD = 1 << 3 | WIRE_BYTES,
    VARINT_MAX = 10,
    REQUEST_MAX = PREFIX_SIZE + 1 + VARINT_MAX + SANDBOX_ID_MAX,
};

static struct slice write_request(char space[REQUEST_MAX], struct slice id)
{
    char *at = space + PREFIX_SIZE;
    size_t rest = id.size;

    *at++ = ONLY_FIELD;
    for (; rest >= 0x80; rest >>= 7)
        *at++ = (char)(rest | 0x80);
    *at++ = (char)rest;
    at = slice_copy(at, id);

    uint32_t size = htonl((uint32_t)(at - space - PREFIX_SIZE));

    space[0] = 0;
    memcpy(space + 1, &size, sizeof size);
    return (struct slice){ space, (size_t)(at - space) };
}

static void add_metadata(struct head *head, struct slice name, struct slice value)
{
    if (value.size > 0)
        head_add(head, name, value);
}

struct http_call *resume_rpc_send(struct http_client *client, const struct resume_request *request,
                                  http_done_fn *done, void *owner)
{
    struct head head = { .method = SLICE("POST"),
                         .target = SLICE("/proxy.SandboxService/ResumeSandbox") };
    char space[REQUEST_MAX];

    head_add_known(&head, FIELD_CONTENT_TYPE, SLICE("application/grpc"));
    head_add_known(&head, FIELD_TE, SLICE("trailers"));
    head_add_known(&head, FIELD_USER_AGENT, SLICE("sandgate"));
    add_metadata(&head, SLICE("e2b-sandbox-request-port"), request->port);
    add_metadata(&head, SLICE("e2b-traffic-access-token"), request->traffic_token);
    add_metadata(&head, SLICE("e2b-envd-access-token"), request->envd_token);
    add_metadata(&head, SLICE("authorization"), request->authorization);

    struct http_call *call =
        head.failed
            ? NULL
            : http_client_call(client, &head, write_request(space, request->id), done, owner);

    head_release(&head);
    return call;
}

static bool take_varint(struct slice *rest, uint64_t *number)
{
    *number = 0;
    for (size_t i = 0; i < size_min(rest->size, VARINT_MAX); i++) {
        *number |= (uint64_t)(rest->data[i] & 0x7f) << (7 * i);
        if ((rest->data[i] & 0x80) == 0) {
            *rest = slice_skip(*rest, i + 1);
            return true;
        }
    }
    return false;
}

static bool take_value(struct slice *rest, uint64_t tag, struct slice *value)
{
    uint64_t type = tag % 8, size = type == WIRE_FIXED64 ? 8 : 4;

    if (type == WIRE_VARINT)
        return take_varint(rest, &size);
    if (!(type == WIRE_BYTES ? take_varint(rest, &size)
                             : type == WIRE_FIXED64 || type == WIRE_FIXED32) ||
        size > rest->size)
        return false;
    *value = slice_first(*rest, size);
    *rest = slice_skip(*rest, size);
    return true;
}

/* Passes over any field that a later API adds. */
static bool read_address(struct slice body, struct slice *address)
{
    uint32_t size;

    if (body.size < PREFIX_SIZE || body.data[0] != 0)
        return false;
    memcpy(&size, body.data + 1, sizeof size);
    body = slice_skip(body, PREFIX_SIZE);
    if (ntohl(size) != body.size)
        return false;
    while (body.size > 0) {
        struct slice value = { 0 };
        uint64_t tag;

        if (!take_varint(&body, &tag) || !take_value(&body, tag, &value))
            return false;
        if (tag == ONLY_FIELD)
            *address = value;
    }
    return true;
}

/* It comes percent-encoded, and goes on to clients and to the log. */
static void read_message(struct slice text, char message[RESUME_MESSAGE_SIZE])
{
    size_t size = 0;

    while (text.size > 0 && size < RESUME_MESSAGE_SIZE - 1) {
        char byte;

        slice_take_unescaped(&text, &byte);
        message[size++] = (char)(byte >= ' ' && byte <= '~' ? byte : '?');
    }
    while (size > 0 && message[size - 1] == ' ')
        size--;
    message[size] = '\0';
}

void resume_rpc_read(const struct http_reply *reply, struct resume_response *response)
{
    /* A reply without a message has its status in the head. */
    const struct head *end = reply->trailers != NULL ? reply->trailers : reply->head;
    uint64_t code;

    *response = (struct resume_response){ .code = GRPC_UNKNOWN };
    if (end == NULL) {
        response->code = GRPC_UNAVAILABLE;
        snprintf(response->message, RESUME_MESSAGE_SIZE, "%s", reply->failure);
    } else if (!slice_to_number(head_value_named(end, SLICE("grpc-status")), GRPC_UNAUTHENTICATED,
                                &code)) {
        snprintf(response->message, RESUME_MESSAGE_SIZE, "HTTP status %u, and no gRPC status",
                 reply->head->status);
    } else if (code == GRPC_OK && !read_address(reply->body, &response->address)) {
        snprintf(response->message, RESUME_MESSAGE_SIZE, "the response is not a valid message");
    } else {
        response->code = (enum grpc_code)code;
        read_message(head_value_named(end, SLICE("grpc-message")), response->message);
    }
}
