#include "base/sink.h"

#include <errno.h>
#include <poll.h>
#include <pthread.h>
#include <signal.h>
#include <stdlib.h>
#include <time.h>
#include <unistd.h>

#include "base/metric.h"

enum {
    BACKLOG_SIZE = 4 * 1024 * 1024,
    /* Lines gather for this long after a write, so that a busy sink makes few of them. */
    GATHER_NS = 10 * 1000 * 1000,
};

struct sink {
    pthread_t writer;
    pthread_mutex_t lock;
    pthread_cond_t has_work;
    int fd;
    bool closing, abandoned, finished;
    /* Callers fill one half while the other is written. Untouched pages cost nothing. */
    char *filling;
    size_t filled;
    char halves[2][BACKLOG_SIZE];
};

static _Atomic int64_t dropped_lines;

static int64_t read_dropped_lines(void)
{
    return dropped_lines;
}

METRIC(dropped, "sandgate_log_lines_dropped_total", METRIC_COUNTER,
       "Log lines lost because their file or pipe did not take them.", .read = read_dropped_lines);

static void drop(struct slice lines)
{
    int64_t count = 0;

    for (; lines.size > 0; count++)
        slice_split(&lines, '\n');
    dropped_lines += count;
}

static void write_all(int fd, struct slice lines)
{
    while (lines.size > 0) {
        ssize_t written = write(fd, lines.data, lines.size);

        if (written >= 0)
            lines = slice_skip(lines, (size_t)written);
        else if (errno == EAGAIN)
            poll(&(struct pollfd){ .fd = fd, .events = POLLOUT }, 1, -1);
        else if (errno != EINTR)
            break;
    }
    drop(lines);
}

static void sink_free(struct sink *sink)
{
    close(sink->fd);
    pthread_cond_destroy(&sink->has_work);
    pthread_mutex_destroy(&sink->lock);
    free(sink);
}

static void *write_until_closed(void *argument)
{
    struct sink *sink = argument;

    pthread_mutex_lock(&sink->lock);
    while (sink->filled > 0 || !sink->closing) {
        struct slice lines = { sink->filling, sink->filled };
        bool gathers = !sink->closing;

        if (lines.size == 0) {
            pthread_cond_wait(&sink->has_work, &sink->lock);
            continue;
        }
        sink->filling = sink->halves[sink->filling == sink->halves[0]];
        sink->filled = 0;
        pthread_mutex_unlock(&sink->lock);
        write_all(sink->fd, lines);
        if (gathers)
            nanosleep(&(struct timespec){ .tv_nsec = GATHER_NS }, NULL);
        pthread_mutex_lock(&sink->lock);
    }
    bool abandoned = sink->abandoned;

    sink->finished = true;
    pthread_mutex_unlock(&sink->lock);
    if (abandoned)
        sink_free(sink);
    return NULL;
}

struct sink *sink_open(int fd)
{
    struct sink *sink = fd < 0 ? NULL : calloc(1, sizeof *sink);
    sigset_t all, before;

    if (sink == NULL) {
        if (fd >= 0)
            close(fd);
        return NULL;
    }
    sink->fd = fd;
    sink->filling = sink->halves[0];
    pthread_mutex_init(&sink->lock, NULL);
    pthread_cond_init(&sink->has_work, NULL);
    sigfillset(&all);
    pthread_sigmask(SIG_SETMASK, &all, &before);
    int error = pthread_create(&sink->writer, NULL, write_until_closed, sink);

    pthread_sigmask(SIG_SETMASK, &before, NULL);
    if (error == 0)
        return sink;
    sink_free(sink);
    errno = error;
    return NULL;
}

void sink_write(struct sink *sink, struct slice lines)
{
    pthread_mutex_lock(&sink->lock);
    bool fits = lines.size <= BACKLOG_SIZE - sink->filled;

    if (fits) {
        slice_copy(sink->filling + sink->filled, lines);
        sink->filled += lines.size;
        pthread_cond_signal(&sink->has_work);
    }
    pthread_mutex_unlock(&sink->lock);
    if (!fits)
        drop(lines);
}

void sink_close(struct sink *sink)
{
    struct timespec deadline;

    if (sink == NULL)
        return;
    pthread_t writer = sink->writer;

    pthread_mutex_lock(&sink->lock);
    sink->closing = true;
    pthread_cond_signal(&sink->has_work);
    pthread_mutex_unlock(&sink->lock);
    clock_gettime(CLOCK_REALTIME, &deadline);
    deadline.tv_sec++;
    if (pthread_timedjoin_np(writer, NULL, &deadline) == 0) {
        sink_free(sink);
        return;
    }
    /* A writer that is stuck frees the sink itself, if it ever gets through. */
    pthread_detach(writer);
    pthread_mutex_lock(&sink->lock);
    bool abandoned = sink->abandoned = !sink->finished;

    pthread_mutex_unlock(&sink->lock);
    if (!abandoned)
        sink_free(sink);
}
