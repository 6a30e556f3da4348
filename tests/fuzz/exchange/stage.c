#include "stage.h"

#include <poll.h>
#include <signal.h>

#include "../../unit/support/fake_clock.h"
#include "base/invariant.h"
#include "base/log.h"
#include "http/options.h"
#include "memory.h"
#include "net/loop.h"
#include "proxy/proxy.h"
#include "surroundings.h"

enum {
    /* A step inside the gateway may take a few turns before any peer sees it. */
    QUIET_TURNS = 4,
    /* Each of the requests that a script can pipeline may need a few timeouts. */
    WAITS_MAX = 5000,
    HOUR_MS = 3600 * 1000,
    DESCRIPTORS_SEEN = 128,
};

struct proxy_options stage_options;

static struct proxy *proxy;
static struct http_server *server;
static size_t descriptors_before;
static bool is_draining;

static size_t count_descriptors(void)
{
    struct pollfd all[DESCRIPTORS_SEEN];
    size_t count = 0;

    for (int fd = 0; fd < DESCRIPTORS_SEEN; fd++)
        all[fd] = (struct pollfd){ .fd = fd };
    INVARIANT(poll(all, DESCRIPTORS_SEEN, 0) >= 0);
    for (int fd = 0; fd < DESCRIPTORS_SEEN; fd++)
        count += (all[fd].revents & POLLNVAL) == 0;
    return count;
}

/* The limits are small, so that a short script can reach them. */
static void set_options(void)
{
    static const struct dialect dialect;
    static const char *const domains[] = { "sbx.test" };
    static struct sink log, access_log = { .holds_json = true };

    log_use_sink(&log);
    http_options = (struct http_options){ .max_head_size = 1024,
                                          .max_head_fields = 30,
                                          .head_timeout_ms = 10000,
                                          .idle_timeout_ms = 60000,
                                          .h2_max_streams = CALLS - 1,
                                          .h2_connection_memory = 8 << 20,
                                          .h2_reset_burst = 100,
                                          .h2_reset_rate = 10 };
    stage_options = (struct proxy_options){ .dialect = &dialect,
                                            .domains = domains,
                                            .domain_count = COUNT_OF(domains),
                                            .path_routing = true,
                                            .api = { "api.test", 80 },
                                            .max_hops = 2,
                                            .max_requests = 100,
                                            .access_log = &access_log,
                                            .connect_timeout_ms = 5000,
                                            .port_wait_ms = 1000,
                                            .upstream_idle_timeout_ms = 30000,
                                            .stream_idle_timeout_ms = 90000 };
    peer_defaults = (struct peer_defaults){ .max_streams = 100 };
    buffer_set_budget(SIZE_MAX);
    conn_set_limit(SIZE_MAX);
}

void stage_open(void)
{
    signal(SIGPIPE, SIG_IGN);
    memory_take_over_libraries();
    memory = (struct memory){ 0 };
    is_draining = false;
    descriptors_before = count_descriptors();
    fake_clock_reset();
    calls_reset();
    set_options();
    INVARIANT(loop_open());
    surroundings_open();
    proxy = proxy_new(NULL, &stage_options);
    server = http_server_new(&proxy_service, proxy);
    INVARIANT(proxy != NULL && server != NULL);
}

void stage_connect(enum protocol protocol, bool expects_proxy)
{
    struct address client = address_from_ipv4((uint8_t[]){ 192, 0, 2, 1 }, 1234);
    int fd = conn_make_room(true) ? peer_open(CLIENT, protocol) : -1;

    memory.in_gateway = true;
    struct conn *conn = fd < 0 ? NULL : conn_open(fd);

    if (conn != NULL)
        http_server_accept(server, conn, &client,
                           &(struct http_entrance){ .expects_proxy = expects_proxy });
    memory.in_gateway = false;
}

void stage_settle(void)
{
    peers_pump();
    for (int quiet = 0; quiet < QUIET_TURNS; quiet = peers_pump() ? 0 : quiet + 1) {
        memory.in_gateway = true;
        loop_turn(false);
        memory.in_gateway = false;
    }
}

void stage_drain(void)
{
    if (!is_draining)
        http_server_drain(server);
    is_draining = true;
}

void stage_wait_out(void)
{
    for (int waits = 0; conn_count() > 0; waits++) {
        INVARIANT(waits < WAITS_MAX);
        fake_clock_advance(HOUR_MS);
        stage_settle();
    }
    INVARIANT(http_server_connection_count(server) == 0);
}

void stage_close(void)
{
    http_server_free(server);
    proxy_free(proxy);
    surroundings_close();
    loop_close();
    /* What a stop has cut must not look complete either. */
    while (peers_pump())
        continue;
    peers_free();
    INVARIANT(conn_count() == 0);
    INVARIANT(buffer_bytes_held() == 0);
    INVARIANT(memory.blocks_out == 0);
    INVARIANT(count_descriptors() == descriptors_before);
}
