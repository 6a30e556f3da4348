#include "profiles/kruise/cluster.h"

#include <stdlib.h>

#include "net/mailbox.h"
#include "profiles/kruise/reader.h"

enum {
    ERRANDS_MAX = 10000
};

/* A worker's question: a letter to the main thread, and then back. */
struct errand {
    struct letter letter;
    struct cluster *cluster;
    struct mailbox *sender;
    struct link misses; /* the worker's own: one, or none once its client has left */
    cluster_answer_fn *answer;
    struct question question;
    enum sandbox_state state;
    bool is_sure;
    char id[SANDBOX_ID_MAX];
};

bool cluster_start(struct cluster *cluster, const struct cluster_options *options,
                   const struct kube_options *kube, const struct store_options *store)
{
    cluster->mirror = mirror_new(store->embedded);
    cluster->mailbox = mailbox_open();
    cluster->watch = watch_start(kube, cluster->mirror, &cluster->health, options->stale_after_ms);
    cluster->reader = reader_new(kube, cluster->mirror, &cluster->health, options->reads_per_second,
                                 store->timeout_ms);
    return cluster->mirror != NULL && cluster->mailbox != NULL && cluster->watch != NULL &&
           cluster->reader != NULL;
}

void cluster_stop(struct cluster *cluster)
{
    mailbox_close(cluster->mailbox);
    reader_free(cluster->reader);
    watch_stop(cluster->watch);
    mirror_free(cluster->mirror);
}

static void deliver_answer(struct letter *letter)
{
    struct errand *errand = CONTAINER_OF(letter, struct errand, letter);
    struct link *waiting = list_pop(&errand->misses);

    if (waiting != NULL)
        errand->answer(CONTAINER_OF(waiting, struct miss, link), errand->state, errand->is_sure);
    free(errand);
}

static void send_answer(struct question *question, enum sandbox_state state, bool is_sure)
{
    struct errand *errand = CONTAINER_OF(question, struct errand, question);

    errand->cluster->errand_count--;
    errand->state = state;
    errand->is_sure = is_sure;
    errand->letter.deliver = deliver_answer;
    mailbox_post(errand->sender, &errand->letter);
}

static void deliver_question(struct letter *letter)
{
    struct errand *errand = CONTAINER_OF(letter, struct errand, letter);

    reader_ask(errand->cluster->reader, &errand->question);
}

bool cluster_ask(struct cluster *cluster, struct slice id, struct miss *miss,
                 cluster_answer_fn *answer)
{
    struct mailbox *sender = mailbox_of_thread();
    struct errand *errand =
        sender != NULL && cluster->errand_count < ERRANDS_MAX ? malloc(sizeof *errand) : NULL;

    if (errand == NULL)
        return false;
    *errand = (struct errand){ { .deliver = deliver_question },
                               cluster,
                               sender,
                               .answer = answer,
                               .question = { .id = { errand->id, id.size }, .done = send_answer } };
    slice_copy(errand->id, id);
    list_append(&errand->misses, &miss->link);
    cluster->errand_count++;
    mailbox_post(cluster->mailbox, &errand->letter);
    return true;
}
