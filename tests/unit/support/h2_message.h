/* Makes up one HTTP/2 message on stream 1: a valid one, which may then be spoilt in a few places.
 */
#ifndef SANDGATE_TESTS_H2_MESSAGE_H
#define SANDGATE_TESTS_H2_MESSAGE_H

#include "base/buffer.h"

struct message_field {
    struct slice name, value;
};

struct message_frame {
    bool is_data, ends, is_padded, is_continued;
    size_t size; /* of its data, or the number of its fields */
    struct message_field fields[16];
};

struct message {
    bool is_request, is_spoilt;
    const char *method; /* for a reply, of the request that it answers */
    size_t count;
    struct message_frame frames[16];
};

/* Some of the fields that spoil a message are longer than this. */
enum {
    MESSAGE_HEAD_MAX = 512
};

void message_generate(struct message *message, bool is_request, uint64_t *seed);
/* The first such field's value; empty when there is none. */
struct slice message_value(const struct message_frame *frame, const char *name);
void message_drop_fields(struct message_frame *frame, const char *name);
/* All that a peer sends, from the start of the connection. The caller clears the result. */
struct buffer message_encode(const struct message *message);
void message_print(const struct message *message);

#endif
