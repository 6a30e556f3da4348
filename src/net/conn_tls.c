/* TLS on a connection. OpenSSL never touches the socket: it is handed what one large read gave,
 * and its records gather with the rest of the turn's output. So it never waits to write, and never
 * hides whole records from epoll. */
#include <errno.h>
#include <openssl/err.h>
#include <openssl/ssl.h>
#include <pthread.h>
#include <sys/socket.h>

#include "base/block.h"
#include "net/conn_private.h"
#include "net/tls.h"

enum {
    BATCH_SIZE = 128 * 1024
};

struct conn_tls {
    SSL *ssl;
    struct buffer staged;
    struct slice received; /* during conn_tls_decrypt() */
    const char *error_text;
    uint32_t provoked; /* bytes that the peer made us write while it was not reading */
    bool established, peer_notified_close;
};

static BIO_METHOD *bio_method;

static int bio_read(BIO *bio, char *to, int most)
{
    struct conn_tls *tls = ((struct conn *)BIO_get_data(bio))->tls;
    struct slice piece = slice_first(tls->received, (size_t)most);

    BIO_clear_retry_flags(bio);
    if (piece.size == 0) {
        BIO_set_retry_read(bio);
        return -1;
    }
    slice_copy(to, piece);
    tls->received = slice_skip(tls->received, piece.size);
    return (int)piece.size;
}

static int bio_write(BIO *bio, const char *bytes, int size)
{
    struct conn *conn = BIO_get_data(bio);

    buffer_append(&conn->wire, (struct slice){ bytes, (size_t)size });
    return size;
}

static long bio_control(BIO *bio, int command, long number, void *pointer)
{
    return command == BIO_CTRL_FLUSH;
}

static void make_bio_method(void)
{
    bio_method = BIO_meth_new(BIO_get_new_index() | BIO_TYPE_SOURCE_SINK, "connection");
    if (bio_method == NULL)
        return;
    BIO_meth_set_read(bio_method, bio_read);
    BIO_meth_set_write(bio_method, bio_write);
    BIO_meth_set_ctrl(bio_method, bio_control);
}

static void fail(struct conn *conn)
{
    long verdict = SSL_get_verify_result(conn->tls->ssl);
    unsigned long code = ERR_peek_error();

    if (conn->tls->error_text == NULL)
        conn->tls->error_text =
            ERR_GET_REASON(code) == SSL_R_CERTIFICATE_VERIFY_FAILED && verdict != X509_V_OK
                ? X509_verify_cert_error_string(verdict)
                : ERR_reason_error_string(code);
    ERR_clear_error();
    /* The alert tells the peer why. */
    if (buffer_size(&conn->wire) > 0 && !conn->wire.failed && conn->error == 0)
        send(conn->fd, buffer_view(&conn->wire).data, buffer_size(&conn->wire), MSG_NOSIGNAL);
    conn_fail(conn, EPROTO);
}

bool conn_start_tls(struct conn *conn, SSL *ssl)
{
    static pthread_once_t once = PTHREAD_ONCE_INIT;

    pthread_once(&once, make_bio_method);
    BIO *bio = ssl == NULL || bio_method == NULL ? NULL : BIO_new(bio_method);

    conn->tls = bio == NULL ? NULL : block_zeroed(sizeof *conn->tls);
    if (conn->tls == NULL) {
        BIO_free(bio);
        SSL_free(ssl);
        ERR_clear_error();
        return false;
    }
    conn->tls->ssl = ssl;
    BIO_set_data(bio, conn);
    BIO_set_init(bio, 1);
    SSL_set_bio(ssl, bio, bio);
    if (!SSL_is_server(ssl)) {
        if (SSL_get_error(ssl, SSL_do_handshake(ssl)) != SSL_ERROR_WANT_READ)
            fail(conn);
        task_schedule(&conn->flush);
    }
    return true;
}

SSL *conn_tls(const struct conn *conn)
{
    return conn->tls == NULL ? NULL : conn->tls->ssl;
}

bool conn_tls_is_in_handshake(const struct conn *conn)
{
    return !conn->tls->established;
}

/* Returns how much plaintext there was. */
static size_t decrypt_all(struct conn *conn, char plaintext[PLAINTEXT_MAX])
{
    struct conn_tls *tls = conn->tls;
    size_t size = 0;

    do {
        int got = SSL_read(tls->ssl, plaintext + size, (int)(PLAINTEXT_MAX - size));

        if (got <= 0) {
            if ((SSL_get_shutdown(tls->ssl) & SSL_RECEIVED_SHUTDOWN) != 0 && ERR_peek_error() == 0)
                tls->peer_notified_close = true;
            else if (!SSL_want_read(tls->ssl) || ERR_peek_error() != 0)
                fail(conn);
            break;
        }
        size += (size_t)got;
    } while (tls->received.size > 0 || SSL_has_pending(tls->ssl));
    return size;
}

/* OpenSSL answers some records by itself, such as each attempt to renegotiate. No owner sees those,
 * so none would stop reading from a peer that takes none of the answers. */
static void send_answers(struct conn *conn, size_t size)
{
    if (size > 0 || conn->wire.failed)
        task_schedule(&conn->flush);
    if (conn->blocked && (conn->tls->provoked += (uint32_t)size) > TLS_RECORD_SIZE)
        conn_fail(conn, EPROTO);
}

/* Returns how much plaintext there was. */
static size_t take_input(struct conn *conn, char plaintext[PLAINTEXT_MAX])
{
    struct conn_tls *tls = conn->tls;
    size_t queued = buffer_size(&conn->wire), size = decrypt_all(conn, plaintext);

    if (!tls->established && tls_is_established(tls->ssl)) {
        tls->established = true;
        tls_forget_handshake(tls->ssl);
        /* Only the ticket is left to send. If a request is here already, it goes with the reply. */
        if (size > 0 && SSL_is_server(tls->ssl) && SSL_version(tls->ssl) == TLS1_3_VERSION)
            queued = buffer_size(&conn->wire);
    }
    send_answers(conn, size_minus(buffer_size(&conn->wire), queued));
    return size;
}

enum read_result conn_tls_decrypt(struct conn *conn, enum read_result result, struct slice *bytes,
                                  char plaintext[PLAINTEXT_MAX])
{
    struct conn_tls *tls = conn->tls;

    tls->received = *bytes;
    *bytes = (struct slice){ plaintext, 0 };
    if (result == READ_DATA && conn->error != EPROTO && !tls->peer_notified_close)
        bytes->size = take_input(conn, plaintext);
    tls->received = (struct slice){ 0 };
    if (bytes->size > 0) {
        if (tls->peer_notified_close)
            conn_resume(conn);
        return READ_DATA;
    }
    if (tls->peer_notified_close)
        return READ_END;
    if (conn->error == EPROTO)
        return READ_ERROR;
    return result == READ_DATA ? READ_WAIT : result == READ_END ? READ_TRUNCATED : result;
}

/* Bulk goes out in batches that never outgrow their memory, and are still in the CPU's cache. */
static void seal_record(struct conn *conn, struct slice bytes)
{
    size_t gathered = buffer_size(&conn->wire);

    if (bytes.size == TLS_RECORD_SIZE && gathered > TLS_RECORD_SIZE && !conn->blocked)
        buffer_reserve(&conn->wire, size_minus(BATCH_SIZE, gathered));
    if (SSL_write(conn->tls->ssl, bytes.data, (int)bytes.size) <= 0)
        fail(conn);
    else if (buffer_size(&conn->wire) + SSL3_RT_MAX_PACKET_SIZE > BATCH_SIZE)
        conn_send_sealed(conn);
}

static void seal(struct conn *conn, struct slice bytes)
{
    while (bytes.size > 0 && conn->error == 0 &&
           (SSL_get_shutdown(conn->tls->ssl) & SSL_SENT_SHUTDOWN) == 0) {
        struct slice record = slice_first(bytes, TLS_RECORD_SIZE);

        seal_record(conn, record);
        bytes = slice_skip(bytes, record.size);
    }
}

void conn_tls_seal(struct conn *conn)
{
    if (conn->tls->staged.failed)
        conn_fail(conn, ENOMEM);
    seal(conn, buffer_view(&conn->tls->staged));
    buffer_clear(&conn->tls->staged);
}

/* Records are filled, since each costs the same to start and to finish whatever its size. */
void conn_tls_write(struct conn *conn, struct slice bytes)
{
    struct buffer *staged = &conn->tls->staged;

    if (buffer_size(staged) + bytes.size >= TLS_RECORD_SIZE) {
        /* But a whole one is not copied for that. */
        size_t top_up = buffer_size(staged) == 0 || bytes.size == TLS_RECORD_SIZE
                            ? 0
                            : size_minus(TLS_RECORD_SIZE, buffer_size(staged));

        buffer_append(staged, slice_first(bytes, top_up));
        conn_tls_seal(conn);
        bytes = slice_skip(bytes, top_up);

        size_t whole_records = bytes.size - bytes.size % TLS_RECORD_SIZE;

        seal(conn, slice_first(bytes, whole_records));
        bytes = slice_skip(bytes, whole_records);
    }
    buffer_append(staged, bytes);
}

struct buffer *conn_tls_staged(const struct conn *conn)
{
    return &conn->tls->staged;
}

void conn_tls_notify_close(struct conn *conn)
{
    conn_tls_seal(conn);
    if (conn->error == 0 && SSL_is_init_finished(conn->tls->ssl) &&
        SSL_shutdown(conn->tls->ssl) < 0)
        ERR_clear_error();
}

const char *conn_tls_error_text(const struct conn *conn)
{
    return conn->tls->error_text;
}

void conn_tls_free(struct conn *conn)
{
    if (conn->tls == NULL)
        return;
    SSL_free(conn->tls->ssl);
    buffer_clear(&conn->tls->staged);
    block_free(conn->tls);
}
