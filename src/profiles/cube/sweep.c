#include "profiles/cube/sweep.h"

#include <stdlib.h>

#include "base/log.h"
#include "profiles/cube/records.h"

enum {
    ROUND_PAUSE_MS = 60 * 60 * 1000,
    /* A scan visits all of the platform's keys, so it keeps to 50,000 of them a second. */
    PAGE_KEYS = 500,
    PAGE_PAUSE_MS = 10,
};

struct suspect {
    struct cube_sweep *sweep;
    struct slice key;
    char text[];
};

static void end_call(struct cube_sweep *sweep)
{
    if (--sweep->calls == 0 && sweep->store != NULL)
        timer_start(&sweep->next_page,
                    buffer_size(&sweep->cursor) > 0 ? PAGE_PAUSE_MS : ROUND_PAUSE_MS);
}

/* Whatever has failed, the next round tries again. */
static void dismiss(void *owner, const struct store_reply *reply)
{
    struct suspect *suspect = owner;

    end_call(suspect->sweep);
    free(suspect);
}

/* CubeMaster keeps the record of a paused sandbox until that is destroyed. */
static void on_record(void *owner, const struct store_reply *reply)
{
    struct suspect *suspect = owner;
    struct store *store = suspect->sweep->store;
    struct store_change change = { STORE_DELETE, suspect->key };

    if (store == NULL || reply->result != STORE_ABSENT ||
        !store_write(store, &(struct store_write){ .changes = &change, .change_count = 1 }, dismiss,
                     suspect))
        dismiss(suspect, reply);
}

static void examine(struct cube_sweep *sweep, struct slice key)
{
    struct slice id = slice_skip(key, strlen(CUBE_STATE_PREFIX));
    struct suspect *suspect = id.size <= SANDBOX_ID_MAX ? malloc(sizeof *suspect + key.size) : NULL;

    if (suspect == NULL)
        return;
    *suspect = (struct suspect){ sweep, { suspect->text, key.size } };
    slice_copy(suspect->text, key);
    if (cube_record_read(sweep->store, id, on_record, suspect))
        sweep->calls++;
    else
        free(suspect);
}

static void on_page(void *owner, const struct store_reply *reply)
{
    struct cube_sweep *sweep = owner;

    if (sweep->store == NULL)
        return;
    if (reply->result == STORE_OK) {
        buffer_append(&sweep->cursor, reply->cursor);
        for (size_t i = 0; i < reply->key_count; i++)
            examine(sweep, reply->keys[i]);
    } else {
        log_warning("cannot look for the states of destroyed sandboxes: %s", reply->detail);
    }
    end_call(sweep);
}

static void scan(struct timer *timer)
{
    struct cube_sweep *sweep = CONTAINER_OF(timer, struct cube_sweep, next_page);
    bool is_sent = store_scan(sweep->store, SLICE(CUBE_STATE_PREFIX), buffer_view(&sweep->cursor),
                              PAGE_KEYS, on_page, sweep);

    buffer_clear(&sweep->cursor);
    sweep->calls = 1;
    if (!is_sent)
        end_call(sweep);
}

void cube_sweep_start(struct cube_sweep *sweep, struct store *store)
{
    *sweep = (struct cube_sweep){ store, .next_page.fire = scan };
    timer_start(&sweep->next_page, 0);
}

void cube_sweep_stop(struct cube_sweep *sweep)
{
    sweep->store = NULL;
    timer_stop(&sweep->next_page);
    buffer_clear(&sweep->cursor);
}
