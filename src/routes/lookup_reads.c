/* For each ID at most one read is out. A question never joins it, since it may have been sent
 * before a write that the asker already knows of: the question waits for the next. */
#include <errno.h>

#include "base/block.h"
#include "base/clock.h"
#include "base/log.h"
#include "base/metric.h"
#include "routes/lookup_private.h"

static const char *const results[] = { [LOOKUP_FOUND] = "found",
                                       [LOOKUP_NOT_FOUND] = "absent",
                                       [LOOKUP_UNAVAILABLE] = "failed",
                                       [LOOKUP_UNREADABLE] = "unreadable",
                                       [LOOKUP_OVERLOADED] = "overloaded" };

METRIC(reads_done, "sandgate_store_reads_total", METRIC_COUNTER, "Reads of routes from the store.",
       METRIC_LABEL("result", results));

struct read {
    struct table_entry entry;
    struct lookup_thread *thread;
    struct link unsent;
    struct link asked, waiting; /* questions for the read that is out, and for the next */
    struct answer answer;
    size_t key_size;
    char key[];
};

static struct question *question_at(struct link *link)
{
    return CONTAINER_OF(link, struct question, letter.link);
}

static struct slice id_of(const struct table_entry *entry)
{
    const struct read *read = CONTAINER_OF(entry, struct read, entry);

    return slice_skip((struct slice){ read->key, read->key_size }, read->thread->prefix.size);
}

static struct read *find_read(struct lookup_thread *thread, struct slice id)
{
    struct table_entry *entry = table_find(&thread->reads, id);

    return entry == NULL ? NULL : CONTAINER_OF(entry, struct read, entry);
}

static void send_soon(struct read *read)
{
    list_append(&read->thread->unsent_reads, &read->unsent);
    task_schedule(&read->thread->send);
}

static void forget(struct read *read)
{
    table_remove(&read->thread->reads, &read->entry);
    block_free(read);
}

static void finish(struct read *read, enum lookup result)
{
    bool is_in_use = false;

    read->answer.result = result;
    metric_add(&reads_done, result, 1);
    for (struct link *link; (link = list_pop(&read->asked)) != NULL;) {
        is_in_use |= question_at(link)->is_in_use;
        feed_answer(question_at(link), &read->answer);
    }
    route_release(read->answer.route);
    if (result == LOOKUP_NOT_FOUND && is_in_use)
        store_check_soon(read->thread->store);
    if (list_is_empty(&read->waiting))
        forget(read);
    else
        send_soon(read);
}

static enum lookup judge(struct read *read, const struct store_reply *reply)
{
    const struct route_format *format = read->thread->format;
    struct route *route = NULL;
    struct error why;

    switch (reply->result) {
    case STORE_OK:
        errno = 0;
        switch (format->decode(format->context, &reply->value, &route, &why)) {
        case RECORD_ROUTE:
            read->answer.route = route;
            read->answer.ttl_ms = reply->value.ttl_ms;
            return LOOKUP_FOUND;
        case RECORD_NO_ROUTE:
            return LOOKUP_NOT_FOUND;
        case RECORD_UNREADABLE:
            /* The JSON parser reports most failed allocations as bad syntax. */
            if (errno == ENOMEM)
                return LOOKUP_OVERLOADED;
            break;
        }
        break;
    case STORE_BAD_VALUE:
        error_set(&why, "%s", reply->detail);
        break;
    case STORE_ABSENT:
        return LOOKUP_NOT_FOUND;
    case STORE_CONFLICT:
    case STORE_UNAVAILABLE:
        return LOOKUP_UNAVAILABLE;
    }
    log_warning_rarely("the route at %.*s is unreadable: %s", (int)read->key_size, read->key,
                       why.text);
    return LOOKUP_UNREADABLE;
}

static void on_read(void *owner, const struct store_reply *reply)
{
    finish(owner, judge(owner, reply));
}

static void send_reads(struct task *task)
{
    struct lookup_thread *thread = CONTAINER_OF(task, struct lookup_thread, send);
    struct store_status status = lookup_status(thread);

    for (struct link *link; (link = list_pop(&thread->unsent_reads)) != NULL;) {
        struct read *read = CONTAINER_OF(link, struct read, unsent);
        struct slice key = { read->key, read->key_size };

        list_append_all(&read->asked, &read->waiting);
        read->answer = (struct answer){ .read_at = clock_now(),
                                        .epoch = status.epoch,
                                        .generation = status.generation };
        if (!route_format_read(thread->format, thread->store, key, on_read, read))
            finish(read, LOOKUP_OVERLOADED);
    }
}

static struct read *start_read(struct lookup_thread *thread, struct slice id)
{
    struct read *read = block_alloc(sizeof *read + thread->prefix.size + id.size);

    if (read == NULL)
        return NULL;
    *read = (struct read){ .thread = thread, .key_size = thread->prefix.size + id.size };
    slice_copy(slice_copy(read->key, thread->prefix), id);
    if (!table_add(&thread->reads, &read->entry)) {
        block_free(read);
        return NULL;
    }
    send_soon(read);
    return read;
}

void reads_ask(struct lookup_thread *thread, struct question *question)
{
    struct read *read = find_read(thread, question->id);

    if (read == NULL && (read = start_read(thread, question->id)) == NULL)
        feed_answer(question, &(struct answer){ LOOKUP_OVERLOADED });
    else
        list_append(&read->waiting, &question->letter.link);
}

static void return_questions(struct link *questions, const struct feed *feed)
{
    LIST_EACH (link, questions) {
        if (question_at(link)->feed == feed) {
            link_remove(link);
            feed_answer(question_at(link), &(struct answer){ LOOKUP_UNAVAILABLE });
        }
    }
}

void reads_return_questions(struct lookup_thread *thread, const struct feed *feed)
{
    struct table *reads = &thread->reads;

    for (struct table_entry *entry = NULL; (entry = table_next(reads, entry)) != NULL;) {
        return_questions(&CONTAINER_OF(entry, struct read, entry)->asked, feed);
        return_questions(&CONTAINER_OF(entry, struct read, entry)->waiting, feed);
    }
}

void reads_note_change(struct lookup_thread *thread, struct slice id)
{
    struct read *read = find_read(thread, id);

    if (read != NULL)
        read->answer.overtaken = true;
}

void reads_init(struct lookup_thread *thread)
{
    thread->reads.key_of = id_of;
    thread->send.run = send_reads;
}
