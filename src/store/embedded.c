/* A handle runs the calls of a turn together, and its writes share one sync of the file. Writers
 * take turns; readers wait only while memory changes, never for the disk. */
#include <pthread.h>
#include <stdlib.h>

#include "base/block.h"
#include "base/buffer.h"
#include "base/clock.h"
#include "base/log.h"
#include "net/loop.h"
#include "net/mailbox.h"
#include "net/timer.h"
#include "store/backend.h"
#include "store/savefile.h"

struct embedded {
    /* Held for all that changes the keyspace or the savefile, and for the list of watchers. */
    pthread_mutex_t writer;
    /* Held by readers, and by the writer for the moment of a change. */
    pthread_mutex_t memory;
    struct keyspace keyspace;
    struct savefile *savefile; /* NULL without a file */
    struct link watchers;
};

struct handle {
    struct store store;
    struct embedded *shared;
    struct link calls;
    struct task work;
    struct timer pulse;
    struct link watching;
    struct mailbox *notices;
};

struct embedded_call {
    struct store_call call;
    struct store_reply outcome; /* of a write that waits for the sync */
};

struct notice {
    struct letter letter;
    struct handle *handle;
    size_t size;
    char key[];
};

struct embedded *embedded_open(const char *path, struct error *error)
{
    struct embedded *embedded = calloc(1, sizeof *embedded);

    if (embedded == NULL || !keyspace_open(&embedded->keyspace)) {
        free(embedded);
        error_set(error, "out of memory");
        return NULL;
    }
    pthread_mutex_init(&embedded->writer, NULL);
    pthread_mutex_init(&embedded->memory, NULL);
    if (path != NULL &&
        (embedded->savefile = savefile_open(path, &embedded->keyspace, error)) == NULL) {
        embedded_close(embedded);
        return NULL;
    }
    return embedded;
}

void embedded_close(struct embedded *embedded)
{
    if (embedded == NULL)
        return;
    savefile_close(embedded->savefile);
    keyspace_close(&embedded->keyspace);
    pthread_mutex_destroy(&embedded->writer);
    pthread_mutex_destroy(&embedded->memory);
    free(embedded);
}

static void deliver_notice(struct letter *letter)
{
    struct notice *notice = CONTAINER_OF(letter, struct notice, letter);
    const struct store *store = &notice->handle->store;

    if (!store->closing)
        store->watcher.on_changed(store->watcher.owner,
                                  &(struct slice){ notice->key, notice->size }, 1);
    free(notice);
}

static bool is_watched(const struct store *store, struct slice key)
{
    const char *prefix;

    for (size_t i = 0; (prefix = store_watched_prefix(store, i)) != NULL; i++) {
        if (slice_starts_with(key, slice_of(prefix)))
            return true;
    }
    return false;
}

static bool write_notices(struct embedded *shared, struct slice key, struct link *notices)
{
    LIST_EACH (link, &shared->watchers) {
        struct handle *handle = CONTAINER_OF(link, struct handle, watching);

        if (!is_watched(&handle->store, key))
            continue;
        struct notice *notice = malloc(sizeof *notice + key.size);

        if (notice == NULL)
            return false;
        *notice = (struct notice){ { .deliver = deliver_notice }, handle, key.size };
        slice_copy(notice->key, key);
        list_append(notices, &notice->letter.link);
    }
    return true;
}

static void settle_notices(struct link *notices, bool was_changed)
{
    for (struct link *link; (link = list_pop(notices)) != NULL;) {
        struct notice *notice = CONTAINER_OF(link, struct notice, letter.link);

        if (was_changed)
            mailbox_post(notice->handle->notices, &notice->letter);
        else
            free(notice);
    }
}

bool embedded_apply(struct embedded *embedded, const struct store_change *change)
{
    struct link notices = { 0 };

    pthread_mutex_lock(&embedded->writer);
    pthread_mutex_lock(&embedded->memory);
    bool changed = write_notices(embedded, change->key, &notices) &&
                   keyspace_change(&embedded->keyspace, change, 1, clock_unix_ms());

    pthread_mutex_unlock(&embedded->memory);
    settle_notices(&notices, changed);
    pthread_mutex_unlock(&embedded->writer);
    return changed;
}

bool embedded_preset(struct embedded *embedded, struct slice key, struct slice value)
{
    return embedded_apply(embedded, &(struct store_change){ STORE_SET, key, .value = value });
}

/* With the writer's lock. Whatever can fail comes before the change. */
static struct store_reply make_write(struct handle *handle, const struct store_write *write)
{
    struct embedded *shared = handle->shared;
    uint64_t now = clock_unix_ms();
    struct store_reply reply = keyspace_check(&shared->keyspace, write, now);
    struct link notices = { 0 };

    if (reply.result != STORE_OK)
        return reply;
    struct supplies *supplies = supplies_gather(write->changes, write->change_count);
    bool prepared = supplies != NULL;

    for (size_t i = 0; prepared && i < write->change_count; i++)
        prepared = write_notices(shared, write->changes[i].key, &notices);
    if (!prepared) {
        reply = store_no_memory;
    } else if (shared->savefile != NULL &&
               !savefile_append(shared->savefile, write->changes, write->change_count, now,
                                &handle->store.trouble)) {
        log_warning_rarely("%s", handle->store.trouble.text);
        reply = (struct store_reply){ STORE_UNAVAILABLE, handle->store.trouble.text };
    } else {
        pthread_mutex_lock(&shared->memory);
        keyspace_apply(&shared->keyspace, write->changes, supplies, now);
        pthread_mutex_unlock(&shared->memory);
    }
    supplies_free(supplies);
    settle_notices(&notices, reply.result == STORE_OK);
    return reply;
}

static void run_writes(struct handle *handle, struct link *writes)
{
    struct embedded *shared = handle->shared;

    pthread_mutex_lock(&shared->writer);
    LIST_EACH (link, writes) {
        struct embedded_call *call = CONTAINER_OF(link, struct embedded_call, call.link);

        call->outcome = make_write(handle, &call->call.write);
    }
    bool saved = shared->savefile == NULL ||
                 savefile_commit(shared->savefile, &shared->keyspace, &handle->store.trouble);

    pthread_mutex_unlock(&shared->writer);
    for (struct link *link; (link = list_pop(writes)) != NULL;) {
        struct embedded_call *call = CONTAINER_OF(link, struct embedded_call, call.link);

        if (saved)
            store_call_end(&call->call, &call->outcome);
        else
            store_call_fail(&call->call, handle->store.trouble.text);
    }
}

/* What a read found, copied so that the callback can run without the lock. */
struct findings {
    struct store_reply reply;
    struct buffer bytes; /* the pieces, end to end */
    struct buffer sizes; /* a size_t for each */
    char cursor[DECIMAL_SIZE];
};

static void add_piece(struct findings *found, struct slice piece)
{
    buffer_append(&found->bytes, piece);
    buffer_append(&found->sizes, (struct slice){ (const char *)&piece.size, sizeof piece.size });
}

static void add_field(struct findings *found, const struct cell *field)
{
    add_piece(found, cell_name(field));
    add_piece(found, cell_value(field));
}

static void read_key(const struct handle *handle, const struct store_call *call,
                     struct findings *found)
{
    uint64_t now = clock_unix_ms();
    const struct cell *cell = keyspace_find(&handle->shared->keyspace, call->key, now);
    const struct cell *field = NULL;

    if (cell == NULL) {
        found->reply.result = STORE_ABSENT;
        return;
    }
    found->reply.value.ttl_ms = cell_ttl(cell, now);
    if ((cell->fields == NULL) != (call->kind == CALL_GET)) {
        found->reply = store_wrong_type;
    } else if (cell->value_size > handle->store.options.max_value_size) {
        found->reply = store_too_large;
    } else if (call->kind == CALL_GET) {
        buffer_append(&found->bytes, cell_value(cell));
    } else if (call->kind == CALL_GET_HASH) {
        while ((field = cells_next(cell->fields, field)) != NULL)
            add_field(found, field);
    } else {
        for (size_t i = 0; i < call->count; i++) {
            if ((field = cell_field(cell, call->names[i])) != NULL)
                add_field(found, field);
        }
    }
}

/* The cursor is a bucket. The table only ever doubles, which moves no key to an earlier one. */
static void read_page(const struct table *cells, const struct store_call *call,
                      struct findings *found)
{
    uint64_t now = clock_unix_ms(), bucket = 0;

    if (call->cursor.size > 0 && !slice_to_number(call->cursor, SIZE_MAX, &bucket)) {
        found->reply = store_bad_cursor;
        return;
    }
    for (size_t seen = 0; seen < call->count && bucket < cells->bucket_count; bucket++) {
        for (struct table_entry *at = cells->buckets[bucket]; at != NULL; at = at->next, seen++) {
            const struct cell *cell = CONTAINER_OF(at, struct cell, entry);

            if (cell_is_live(cell, now) && slice_starts_with(cell_name(cell), call->key))
                add_piece(found, cell_name(cell));
        }
    }
    if (bucket < cells->bucket_count)
        found->reply.cursor = slice_from_number(found->cursor, bucket);
}

static struct slice take_piece(struct slice *bytes, struct slice *sizes)
{
    size_t size;

    memcpy(&size, sizes->data, sizeof size);
    struct slice piece = slice_first(*bytes, size);

    *sizes = slice_skip(*sizes, sizeof size);
    *bytes = slice_skip(*bytes, size);
    return piece;
}

static void report(struct store_call *call, struct findings *found)
{
    struct slice bytes = buffer_view(&found->bytes), sizes = buffer_view(&found->sizes);
    struct store_reply *reply = &found->reply;
    void *list = block_alloc(sizes.size / sizeof(size_t) * sizeof(struct slice));
    struct slice *keys = list;
    struct store_field *fields = list;

    if (list == NULL || found->bytes.failed || found->sizes.failed) {
        *reply = store_no_memory;
    } else if (call->kind == CALL_GET) {
        reply->value.string = bytes;
    } else if (call->kind == CALL_SCAN) {
        for (reply->keys = keys; sizes.size > 0; reply->key_count++)
            *keys++ = take_piece(&bytes, &sizes);
    } else {
        for (reply->value.fields = fields; sizes.size > 0; reply->value.field_count++) {
            fields->name = take_piece(&bytes, &sizes);
            fields++->value = take_piece(&bytes, &sizes);
        }
    }
    store_call_end(call, reply);
    block_free(list);
}

static void run_read(struct handle *handle, struct store_call *call)
{
    struct findings found = { { STORE_OK } };

    pthread_mutex_lock(&handle->shared->memory);
    if (call->kind == CALL_SCAN)
        read_page(&handle->shared->keyspace.cells, call, &found);
    else
        read_key(handle, call, &found);
    pthread_mutex_unlock(&handle->shared->memory);
    report(call, &found);
    buffer_clear(&found.bytes);
    buffer_clear(&found.sizes);
}

static void on_work(struct task *task)
{
    struct handle *handle = CONTAINER_OF(task, struct handle, work);
    struct link calls = { 0 }, writes = { 0 };

    list_append_all(&calls, &handle->calls);
    for (struct link *link; (link = list_pop(&calls)) != NULL;) {
        struct store_call *call = CONTAINER_OF(link, struct store_call, link);

        if (call->kind == CALL_WRITE)
            list_append(&writes, link);
        else
            run_read(handle, call);
    }
    if (!list_is_empty(&writes))
        run_writes(handle, &writes);
}

static void submit(struct store *store, struct store_call *call)
{
    struct handle *handle = CONTAINER_OF(store, struct handle, store);

    list_append(&handle->calls, &call->link);
    /* Not this turn, or a chain of calls would keep the thread from its sockets. */
    task_schedule_next_turn(&handle->work);
}

static void on_pulse(struct timer *timer)
{
    struct handle *handle = CONTAINER_OF(timer, struct handle, pulse);
    struct embedded *shared = handle->shared;

    if (pthread_mutex_trylock(&shared->writer) == 0) {
        pthread_mutex_lock(&shared->memory);
        keyspace_sweep(&shared->keyspace, clock_unix_ms());
        pthread_mutex_unlock(&shared->memory);
        pthread_mutex_unlock(&shared->writer);
    }
    timer_start(timer, STORE_HEARTBEAT_MS);
    handle->store.status.checked_at = clock_now();
    store_publish_status(&handle->store);
}

static void check_soon(struct store *store)
{
    timer_start(&CONTAINER_OF(store, struct handle, store)->pulse, 0);
}

static void close_handle(struct store *store)
{
    struct handle *handle = CONTAINER_OF(store, struct handle, store);

    pthread_mutex_lock(&handle->shared->writer);
    link_remove(&handle->watching);
    pthread_mutex_unlock(&handle->shared->writer);
    mailbox_close(handle->notices);
    for (struct link *link; (link = list_pop(&handle->calls)) != NULL;)
        store_call_fail(CONTAINER_OF(link, struct store_call, link), "the store is closing");
    task_cancel(&handle->work);
    timer_stop(&handle->pulse);
}

struct store *embedded_store_open(const struct store *common)
{
    static const struct store_backend backend = { sizeof(struct embedded_call), submit, check_soon,
                                                  close_handle };
    struct embedded *shared = common->options.embedded;
    struct handle *handle = malloc(sizeof *handle);

    if (handle == NULL)
        return NULL;
    *handle = (struct handle){ *common, shared, .work.run = on_work, .pulse.fire = on_pulse };
    handle->store.backend = &backend;
    handle->store.status.reachable = true;
    if (common->watcher.prefix != NULL) {
        handle->notices = mailbox_open();
        if (handle->notices == NULL) {
            free(handle);
            return NULL;
        }
        pthread_mutex_lock(&shared->writer);
        list_append(&shared->watchers, &handle->watching);
        pthread_mutex_unlock(&shared->writer);
        handle->store.status.notices = NOTICES_ON;
    }
    timer_start(&handle->pulse, 0);
    return &handle->store;
}
