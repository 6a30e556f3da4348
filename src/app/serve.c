/* The life of the process, from start to exit, as signals direct it. */
#include "app/serve.h"

#include <errno.h>
#include <event2/event.h>
#include <fcntl.h>
#include <inttypes.h>
#include <signal.h>
#include <sys/signalfd.h>
#include <unistd.h>

#include "app/commands.h"
#include "app/gateway.h"
#include "app/systemd.h"
#include "app/upgrade.h"
#include "base/clock.h"
#include "base/invariant.h"
#include "base/log.h"
#include "base/metric.h"
#include "base/sink.h"
#include "net/conn.h"
#include "net/loop.h"

enum {
    POLL_MS = 20,
    /* For handshakes that had begun when the ports were sealed: a long round trip. */
    SEAL_MS = 200,
};

METRIC(draining, "sandgate_draining", METRIC_GAUGE, "1 once the process has been told to drain.");

/* In their order. */
enum phase {
    PHASE_SUCCEEDING, /* the old process serves until we are ready */
    PHASE_SERVING,
    PHASE_DELAYING,   /* unready, so that load balancers turn away */
    PHASE_SEALED,     /* accepting the last queued connections */
    PHASE_DRAINING,   /* waiting for streams to end */
    PHASE_DELIVERING, /* waiting for their last bytes to leave */
};

struct life {
    struct gateway gateway;
    struct companion *companion;
    enum phase phase;
    struct timer step, deadline;
    struct event *signals;
    int predecessor;
    struct successor *successor;
    bool handed_over, had_terminal, failed;
    struct error *error;
};

static void enter(struct life *life, enum phase phase, uint64_t first_step_ms)
{
    life->phase = phase;
    timer_start(&life->step, first_step_ms);
}

static bool begin_listening(struct life *life)
{
    struct companion *companion = life->companion;

    return gateway_listen(&life->gateway, life->error) &&
           (companion->on_listening == NULL || companion->on_listening(companion, life->error));
}

static void succeed_when_able(struct life *life)
{
    if (admin_why_unready(life->gateway.admin) != NULL)
        return;
    if (begin_listening(life)) {
        predecessor_relieve(life->predecessor);
        life->phase = PHASE_SERVING;
    } else {
        life->failed = true;
        loop_stop();
    }
}

static void seal(struct life *life)
{
    ports_seal(&life->gateway.ports);
    enter(life, PHASE_SEALED, SEAL_MS);
}

static void drain(struct life *life)
{
    struct gateway *gateway = &life->gateway;

    workers_drain(gateway->workers);
    if (life->handed_over)
        gateway_drain_own_ports(gateway);
    ports_close(&gateway->ports, life->handed_over);
    log_info("no longer accepting; open connections: %zu",
             workers_connection_count(gateway->workers));
    enter(life, PHASE_DRAINING, 0);
}

static bool is_drained(struct life *life)
{
    return workers_connection_count(life->gateway.workers) == 0 &&
           (!life->handed_over || gateway_own_connection_count(&life->gateway) == 0);
}

static void on_step(struct timer *timer)
{
    struct life *life = CONTAINER_OF(timer, struct life, step);

    timer_start(timer, POLL_MS);
    switch (life->phase) {
    case PHASE_SUCCEEDING:
        succeed_when_able(life);
        break;
    case PHASE_SERVING:
        timer_stop(timer);
        break;
    case PHASE_DELAYING:
        seal(life);
        break;
    case PHASE_SEALED:
        if (ports_are_vacant(&life->gateway.ports))
            drain(life);
        break;
    case PHASE_DRAINING:
        if (is_drained(life) && activity_publisher_finish(life->gateway.activity)) {
            gateway_retire(&life->gateway);
            life->phase = PHASE_DELIVERING;
        }
        break;
    case PHASE_DELIVERING:
        if (conn_count() == 0)
            loop_stop();
        break;
    }
}

static void on_deadline(struct timer *timer)
{
    struct life *life = CONTAINER_OF(timer, struct life, deadline);

    log_warning("drain-timeout has passed; connections to cut: %zu",
                life->phase == PHASE_DELIVERING ? conn_count()
                                                : workers_connection_count(life->gateway.workers));
    loop_stop();
}

static void begin_shutdown(struct life *life)
{
    const struct settings *settings = life->gateway.snapshot->settings;

    successor_cancel(life->successor);
    life->successor = NULL;
    log_info("draining: unready from now on");
    metric_set(&draining, 0, 1);
    systemd_notify("STOPPING=1");
    gateway_announce_drain(&life->gateway);
    enter(life, PHASE_DELAYING, settings->drain_delay_ms);
    timer_start(&life->deadline, settings->drain_delay_ms + SEAL_MS + settings->drain_timeout_ms);
}

static void on_successor_done(void *owner, pid_t pid, const struct error *error)
{
    struct life *life = owner;

    life->successor = NULL;
    if (pid == 0) {
        log_error("the upgrade failed, and this process goes on: %s", error->text);
        return;
    }
    log_info("upgraded: process %d serves from now on", (int)pid);
    systemd_notify("MAINPID=%d", (int)pid);
    life->handed_over = true;
    timer_start(&life->deadline, life->gateway.snapshot->settings->drain_timeout_ms);
    drain(life);
}

static void begin_upgrade(struct life *life)
{
    struct gateway *gateway = &life->gateway;
    struct error error;

    if (life->successor != NULL) {
        log_warning("an upgrade is under way already");
        return;
    }
    if (!settings_use_redis(gateway->started))
        error_set(&error, "two processes cannot share the embedded store");
    else if (getpid() == 1)
        error_set(&error, "a container ends with its process 1; replace the container instead");
    else
        life->successor =
            successor_start(gateway->invocation, &gateway->ports, on_successor_done, life, &error);
    if (life->successor == NULL)
        on_successor_done(life, 0, &error);
}

static void reload(struct life *life)
{
    systemd_notify("RELOADING=1\nMONOTONIC_USEC=%" PRIu64, clock_precise_us());
    gateway_reload(&life->gateway);
    systemd_notify("READY=1");
}

/* SIGHUP also comes when a terminal is closed, which should not leave `dev` running unseen. */
static bool lost_terminal(const struct life *life)
{
    return life->gateway.started->dev && life->had_terminal && !isatty(STDOUT_FILENO);
}

static void on_signal(evutil_socket_t fd, short events, void *argument)
{
    struct life *life = argument;
    struct signalfd_siginfo info;

    if (read(fd, &info, sizeof info) != sizeof info)
        return;
    if (life->companion->on_signal != NULL) {
        if (!life->companion->on_signal(life->companion, &info))
            loop_stop();
        return;
    }
    bool asks_to_drain = info.ssi_signo == SIGTERM || info.ssi_signo == SIGQUIT;

    if (info.ssi_signo == SIGINT || lost_terminal(life) ||
        (asks_to_drain && life->phase == PHASE_SUCCEEDING))
        loop_stop();
    else if (life->phase != PHASE_SERVING)
        log_info("ignoring a signal (%s) while %s", strsignal((int)info.ssi_signo),
                 life->phase == PHASE_SUCCEEDING ? "starting" : "draining; SIGINT stops at once");
    else if (asks_to_drain)
        begin_shutdown(life);
    else if (info.ssi_signo == SIGHUP)
        reload(life);
    else
        begin_upgrade(life);
}

/* Before any thread starts, so that all of them have these blocked. */
static bool watch_signals(struct life *life)
{
    static const int handled[] = { SIGINT, SIGTERM, SIGQUIT, SIGHUP, SIGUSR2 };
    sigset_t set;

    sigemptyset(&set);
    for (size_t i = 0; i < COUNT_OF(handled); i++)
        sigaddset(&set, handled[i]);
    if (life->companion->on_signal != NULL) {
        sigaddset(&set, SIGCHLD);
        sigaddset(&set, SIGUSR1);
    }
    pthread_sigmask(SIG_BLOCK, &set, NULL);
    int fd = signalfd(-1, &set, SFD_NONBLOCK | SFD_CLOEXEC);

    if (fd >= 0)
        life->signals = event_new(loop_base(), fd, EV_READ | EV_PERSIST, on_signal, life);
    return (life->signals != NULL && event_add(life->signals, NULL) == 0) ||
           error_set(life->error, "cannot watch for signals: %s", strerror(errno));
}

static bool start(struct life *life)
{
    struct gateway *gateway = &life->gateway;

    if (!watch_signals(life) ||
        !predecessor_inherit(&life->predecessor, &gateway->ports, life->error) ||
        !systemd_inherit_ports(&gateway->ports, life->error) || !gateway_open(gateway, life->error))
        return false;
    if (life->predecessor >= 0) {
        enter(life, PHASE_SUCCEEDING, 0);
        return true;
    }
    if (!begin_listening(life))
        return false;
    systemd_notify("READY=1");
    return true;
}

bool serve(const struct invocation *invocation, const struct settings *settings,
           struct companion *companion, struct error *error)
{
    struct life life = {
        .gateway = { .invocation = invocation, .started = settings },
        .companion = companion,
        .phase = PHASE_SERVING,
        .step.fire = on_step,
        .deadline.fire = on_deadline,
        .had_terminal = isatty(STDOUT_FILENO),
        .error = error,
    };

    life.failed = !start(&life);

    struct sink *log = sink_open(fcntl(STDERR_FILENO, F_DUPFD_CLOEXEC, 0));

    log_use_sink(log);
    if (!life.failed)
        loop_run();
    timer_stop(&life.step);
    timer_stop(&life.deadline);
    successor_cancel(life.successor);
    gateway_close(&life.gateway);
    log_use_sink(NULL);
    sink_close(log);
    if (life.signals != NULL)
        event_free(life.signals);
    return !life.failed;
}

bool command_serve(const struct invocation *invocation, const struct settings *settings,
                   struct error *error)
{
    return serve(invocation, settings, &(struct companion){ 0 }, error);
}
