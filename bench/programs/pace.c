/* An HTTP/1.1 client for what wrk cannot do: send at a set rate, and keep its connections from one
 * run to the next. Every reply must be a 200 with the given body.
 *
 * It is also the node, on a listening socket that it inherits. Another process on its core would
 * hold it up for milliseconds at a time, which would drown the contender's latency.
 *
 * Usage: pace PORT CONNECTIONS REQUEST BODY LISTENER_FD HOST
 *
 * Each line "SECONDS RATE" on standard input makes a run, and is answered by "REPLIES P50 P99",
 * in microseconds. Latency counts from when a request was due, so a stall cannot hide by holding
 * up the client. At rate 0 every connection sends, and again as soon as it has its reply. */
#define _GNU_SOURCE
#include "loopback.h"

#include <math.h>
#include <stdbool.h>
#include <stdio.h>
#include <string.h>
#include <sys/prctl.h>
#include <time.h>
#include <unistd.h>

enum {
    REPLY_SECONDS = 10,
    MOST_MESSAGE_BYTES = 1024,
    /* Latencies are counted in steps of 1 %, from 1 microsecond to over 10 minutes. */
    STEPS_PER_E = 100,
    STEPS = 2048
};

struct connection {
    int fd;
    bool is_nodes;
    double due;
    size_t received;
    char message[MOST_MESSAGE_BYTES];
};

struct client {
    int poller, listener;
    const char *request, *body, *host;
    char *reply;
    size_t request_size, body_size, reply_size;
    struct connection **idle;
    size_t idle_count, count;
};

struct latencies {
    long total, in_step[STEPS];
};

static double now(void)
{
    struct timespec time;

    clock_gettime(CLOCK_MONOTONIC, &time);
    return time.tv_sec + time.tv_nsec / 1e9;
}

static void record(struct latencies *latencies, double seconds)
{
    latencies->total++;
    latencies->in_step[(int)fmin(log(fmax(seconds * 1e6, 1)) * STEPS_PER_E, STEPS - 1)]++;
}

static double quantile(const struct latencies *latencies, double share)
{
    long seen = 0;
    int step = 0;

    while (seen < share * latencies->total)
        seen += latencies->in_step[step++];
    return exp((double)step / STEPS_PER_E);
}

static struct connection *add_connection(const struct client *client, int fd, bool is_nodes)
{
    struct connection *connection = allocate(1, sizeof *connection);

    connection->fd = fd;
    connection->is_nodes = is_nodes;
    watch(client->poller, EPOLL_CTL_ADD, fd, EPOLLIN, connection);
    return connection;
}

/* Either end has then done with what it had received. */
static void send_message(struct connection *connection, const char *message, size_t size)
{
    connection->received = 0;
    if (send(connection->fd, message, size, MSG_NOSIGNAL) != (ssize_t)size)
        err(1, "send");
}

/* False when the connection has ended. */
static bool receive(struct connection *connection)
{
    ssize_t size = recv(connection->fd, connection->message + connection->received,
                        MOST_MESSAGE_BYTES - 1 - connection->received, 0);

    if (size <= 0)
        return false;
    connection->received += size;
    connection->message[connection->received] = '\0';
    return true;
}

static void serve_as_node(const struct client *client, struct connection *connection)
{
    if (!receive(connection)) {
        close(connection->fd);
        free(connection);
    } else if (strstr(connection->message, "\r\n\r\n") != NULL) {
        if (strstr(connection->message, client->host) == NULL)
            errx(1, "the node got a request without its Host: %s", connection->message);
        send_message(connection, client->reply, client->reply_size);
    }
}

static void send_request(struct client *client, double due)
{
    struct connection *connection = client->idle[--client->idle_count];

    connection->due = due;
    send_message(connection, client->request, client->request_size);
}

/* True once the reply is whole. */
static bool read_reply(const struct client *client, struct connection *connection)
{
    const char *reply = connection->message;

    if (!receive(connection))
        errx(1, "a connection ended after: %s", reply);

    const char *gap = strstr(reply, "\r\n\r\n");

    if (gap == NULL)
        return false;
    if (strncmp(reply, "HTTP/1.1 200", 12) != 0)
        errx(1, "a wrong status: %s", reply);
    if (strlen(gap + 4) < client->body_size)
        return false;
    if (strcmp(gap + 4, client->body) != 0)
        errx(1, "a wrong body: %s", reply);
    return true;
}

static int handle_events(struct client *client, double seconds, struct latencies *latencies)
{
    struct epoll_event events[EVENTS_AT_ONCE];
    struct timespec timeout = { (time_t)seconds, (long)(fmod(seconds, 1) * 1e9) };
    int count = checked(epoll_pwait2(client->poller, events, EVENTS_AT_ONCE, &timeout, NULL),
                        "epoll_pwait2");

    for (int i = 0; i < count; i++) {
        struct connection *connection = events[i].data.ptr;

        if (connection == NULL) {
            add_connection(client, checked(accept(client->listener, NULL, NULL), "accept"), true);
        } else if (connection->is_nodes) {
            serve_as_node(client, connection);
        } else if (read_reply(client, connection)) {
            if (client->idle_count == client->count)
                errx(1, "a reply that nobody asked for");
            record(latencies, now() - connection->due);
            client->idle[client->idle_count++] = connection;
        }
    }
    return count;
}

static void run(struct client *client, double seconds, double rate)
{
    struct latencies latencies = { 0 };
    double due = now(), end = due + seconds;

    while (due < end || client->idle_count < client->count) {
        double time = now();

        while (due < end && due <= time && client->idle_count > 0) {
            send_request(client, due);
            due += rate > 0 ? 1 / rate : 0;
        }
        if (rate == 0)
            due = time;
        if (rate > 0 && due < end && client->idle_count > 0)
            handle_events(client, fmax(due - now(), 0), &latencies);
        else if (handle_events(client, REPLY_SECONDS, &latencies) == 0)
            errx(1, "no reply for %d s", REPLY_SECONDS);
    }
    printf("%ld %.1f %.1f\n", latencies.total, quantile(&latencies, 0.5),
           quantile(&latencies, 0.99));
    fflush(stdout);
}

int main(int argc, char **argv)
{
    if (argc != 7)
        errx(2, "usage: pace PORT CONNECTIONS REQUEST BODY LISTENER_FD HOST");

    struct sockaddr_in to = loopback(argv[1]);
    struct client client = {
        .poller = checked(epoll_create1(0), "epoll_create1"),
        .request = argv[3],
        .request_size = strlen(argv[3]),
        .body = argv[4],
        .body_size = strlen(argv[4]),
        .listener = strtol(argv[5], NULL, 10),
        .host = argv[6],
        .count = strtoul(argv[2], NULL, 10),
    };
    double seconds, rate;

    /* By default a sleep may run 50 microseconds over, which would count as latency. */
    checked(prctl(PR_SET_TIMERSLACK, 1), "prctl");
    client.idle = allocate(client.count, sizeof *client.idle);
    while (client.idle_count < client.count)
        client.idle[client.idle_count++] = add_connection(&client, dial(&to), false);
    client.reply_size =
        checked(asprintf(&client.reply,
                         "HTTP/1.1 200 OK\r\nServer: pace\r\n"
                         "Date: Thu, 01 Jan 2026 00:00:00 GMT\r\nContent-Type: text/plain\r\n"
                         "Content-Length: %zu\r\n\r\n%s",
                         client.body_size, client.body),
                "asprintf");
    watch(client.poller, EPOLL_CTL_ADD, client.listener, EPOLLIN, NULL);
    while (scanf("%lf %lf", &seconds, &rate) == 2)
        run(&client, seconds, rate);
    return 0;
}
