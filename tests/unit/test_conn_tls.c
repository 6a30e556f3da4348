/* TLS below conn.h, against OpenSSL's own client: when handshakes run, what is sent when, and what
 * an established connection keeps. Each read of a handshake takes a millisecond of fake time. */
#include "unit.h"

#include <openssl/ssl.h>
#include <sys/ioctl.h>
#include <sys/socket.h>
#include <unistd.h>

#include "base/invariant.h"
#include "net/conn.h"
#include "net/loop.h"
#include "net/tls.h"
#include "net/tls_memory.h"
#include "support/fake_clock.h"

struct pair {
    struct conn *server;
    SSL *client;
    size_t received;
    unsigned steps;
    bool echoes;
    struct task answer; /* if it has a function, that runs after each read */
};

static SSL_CTX *server_context, *client_context;
static unsigned steps;
/* What this client had been sent when the latest step of a handshake began. */
static const struct pair *watched;
static int watched_had;

static int arrived(const struct pair *pair)
{
    int size = 0;

    assert_int_equal(ioctl(SSL_get_fd(pair->client), FIONREAD, &size), 0);
    return size;
}

static void on_readable(void *owner)
{
    struct pair *pair = owner;
    struct slice bytes;

    if (!tls_is_established(conn_tls(pair->server))) {
        watched_had = watched == NULL ? 0 : arrived(watched);
        fake_clock_advance(1);
        pair->steps++;
        steps++;
    }
    if (conn_read(pair->server, BUFFER_BULK, &bytes) != READ_DATA)
        return;
    pair->received += bytes.size;
    if (pair->echoes)
        conn_write(pair->server, bytes);
    if (pair->answer.run != NULL)
        task_schedule(&pair->answer);
}

static void send_hello(struct pair *pair, int version)
{
    static const struct conn_handler handler = { .on_readable = on_readable };
    int fds[2];

    assert_int_equal(socketpair(AF_UNIX, SOCK_STREAM | SOCK_NONBLOCK, 0, fds), 0);
    *pair = (struct pair){ conn_open(fds[0]), SSL_new(client_context) };
    conn_set_handler(pair->server, &handler, pair);
    assert_true(conn_start_tls(pair->server, tls_accept(server_context)));
    SSL_set_fd(pair->client, fds[1]);
    SSL_set_max_proto_version(pair->client, version);
    assert_int_equal(SSL_connect(pair->client), -1);
}

static void establish(struct pair *pair, int version)
{
    char byte;

    send_hello(pair, version);
    for (int flight = 0; flight < 2; flight++) {
        loop_turn(false);
        assert_int_equal(SSL_read(pair->client, &byte, 1), -1);
    }
    loop_turn(false);
    assert_true(tls_is_established(pair->client) && tls_is_established(conn_tls(pair->server)));
    pair->echoes = true;
}

static void assert_echoes(struct pair *pair)
{
    char reply[8] = "";

    assert_int_equal(SSL_write(pair->client, "ping", 4), 4);
    loop_turn(false);
    assert_int_equal(SSL_read(pair->client, reply, sizeof reply - 1), 4);
    assert_string_equal(reply, "ping");
}

static void close_pairs(struct pair *pairs, size_t count)
{
    for (size_t i = 0; i < count; i++) {
        conn_close(pairs[i].server, CONN_DROP);
        close(SSL_get_fd(pairs[i].client));
        SSL_free(pairs[i].client);
    }
    loop_turn(false);
}

static void send_hellos(struct pair *pairs, size_t count)
{
    steps = 0;
    for (size_t i = 0; i < count; i++)
        send_hello(&pairs[i], TLS1_3_VERSION);
}

static void a_burst_of_handshakes_takes_turns_behind_an_open_stream(void **state)
{
    struct pair terminal, burst[10];

    establish(&terminal, TLS1_3_VERSION);
    send_hellos(burst, COUNT_OF(burst));
    watched = &terminal;
    for (unsigned turn = 1; turn <= COUNT_OF(burst); turn++) {
        assert_echoes(&terminal);
        assert_int_equal(steps, turn);
        assert_true(watched_had > 0);
    }
    watched = NULL;
    /* They were not listened to while they waited. */
    for (size_t i = 0; i < COUNT_OF(burst); i++) {
        assert_int_equal(SSL_connect(burst[i].client), 1);
        loop_turn(false);
        assert_true(tls_is_established(conn_tls(burst[i].server)));
    }
    close_pairs(burst, COUNT_OF(burst));
    close_pairs(&terminal, 1);
}

static void answer_ping(struct task *task)
{
    conn_write(CONTAINER_OF(task, struct pair, answer)->server, SLICE("ping"));
}

/* That is how HTTP/2 sends. */
static void handshakes_also_wait_for_what_a_task_writes(void **state)
{
    struct pair terminal, burst[3];

    establish(&terminal, TLS1_3_VERSION);
    terminal.echoes = false;
    terminal.answer.run = answer_ping;
    send_hellos(burst, COUNT_OF(burst));
    watched = &terminal;
    for (unsigned turn = 1; turn <= COUNT_OF(burst); turn++) {
        assert_echoes(&terminal);
        assert_int_equal(steps, turn);
        assert_true(watched_had > 0);
    }
    watched = NULL;
    close_pairs(burst, COUNT_OF(burst));
    close_pairs(&terminal, 1);
}

static void a_busy_thread_gives_handshakes_a_third_of_its_time(void **state)
{
    struct pair burst[10];

    send_hellos(burst, COUNT_OF(burst));
    loop_turn(false);
    fake_clock_advance(8);
    loop_turn(false);
    assert_int_equal(steps, 1 + 4);
    close_pairs(burst, COUNT_OF(burst));
}

static void a_handshake_that_has_begun_goes_first(void **state)
{
    struct pair first, burst[3];

    send_hello(&first, TLS1_3_VERSION);
    loop_turn(false);
    send_hellos(burst, COUNT_OF(burst));
    loop_turn(false);
    assert_int_equal(SSL_connect(first.client), 1);
    loop_turn(false);
    assert_true(tls_is_established(conn_tls(first.server)));
    assert_int_equal(steps, 2);
    close_pairs(burst, COUNT_OF(burst));
    close_pairs(&first, 1);
}

static void handshakes_that_never_finish_do_not_keep_new_ones_out(void **state)
{
    /* A record of 16 KiB, whose bytes then come one at a time. */
    static const char record_header[] = { SSL3_RT_HANDSHAKE, 3, 3, 0x40, 0 };
    struct pair slow[2], newcomer;

    for (size_t i = 0; i < COUNT_OF(slow); i++) {
        send_hello(&slow[i], TLS1_2_VERSION);
        loop_turn(false);
        assert_int_equal(write(SSL_get_fd(slow[i].client), record_header, sizeof record_header),
                         sizeof record_header);
    }
    send_hello(&newcomer, TLS1_3_VERSION);
    for (int turn = 0; turn < 10; turn++) {
        for (size_t i = 0; i < COUNT_OF(slow); i++)
            assert_int_equal(write(SSL_get_fd(slow[i].client), "", 1), 1);
        loop_turn(false);
    }
    assert_int_equal(newcomer.steps, 1);
    close_pairs(slow, COUNT_OF(slow));
    close_pairs(&newcomer, 1);
}

static void closing_leaves_the_line(void **state)
{
    struct pair burst[6];

    send_hellos(burst, COUNT_OF(burst));
    loop_turn(false);
    loop_turn(false);
    close_pairs(&burst[2], 3);
    assert_int_equal(burst[2].steps + burst[3].steps + burst[4].steps, 0);
    assert_int_equal(burst[5].steps, 1);
    close_pairs(&burst[5], 1);
    close_pairs(burst, 2);
}

static void the_ticket_waits_for_the_reply_only_if_a_request_has_come(void **state)
{
    struct pair pairs[2], *silent = &pairs[0], *asking = &pairs[1];
    char reply[8];

    for (size_t i = 0; i < COUNT_OF(pairs); i++) {
        send_hello(&pairs[i], TLS1_3_VERSION);
        loop_turn(false);
        assert_int_equal(SSL_connect(pairs[i].client), 1);
        if (&pairs[i] == asking)
            assert_int_equal(SSL_write(asking->client, "ping", 4), 4);
        loop_turn(false);
    }
    assert_int_equal(asking->received, 4);
    assert_int_equal(arrived(asking), 0);
    conn_write(asking->server, SLICE("pong"));
    loop_turn(false);
    assert_int_equal(SSL_read(asking->client, reply, sizeof reply), 4);
    assert_true(SSL_SESSION_has_ticket(SSL_get_session(asking->client)));
    assert_int_equal(SSL_read(silent->client, reply, sizeof reply), -1);
    assert_true(SSL_SESSION_has_ticket(SSL_get_session(silent->client)));
    close_pairs(pairs, COUNT_OF(pairs));
}

static void assert_empty(EVP_PKEY *key)
{
    unsigned char *encoded = NULL;

    assert_true(key == NULL || EVP_PKEY_get1_encoded_public_key(key, &encoded) == 0);
    EVP_PKEY_free(key);
}

static void the_exchanged_keys_are_forgotten_and_not_missed(void **state)
{
    for (int version = TLS1_2_VERSION; version <= TLS1_3_VERSION; version++) {
        struct pair pair;
        EVP_PKEY *ours = NULL, *theirs = NULL;

        establish(&pair, version);
        if (version == TLS1_3_VERSION)
            assert_true(SSL_key_update(pair.client, SSL_KEY_UPDATE_REQUESTED));
        assert_echoes(&pair);
        assert_echoes(&pair);
        SSL_get_tmp_key(conn_tls(pair.server), &ours);
        SSL_get_peer_tmp_key(conn_tls(pair.server), &theirs);
        assert_empty(ours);
        assert_empty(theirs);
        close_pairs(&pair, 1);
    }
}

static void bulk_leaves_before_the_turn_ends_and_arrives_whole(void **state)
{
    static char sent[1000 * 1000], received[sizeof sent];
    struct pair pair;
    uint64_t seed = 1;
    size_t size = 0;

    for (size_t i = 0; i < sizeof sent; i++)
        sent[i] = (char)random_below(&seed, 256);
    establish(&pair, TLS1_3_VERSION);
    assert_echoes(&pair);
    for (struct slice left = { sent, sizeof sent }; left.size > 0;) {
        struct slice piece = slice_first(left, random_below(&seed, 70000));

        conn_write(pair.server, piece);
        left = slice_skip(left, piece.size);
    }
    assert_true(arrived(&pair) > 0);
    for (int turn = 0; turn < 1000 && size < sizeof sent; turn++) {
        size_t got = 0;

        SSL_read_ex(pair.client, received + size, sizeof received - size, &got);
        size += got;
        loop_turn(false);
    }
    assert_memory_equal(received, sent, sizeof sent);
    close_pairs(&pair, 1);
}

static void recycled_memory_is_aligned_and_apart(void **state)
{
    struct {
        char *bytes;
        size_t size;
    } held[64] = { 0 };
    uint64_t seed = 2;

    for (int round = 0; round < 5000; round++) {
        size_t slot = random_below(&seed, COUNT_OF(held)), size = 1 + random_below(&seed, 2200);
        size_t kept = size_min(size, held[slot].size);

        if (random_below(&seed, 4) > 0) {
            OPENSSL_free(held[slot].bytes);
            held[slot].bytes = NULL;
            kept = 0;
        }
        char *bytes = held[slot].bytes = OPENSSL_realloc(held[slot].bytes, size);

        assert_int_equal((uintptr_t)bytes % _Alignof(max_align_t), 0);
        for (size_t i = 0; i < kept; i++)
            assert_int_equal(bytes[i], slot);
        memset(bytes, (int)slot, held[slot].size = size);
    }
    for (size_t slot = 0; slot < COUNT_OF(held); slot++)
        OPENSSL_free(held[slot].bytes);
}

static int open_world(void **state)
{
    EVP_PKEY *key = EVP_EC_gen("P-256");
    X509 *certificate = X509_new();

    X509_gmtime_adj(X509_getm_notBefore(certificate), 0);
    X509_gmtime_adj(X509_getm_notAfter(certificate), 60);
    server_context = SSL_CTX_new(TLS_server_method());
    client_context = SSL_CTX_new(TLS_client_method());
    bool ok = X509_set_pubkey(certificate, key) && X509_sign(certificate, key, EVP_sha256()) &&
              SSL_CTX_use_cert_and_key(server_context, certificate, key, NULL, 1) && loop_open();

    X509_free(certificate);
    EVP_PKEY_free(key);
    return ok ? 0 : -1;
}

static int close_world(void **state)
{
    SSL_CTX_free(server_context);
    SSL_CTX_free(client_context);
    loop_close();
    return 0;
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_burst_of_handshakes_takes_turns_behind_an_open_stream),
        cmocka_unit_test(handshakes_also_wait_for_what_a_task_writes),
        cmocka_unit_test(a_busy_thread_gives_handshakes_a_third_of_its_time),
        cmocka_unit_test(a_handshake_that_has_begun_goes_first),
        cmocka_unit_test(handshakes_that_never_finish_do_not_keep_new_ones_out),
        cmocka_unit_test(closing_leaves_the_line),
        cmocka_unit_test(the_ticket_waits_for_the_reply_only_if_a_request_has_come),
        cmocka_unit_test(the_exchanged_keys_are_forgotten_and_not_missed),
        cmocka_unit_test(bulk_leaves_before_the_turn_ends_and_arrives_whole),
        cmocka_unit_test(recycled_memory_is_aligned_and_apart),
    };

    tls_memory_install();
    return cmocka_run_group_tests(tests, open_world, close_world);
}
