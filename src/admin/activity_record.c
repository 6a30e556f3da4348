#include "admin/activity_record.h"

enum {
    VERSION = 1
};

/* Anything but a positive integer reads as 0. */
static uint64_t number_of(const json_t *object, const char *name)
{
    json_int_t number = json_integer_value(json_object_get(object, name));

    return number > 0 ? (uint64_t)number : 0;
}

static uint64_t capped_sum(uint64_t a, uint64_t b)
{
    return b > INT64_MAX - a ? INT64_MAX : a + b;
}

static bool set_number(json_t *object, const char *name, uint64_t number)
{
    return json_object_set_new(object, name, json_integer((json_int_t)number)) == 0;
}

static bool add_number(json_t *object, const char *name, uint64_t amount)
{
    return set_number(object, name, capped_sum(number_of(object, name), amount));
}

struct slice activity_key(char space[ACTIVITY_KEY_SIZE], struct slice id)
{
    char *end = slice_copy(slice_copy(space, SLICE(ACTIVITY_PREFIX)), id);

    return (struct slice){ space, (size_t)(end - space) };
}

json_t *activity_record_decode(const struct store_reply *reply, struct error *error)
{
    if (reply->result == STORE_ABSENT) {
        error_set(error, "out of memory");
        return json_pack("{s:i,s:{}}", "v", VERSION, "replicas");
    }
    if (reply->result != STORE_OK) {
        error_set(error, "%s", reply->detail);
        return NULL;
    }
    json_t *record = json_loadb(reply->value.string.data, reply->value.string.size, 0, NULL);

    if (number_of(record, "v") == VERSION && json_is_object(json_object_get(record, "replicas")))
        return record;
    error_set(error, "it is not an activity record of version %d", VERSION);
    json_decref(record);
    return NULL;
}

uint64_t activity_record_batch(const json_t *record, const char *replica)
{
    return number_of(json_object_get(json_object_get(record, "replicas"), replica), "batch");
}

bool activity_record_merge(json_t *record, const struct activity_update *update, uint64_t now_ms)
{
    json_t *replicas = json_object_get(record, "replicas"), *entry;
    const char *name;
    void *next;

    json_object_foreach_safe(replicas, next, name, entry)
    {
        if (number_of(entry, "until_ms") + ACTIVITY_RECEIPT_MS < now_ms)
            json_object_del(replicas, name);
    }
    entry = json_pack("{s:I,s:I,s:I}", "streams", (json_int_t)update->streams, "until_ms",
                      (json_int_t)update->streams_until_ms, "batch", (json_int_t)update->batch);
    return json_object_set_new(replicas, update->replica, entry) == 0 &&
           add_number(record, "bytes_in", update->bytes_in) &&
           add_number(record, "bytes_out", update->bytes_out) &&
           (update->last_data_ms <= number_of(record, "last_data_ms") ||
            set_number(record, "last_data_ms", update->last_data_ms));
}

json_t *activity_record_view(const json_t *record, struct slice id, uint64_t now_ms)
{
    uint64_t last_data_ms = number_of(record, "last_data_ms"), streams = 0;
    const char *name;
    json_t *entry;

    json_object_foreach(json_object_get(record, "replicas"), name, entry)
    {
        if (number_of(entry, "until_ms") > now_ms)
            streams = capped_sum(streams, number_of(entry, "streams"));
    }
    return json_pack("{s:s%,s:o,s:I,s:I,s:I}", "id", id.data, id.size, "last_data_ms",
                     last_data_ms == 0 ? json_null() : json_integer((json_int_t)last_data_ms),
                     "streams", (json_int_t)streams, "bytes_in",
                     (json_int_t)number_of(record, "bytes_in"), "bytes_out",
                     (json_int_t)number_of(record, "bytes_out"));
}
