#include "admin/survey.h"

#include "base/json_text.h"

/* Before the store's cursor, once a listing has gone on to the old keys. */
#define OLD_MARK "old."

enum {
    /* A page that has found nothing scans on, up to this many times. */
    SCANS_MAX = 20,
};

struct survey {
    struct call *call;
    visit_fn *visit;
    size_t reads_left;
    bool lacks_memory;
    struct error outage; /* empty unless a read has failed */

    /* For one sandbox. */
    void (*answer)(struct call *call, json_t *item);
    json_t *item;

    /* For a listing. */
    const char *name;
    const char *key_prefix, *old_key_prefix;
    struct slice id_prefix;
    bool is_at_old_keys;
    uint64_t limit;
    unsigned scans;
    struct buffer text; /* the reply so far, since parsed records can take 40 times as much */
    json_t *cursor;
};

static const struct route_table *table_of(const struct survey *survey)
{
    return survey->call->context;
}

static void begin_page(const struct survey *survey, struct buffer *text)
{
    buffer_printf(text, "{\"%s\":[", survey->name);
}

static void reply_with_page(const struct survey *survey, struct buffer *text)
{
    if (buffer_size(text) == 0)
        begin_page(survey, text);
    buffer_append(text, SLICE("],\"next_cursor\":"));
    buffer_append_json(text, json_string_length(survey->cursor) > 0 ? survey->cursor : json_null());
    buffer_append(text, SLICE("}"));
    call_reply_json_text(survey->call, 200, text);
}

static void scan(struct survey *survey, struct slice cursor);

static void answer_when_read(struct survey *survey)
{
    if (survey->reads_left > 0)
        return;
    struct slice cursor = slice_of_json(survey->cursor);
    struct buffer text = survey->text; /* An answer frees the survey. */

    survey->text = (struct buffer){ 0 };
    if (survey->outage.text[0] != '\0')
        call_fail_store(survey->call,
                        &(struct store_reply){ STORE_UNAVAILABLE, survey->outage.text });
    else if (survey->lacks_memory || text.failed)
        call_fail_memory(survey->call);
    else if (survey->answer != NULL)
        survey->answer(survey->call, survey->item);
    else if (buffer_size(&text) == 0 && cursor.size > 0 && survey->scans < SCANS_MAX)
        scan(survey, cursor);
    else
        reply_with_page(survey, &text);
    buffer_clear(&text);
}

void survey_add(struct reading *reading, json_t *item)
{
    struct survey *survey = reading->survey;

    if (survey->answer != NULL) {
        survey->item = call_keep(survey->call, item);
        survey->lacks_memory |= survey->item == NULL;
        return;
    }
    if (buffer_size(&survey->text) == 0)
        begin_page(survey, &survey->text);
    else
        buffer_append(&survey->text, SLICE(","));
    buffer_append_json(&survey->text, item);
    json_decref(item);
}

void survey_add_unreadable(struct reading *reading, const struct error *why)
{
    survey_add(reading, json_pack("{s:o,s:o}", "id", printable_json(reading->id), "unreadable",
                                  printable_json(slice_of(why->text))));
}

static void on_read(void *owner, const struct store_reply *reply)
{
    struct reading *reading = owner;
    struct survey *survey = reading->survey;

    if (reply->result == STORE_UNAVAILABLE)
        error_set(&survey->outage, "%s", reply->detail);
    else
        reading->take(reading, reply);
    survey->reads_left--;
    answer_when_read(survey);
}

static void start_read(struct reading *reading, const struct route_format *format, take_fn *take)
{
    struct survey *survey = reading->survey;
    struct buffer key = { 0 };

    buffer_append(&key, slice_of(format->key_prefix));
    buffer_append(&key, reading->id);
    reading->take = take;
    if (!key.failed &&
        route_format_read(format, table_of(survey)->store, buffer_view(&key), on_read, reading))
        survey->reads_left++;
    else
        survey->lacks_memory = true;
    buffer_clear(&key);
}

void survey_read_route(struct reading *reading, take_fn *take)
{
    start_read(reading, table_of(reading->survey)->format, take);
}

void survey_read_string(struct reading *reading, const char *key_prefix, take_fn *take)
{
    start_read(reading, &(struct route_format){ .key_prefix = key_prefix }, take);
}

static void visit_sandbox(struct survey *survey, struct slice id)
{
    struct reading *reading = call_alloc(survey->call, sizeof *reading + id.size);

    if (reading == NULL) {
        survey->lacks_memory = true;
        return;
    }
    slice_copy((char *)(reading + 1), id);
    *reading = (struct reading){ survey->call, { (char *)(reading + 1), id.size }, survey };
    survey->visit(reading);
}

static struct slice scanned_prefix(const struct survey *survey)
{
    return slice_of(survey->is_at_old_keys ? survey->old_key_prefix : survey->key_prefix);
}

static json_t *next_cursor(const struct survey *survey, struct slice of_store)
{
    bool is_old = survey->is_at_old_keys ? of_store.size > 0
                                         : of_store.size == 0 && survey->old_key_prefix != NULL;

    return is_old
               ? json_pack("s+%", OLD_MARK, of_store.size > 0 ? of_store.data : "", of_store.size)
               : printable_json(of_store);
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
    survey->cursor = call_keep(survey->call, next_cursor(survey, reply->cursor));
    survey->lacks_memory = survey->cursor == NULL;
    for (size_t i = 0; i < reply->key_count && !survey->lacks_memory; i++) {
        struct slice id = slice_skip(reply->keys[i], scanned_prefix(survey).size);
        char folded[SANDBOX_ID_MAX];

        /* No request can name any other key, so it is no sandbox's. */
        if (call_fold_id(survey->call, id, folded) && memcmp(folded, id.data, id.size) == 0)
            visit_sandbox(survey, id);
    }
    answer_when_read(survey);
}

static void scan(struct survey *survey, struct slice cursor)
{
    struct buffer prefix = { 0 };

    survey->scans++;
    survey->is_at_old_keys =
        survey->old_key_prefix != NULL && slice_starts_with(cursor, SLICE(OLD_MARK));
    if (survey->is_at_old_keys)
        cursor = slice_skip(cursor, strlen(OLD_MARK));
    buffer_append(&prefix, scanned_prefix(survey));
    buffer_append(&prefix, survey->id_prefix);
    if (prefix.failed || !store_scan(table_of(survey)->store, buffer_view(&prefix), cursor,
                                     survey->limit, on_scanned, survey))
        call_fail_memory(survey->call);
    buffer_clear(&prefix);
}

void survey_list(struct call *call, const char *name, const char *key_prefix,
                 const char *old_key_prefix, struct slice id_prefix, visit_fn *visit)
{
    struct survey *survey = call_alloc(call, sizeof *survey + id_prefix.size);

    if (survey == NULL) {
        call_fail_memory(call);
        return;
    }
    char *prefix = (char *)(survey + 1);

    slice_copy(prefix, id_prefix);
    *survey = (struct survey){ call,       visit,          .name = name,
                               key_prefix, old_key_prefix, { prefix, id_prefix.size } };
    if (call_page_limit(call, &survey->limit))
        scan(survey, call_query(call, "cursor"));
}

void survey_one(struct call *call, visit_fn *visit, void (*answer)(struct call *call, json_t *item))
{
    struct survey *survey = call_alloc(call, sizeof *survey);

    if (survey == NULL) {
        call_fail_memory(call);
        return;
    }
    *survey = (struct survey){ call, visit, .answer = answer };
    visit_sandbox(survey, call->id);
    answer_when_read(survey);
}
