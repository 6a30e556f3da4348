/* What the files behind conn.h share. Nothing outside net/ includes this. */
#ifndef SANDGATE_NET_CONN_PRIVATE_H
#define SANDGATE_NET_CONN_PRIVATE_H

#include <event2/event.h>
#include <event2/event_struct.h>

#include "net/conn.h"
#include "net/loop.h"

enum {
    READ_MAX = BUFFER_BULK,
    /* OpenSSL may hold most of a record from an earlier read. */
    PLAINTEXT_MAX = READ_MAX + 2 * TLS_RECORD_SIZE,
};

struct conn_batch;
struct conn_tls;

struct conn {
    const struct conn_handler *handler;
    void *owner;
    struct conn_tls *tls;
    struct conn_batch *batch;
    struct buffer wire; /* for the socket */
    struct pipe *pipe;  /* goes out after the first before_pipe bytes of wire */
    struct task flush;  /* also frees the connection, once fd is closed */
    struct task wake;
    struct link idle_link;
    uint32_t idle_since; /* the low bits of the clock */
    uint32_t before_pipe;
    int fd;
    int16_t error; /* an errno */
    bool edge_triggered : 1;
    bool blocked : 1;  /* the socket takes no more for now */
    bool was_read : 1; /* during this call of on_readable */
    bool has_sent : 1;
    bool half_closing : 1;
    bool half_closed : 1;
    bool is_bulk : 1; /* its last read was a large one */
    bool in_line : 1; /* for another, or for a step of its handshake */
    struct event event;
};

/* Stops all writing, and lets the owner read the error. */
void conn_fail(struct conn *conn, int error);
/* Closes the socket now. The connection lives on, failed, until its owner closes it. */
void conn_close_socket(struct conn *conn);
/* Offers the socket the records that have gathered, ahead of the end of the turn. */
void conn_send_sealed(struct conn *conn);
/* Owns the connection until its last bytes have arrived. */
void linger_start(struct conn *conn);
void linger_end_all(void);
void conn_count_change(int by);
/* For a readable connection in its TLS handshake: runs its wake task when its time has come. */
void handshake_join_line(struct conn *conn);

/* Takes in what the socket gave (result, and *bytes), and gives plaintext in the same form. */
enum read_result conn_tls_decrypt(struct conn *conn, enum read_result result, struct slice *bytes,
                                  char plaintext[PLAINTEXT_MAX]);
bool conn_tls_is_in_handshake(const struct conn *conn);
void conn_tls_write(struct conn *conn, struct slice bytes);
/* Plaintext that waits to fill a record. */
struct buffer *conn_tls_staged(const struct conn *conn);
/* Encrypts all that is staged. */
void conn_tls_seal(struct conn *conn);
void conn_tls_notify_close(struct conn *conn);
const char *conn_tls_error_text(const struct conn *conn);
void conn_tls_free(struct conn *conn);

#endif
