/* A real redis-server on a Unix socket, and store calls that wait for their replies. */
#ifndef SANDGATE_TESTS_STORE_FIXTURE_H
#define SANDGATE_TESTS_STORE_FIXTURE_H

#include "unit.h"

#include <ftw.h>
#include <hiredis.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

#include "base/clock.h"
#include "net/loop.h"
#include "store/store.h"

enum {
    PATIENCE_MS = 15000,
    PATH_SIZE = 100
};

static inline uint64_t now_ms(void)
{
    return clock_precise_us() / 1000;
}

static inline void turn_before(uint64_t deadline, const char *condition)
{
    if (now_ms() > deadline)
        fail_msg("waited in vain for %s", condition);
    loop_turn(false);
    usleep(50);
}

#define WAIT_FOR(condition)                                                                        \
    for (uint64_t deadline = now_ms() + PATIENCE_MS; !(condition);)                                \
    turn_before(deadline, #condition)

static inline void run_for(uint64_t duration_ms)
{
    uint64_t end = now_ms() + duration_ms;

    WAIT_FOR(now_ms() >= end);
}

static inline void make_directory(char path[PATH_SIZE])
{
    snprintf(path, PATH_SIZE, "/tmp/sandgate-test-XXXXXX");
    assert_non_null(mkdtemp(path));
}

static inline int remove_one(const char *path, const struct stat *status, int type, struct FTW *at)
{
    return remove(path);
}

static inline void remove_directory(const char *path)
{
    assert_int_equal(nftw(path, remove_one, 4, FTW_DEPTH | FTW_PHYS), 0);
}

struct test_redis {
    char directory[PATH_SIZE];
    struct redis_url url;
    pid_t pid;
    char port[8], bus_port[8]; /* empty unless it is a node of a cluster */
    redisContext *client;
};

static inline bool connect_client(struct test_redis *redis)
{
    if (waitpid(redis->pid, NULL, WNOHANG) != 0)
        fail_msg("redis-server did not start: is it installed?");
    redisFree(redis->client);
    redis->client = redisConnectUnix(redis->url.endpoints[0].host);
    return redis->client->err == 0;
}

static inline void test_redis_start(struct test_redis *redis)
{
    redis->pid = fork();
    if (redis->pid == 0) {
        prctl(PR_SET_PDEATHSIG, SIGKILL);
        bool is_node = redis->port[0] != '\0';

        execlp("redis-server", "redis-server", "--bind", "127.0.0.1", "--port",
               is_node ? redis->port : "0", "--cluster-port", is_node ? redis->bus_port : "0",
               "--cluster-enabled", is_node ? "yes" : "no", "--save", "", "--dir", redis->directory,
               "--logfile", "log", "--unixsocket", redis->url.endpoints[0].host, (char *)NULL);
        _exit(1);
    }
    WAIT_FOR(connect_client(redis));
}

static inline void test_redis_stop(struct test_redis *redis)
{
    kill(redis->pid, SIGKILL);
    waitpid(redis->pid, NULL, 0);
    redisFree(redis->client);
    redis->client = NULL;
}

static inline void test_redis_open(struct test_redis *redis)
{
    char url[2 * PATH_SIZE];
    struct error error;

    make_directory(redis->directory);
    snprintf(url, sizeof url, "unix://%s/socket", redis->directory);
    assert_true(redis_url_parse(url, &redis->url, &error));
    test_redis_start(redis);
}

static inline void test_redis_close(struct test_redis *redis)
{
    if (redis->client != NULL)
        test_redis_stop(redis);
    remove_directory(redis->directory);
}

/* The format is hiredis's. The command must succeed. */
static inline void test_redis_do(struct test_redis *redis, const char *format, ...)
{
    va_list arguments;

    va_start(arguments, format);
    redisReply *reply = redisvCommand(redis->client, format, arguments);
    va_end(arguments);
    if (reply == NULL || reply->type == REDIS_REPLY_ERROR)
        fail_msg("%s: %s", format, reply == NULL ? redis->client->errstr : reply->str);
    freeReplyObject(reply);
}

/* A reply in a form that lasts, and that two stores can be compared by. */
struct outcome {
    bool is_known;
    enum store_result result;
    char text[256]; /* a string, or the fields in order as "name=value " */
    uint64_t ttl_ms;
    size_t failed_condition;
};

static inline int compare_fields(const void *a, const void *b)
{
    const struct store_field *left = a, *right = b;

    return left->name.data[0] - right->name.data[0];
}

static inline void record_outcome(void *owner, const struct store_reply *reply)
{
    struct outcome *outcome = owner;
    struct store_field fields[8];
    size_t count = size_min(reply->value.field_count, 8);

    assert_false(outcome->is_known);
    *outcome = (struct outcome){ true, reply->result, .ttl_ms = reply->value.ttl_ms,
                                 .failed_condition = reply->failed_condition };
    char *at = slice_copy(outcome->text, slice_first(reply->value.string, 100));

    for (size_t i = 0; i < count; i++)
        fields[i] = reply->value.fields[i];
    qsort(fields, count, sizeof *fields, compare_fields);
    for (size_t i = 0; i < count; i++)
        at +=
            snprintf(at, 24, "%.*s=%.*s ", SLICE_ARGS(fields[i].name), SLICE_ARGS(fields[i].value));
}

static inline bool store_set(struct store *store, struct slice key, struct slice value,
                             uint64_t ttl_ms, store_done_fn *done, void *owner)
{
    struct store_change change = { STORE_SET, key, .value = value, .ttl_ms = ttl_ms };

    return store_write(store, &(struct store_write){ NULL, 0, &change, 1 }, done, owner);
}

static inline bool store_delete(struct store *store, struct slice key, store_done_fn *done,
                                void *owner)
{
    struct store_change change = { STORE_DELETE, key };

    return store_write(store, &(struct store_write){ NULL, 0, &change, 1 }, done, owner);
}

/* The outcome of the latest call made through CALL(). */
static struct outcome last;

static inline enum store_result await_last(bool started)
{
    assert_true(started);
    last.is_known = false;
    WAIT_FOR(last.is_known);
    return last.result;
}

#define CALL(function, ...) await_last(function(__VA_ARGS__, record_outcome, &last))

#endif
