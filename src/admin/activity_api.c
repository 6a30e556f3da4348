/* Both calls read some sandboxes' records, all in flight together. A record names no owner, so for
 * a token that is limited to one, the sandbox's route is read first. */
#include "admin/activity_api.h"

#include "admin/activity_record.h"
#include "admin/json_text.h"
#include "admin/route_table.h"
#include "base/clock.h"

enum {
    /* A page that has found nothing scans on, up to this many times. */
    SCANS_MAX = 20,
};

struct survey {
    struct call *call;
    const struct route_table *table;
    void (*answer)(struct survey *survey);
    json_t *found;
    size_t reads_left;
    bool lacks_memory;
    struct error outage; /* empty unless a read has failed */

    /* For a listing. */
    json_t *cursor;
    uint64_t limit;
    unsigned scans;
};

struct reading {
    struct survey *survey;
    struct slice id, key;
    char space[ACTIVITY_KEY_SIZE];
};

static void answer_when_read(struct survey *survey)
{
    if (survey->reads_left > 0)
        return;
    if (survey->outage.text[0] != '\0')
        call_fail_store(survey->call,
                        &(struct store_reply){ STORE_UNAVAILABLE, survey->outage.text });
    else if (survey->lacks_memory)
        call_fail_memory(survey->call);
    else
        survey->answer(survey);
}

static void count_read(struct survey *survey, bool started)
{
    survey->reads_left += started;
    survey->lacks_memory |= !started;
}

static void end_read(struct survey *survey, const struct store_reply *reply)
{
    if (reply->result == STORE_UNAVAILABLE)
        error_set(&survey->outage, "%s", reply->detail);
    survey->reads_left--;
    answer_when_read(survey);
}

static json_t *view_of(struct slice id, const struct store_reply *reply)
{
    struct error error;
    json_t *record = activity_record_decode(reply, &error);
    json_t *view = record != NULL ? activity_record_view(record, id, clock_unix_ms())
                                  : json_pack("{s:o,s:o}", "id", printable_json(id), "unreadable",
                                              printable_json(slice_of(error.text)));

    json_decref(record);
    return view;
}

static void on_record(void *owner, const struct store_reply *reply)
{
    const struct reading *reading = owner;
    struct survey *survey = reading->survey;

    if (reply->result != STORE_UNAVAILABLE && reply->result != STORE_ABSENT)
        survey->lacks_memory |=
            json_array_append_new(survey->found, view_of(reading->id, reply)) != 0;
    end_read(survey, reply);
}

static void read_record(struct reading *reading)
{
    struct survey *survey = reading->survey;

    count_read(survey, store_get(survey->table->store, reading->key, on_record, reading));
}

static void on_route(void *owner, const struct store_reply *reply)
{
    struct reading *reading = owner;
    struct survey *survey = reading->survey;
    struct route *route = NULL;
    struct error error;

    if (reply->result != STORE_UNAVAILABLE &&
        route_table_decode(survey->table, reply, &route, &error) == RECORD_ROUTE &&
        caller_owns(survey->call->caller, route_owner(route)))
        read_record(reading);
    route_release(route);
    end_read(survey, reply);
}

static void read_route(struct reading *reading)
{
    struct survey *survey = reading->survey;
    struct buffer key = { 0 };

    buffer_printf(&key, "%s%.*s", survey->table->format->key_prefix, SLICE_ARGS(reading->id));
    count_read(survey, !key.failed &&
                           route_table_read(survey->table, buffer_view(&key), on_route, reading));
    buffer_clear(&key);
}

static void read_sandbox(struct survey *survey, struct slice id)
{
    struct reading *reading = call_alloc(survey->call, sizeof *reading);

    if (reading == NULL) {
        survey->lacks_memory = true;
        return;
    }
    reading->survey = survey;
    reading->key = activity_key(reading->space, id);
    reading->id = slice_skip(reading->key, strlen(ACTIVITY_PREFIX));
    if (caller_owns(survey->call->caller, NULL))
        read_record(reading);
    else
        read_route(reading);
}

/* NULL once the call has been answered. */
static struct survey *begin_survey(struct call *call, void (*answer)(struct survey *survey))
{
    struct survey *survey = call_alloc(call, sizeof *survey);
    json_t *found = call_keep(call, json_array());

    if (survey == NULL || found == NULL) {
        call_fail_memory(call);
        return NULL;
    }
    *survey = (struct survey){ call, call->context, answer, found };
    return survey;
}

static void answer_one(struct survey *survey)
{
    struct call *call = survey->call;
    json_t *view = json_array_get(survey->found, 0);
    const char *problem = json_string_value(json_object_get(view, "unreadable"));

    if (view == NULL)
        call_fail(call, CALL_NOT_FOUND,
                  "no activity is recorded for %s; only replicas with activity-interval record any",
                  call->id.data);
    else if (problem != NULL)
        call_fail(call, CALL_RECORD_UNREADABLE, "the stored record cannot be read: %s", problem);
    else
        call_reply(call, 200, json_incref(view));
}

static void get_activity(struct call *call)
{
    struct survey *survey = begin_survey(call, answer_one);

    if (survey == NULL)
        return;
    read_sandbox(survey, call->id);
    answer_when_read(survey);
}

static void on_scanned(void *owner, const struct store_reply *reply)
{
    struct survey *survey = owner;

    if (reply->result == STORE_BAD_VALUE) {
        call_fail(survey->call, CALL_BAD_REQUEST, "cursor must be the next_cursor of a reply");
        return;
    }
    if (reply->result != STORE_OK) {
        call_fail_store(survey->call, reply);
        return;
    }
    survey->cursor = call_keep(survey->call, printable_json(reply->cursor));
    survey->lacks_memory = survey->cursor == NULL;
    for (size_t i = 0; i < reply->key_count && !survey->lacks_memory; i++) {
        struct slice id = slice_skip(reply->keys[i], strlen(ACTIVITY_PREFIX));
        char folded[SANDBOX_ID_MAX];

        if (sandbox_id_fold(id, folded) && memcmp(folded, id.data, id.size) == 0)
            read_sandbox(survey, id);
    }
    answer_when_read(survey);
}

static void scan(struct survey *survey, struct slice cursor)
{
    survey->scans++;
    if (!store_scan(survey->table->store, SLICE(ACTIVITY_PREFIX), cursor, survey->limit, on_scanned,
                    survey))
        call_fail_memory(survey->call);
}

static void answer_page(struct survey *survey)
{
    struct slice cursor = slice_of_json(survey->cursor);

    if (json_array_size(survey->found) == 0 && cursor.size > 0 && survey->scans < SCANS_MAX)
        scan(survey, cursor);
    else
        call_reply(survey->call, 200,
                   json_pack("{s:O,s:O?}", "activity", survey->found, "next_cursor",
                             cursor.size > 0 ? survey->cursor : NULL));
}

static void list_activity(struct call *call)
{
    struct survey *survey = begin_survey(call, answer_page);

    if (survey != NULL && call_page_limit(call, &survey->limit))
        scan(survey, call_query(call, "cursor"));
}

const struct admin_endpoint activity_endpoints[] = {
    { "GET", "/v1/activity", list_activity, ENDPOINT_FOR_OWNERS | ENDPOINT_COSTLY, "cursor,limit" },
    { "GET", "/v1/activity/{id}", get_activity, ENDPOINT_FOR_OWNERS },
    { 0 },
};
