#include <openssl/sha.h>
#include <pthread.h>
#include <stdio.h>

#include "base/block.h"
#include "store/redis.h"

/* KEYS has the key of each condition and then of each change; ARGV has the number of conditions,
 * and three words for each key. Redis does not undo a script that fails half-way, so whatever can
 * fail comes before the first change. Returns 0, or the number of the condition that failed. */
static const char write_script[] =
    "local conditions = tonumber(ARGV[1])\n"
    "for i = 1, conditions do\n"
    "  local key, test, field, value = KEYS[i], ARGV[3*i-1], ARGV[3*i], ARGV[3*i+1]\n"
    "  local holds\n"
    "  if test == 'equal' and field == '' then holds = redis.call('GET', key) == value\n"
    "  elseif test == 'equal' then holds = redis.call('HGET', key, field) == value\n"
    "  elseif field == '' then holds = redis.call('EXISTS', key) == tonumber(test)\n"
    "  else holds = redis.call('HEXISTS', key, field) == tonumber(test) end\n"
    "  if not holds then return i end\n"
    "end\n"
    "for i = conditions + 1, #KEYS do\n"
    "  if ARGV[3*i-1] == 'HSET' or ARGV[3*i-1] == 'HDEL' then\n"
    "    local kind = redis.call('TYPE', KEYS[i]).ok\n"
    "    if kind ~= 'hash' and kind ~= 'none' then return {err = 'WRONGTYPE not a hash'} end\n"
    "  end\n"
    "end\n"
    "for i = conditions + 1, #KEYS do\n"
    "  local key, action, a, b = KEYS[i], ARGV[3*i-1], ARGV[3*i], ARGV[3*i+1]\n"
    "  if action == 'HSET' or action == 'PSETEX' then redis.call(action, key, a, b)\n"
    "  elseif action == 'DEL' or action == 'PERSIST' then redis.call(action, key)\n"
    "  else redis.call(action, key, a) end\n"
    "end\n"
    "return 0\n";

static char script_digest[2 * SHA_DIGEST_LENGTH + 1];

static void digest_script(void)
{
    uint8_t digest[SHA_DIGEST_LENGTH] = { 0 };

    SHA1((const uint8_t *)write_script, sizeof write_script - 1, digest);
    for (size_t i = 0; i < sizeof digest; i++)
        snprintf(script_digest + 2 * i, 3, "%02x", digest[i]);
}

/* A change as a command: its name, and up to two words after the key. */
struct change_words {
    struct slice name, arguments[2];
    size_t argument_count;
};

static struct change_words words_for(const struct store_change *change, char space[DECIMAL_SIZE])
{
    struct slice ttl = slice_from_number(space, change->ttl_ms);

    switch (change->action) {
    case STORE_SET:
        if (change->ttl_ms == 0)
            return (struct change_words){ SLICE("SET"), { change->value }, 1 };
        return (struct change_words){ SLICE("PSETEX"), { ttl, change->value }, 2 };
    case STORE_SET_FIELD:
        return (struct change_words){ SLICE("HSET"), { change->field, change->value }, 2 };
    case STORE_SET_SCORE:
        return (struct change_words){ SLICE("ZADD"), { change->value, change->field }, 2 };
    case STORE_DELETE_FIELD:
        return (struct change_words){ SLICE("HDEL"), { change->field }, 1 };
    case STORE_EXPIRE:
        if (change->ttl_ms == 0)
            return (struct change_words){ SLICE("PERSIST") };
        return (struct change_words){ SLICE("PEXPIRE"), { ttl }, 1 };
    case STORE_DELETE:
        break;
    }
    return (struct change_words){ SLICE("DEL") };
}

static bool needs_script(const struct store_write *write)
{
    return write->condition_count > 0 || write->change_count > 1;
}

/* Begins a command, whose first word is given. */
static struct redis_link *begin(struct redis_call *call, struct slice name, size_t argument_count)
{
    struct redis_link *link = &call->server->link;

    if (call->asking)
        REDIS_SEND(link, &call->request, SLICE("ASKING"));
    redis_link_command(link, &call->request, 1 + argument_count);
    redis_link_word(link, name);
    return link;
}

static void send_keyed(struct redis_call *call, struct slice name, const struct slice *arguments,
                       size_t count)
{
    struct redis_link *link = begin(call, name, 1 + count);

    redis_link_word(link, call->call.key);
    for (size_t i = 0; i < count; i++)
        redis_link_word(link, arguments[i]);
}

static void send_script(struct redis_call *call)
{
    static const char *const tests[] = {
        [STORE_IF_ABSENT] = "0", [STORE_IF_PRESENT] = "1", [STORE_IF_EQUAL] = "equal"
    };
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    const struct store_write *write = &call->call.write;
    size_t key_count = write->condition_count + write->change_count;
    struct redis_link *link =
        begin(call, call->with_script ? SLICE("EVAL") : SLICE("EVALSHA"), 3 + 4 * key_count);
    char space[DECIMAL_SIZE];

    pthread_once(&once, digest_script);
    redis_link_word(link, slice_of(call->with_script ? write_script : script_digest));
    redis_link_word(link, slice_from_number(space, key_count));
    for (size_t i = 0; i < write->condition_count; i++)
        redis_link_word(link, write->conditions[i].key);
    for (size_t i = 0; i < write->change_count; i++)
        redis_link_word(link, write->changes[i].key);
    redis_link_word(link, slice_from_number(space, write->condition_count));
    for (size_t i = 0; i < write->condition_count; i++) {
        redis_link_word(link, slice_of(tests[write->conditions[i].test]));
        redis_link_word(link, write->conditions[i].field);
        redis_link_word(link, write->conditions[i].value);
    }
    for (size_t i = 0; i < write->change_count; i++) {
        struct change_words words = words_for(&write->changes[i], space);

        redis_link_word(link, words.name);
        redis_link_word(link, words.arguments[0]);
        redis_link_word(link, words.arguments[1]);
    }
}

static void send_write(struct redis_call *call)
{
    char space[DECIMAL_SIZE];
    struct change_words words = words_for(&call->call.write.changes[0], space);

    if (needs_script(&call->call.write))
        send_script(call);
    else
        send_keyed(call, words.name, words.arguments, words.argument_count);
}

/* A cursor reads "SLOT-POSITION": a slot of the server that is being scanned, and its own cursor.
 */
static bool parse_cursor(struct slice cursor, uint64_t *slot, uint64_t *position)
{
    *slot = *position = 0;
    return cursor.size == 0 || (slice_to_number(slice_split(&cursor, '-'), SLOT_COUNT - 1, slot) &&
                                slice_to_number(cursor, UINT64_MAX, position));
}

static void send_scan(struct redis_call *call)
{
    struct redis_link *link = &call->server->link;
    char position_space[DECIMAL_SIZE], count_space[DECIMAL_SIZE];
    struct buffer pattern = { 0 };
    uint64_t slot, position;

    parse_cursor(call->call.cursor, &slot, &position);
    for (size_t i = 0; i < call->call.key.size; i++)
        buffer_append(&pattern, (struct slice){ (char[]){ '\\', call->call.key.data[i] }, 2 });
    buffer_append(&pattern, SLICE("*"));
    REDIS_SEND(link, &call->request, SLICE("SCAN"), slice_from_number(position_space, position),
               SLICE("MATCH"), buffer_view(&pattern), SLICE("COUNT"),
               slice_from_number(count_space, call->call.count));
    conn_output(link->conn)->failed |= pattern.failed;
    buffer_clear(&pattern);
}

bool redis_command_locate(struct redis_call *call)
{
    uint64_t slot = 0, position;

    if (call->call.kind == CALL_SCAN && !parse_cursor(call->call.cursor, &slot, &position))
        return false;
    if (call->call.kind != CALL_SCAN && call->redis->cluster != NULL)
        slot = key_slot(call->call.key);
    call->slot = (uint16_t)slot;
    return true;
}

void redis_command_send(struct redis_call *call)
{
    switch (call->call.kind) {
    case CALL_GET:
        send_keyed(call, SLICE("GET"), NULL, 0);
        break;
    case CALL_GET_HASH:
        send_keyed(call, SLICE("HGETALL"), NULL, 0);
        break;
    case CALL_GET_FIELDS:
        send_keyed(call, SLICE("HMGET"), call->call.names, call->call.count);
        break;
    case CALL_SCAN:
        send_scan(call);
        return;
    case CALL_WRITE:
        send_write(call);
        return;
    }
    /* Redis may report an expiry long after it happened. */
    send_keyed(call, SLICE("PTTL"), NULL, 0);
}

static const struct store_reply senseless = { STORE_UNAVAILABLE, "Redis's reply makes no sense" };

static uint64_t ttl_of(const redisReply *pttl)
{
    if (pttl->integer == -1)
        return 0;
    /* Anything else below 1 says that the key has gone since it was read. */
    return pttl->integer < 1 ? 1 : (uint64_t)pttl->integer;
}

static void finish_get(struct redis_call *call, const redisReply *value, const redisReply *pttl)
{
    struct store_reply reply = { STORE_OK, .value = { reply_text(value), .ttl_ms = ttl_of(pttl) } };

    if (value->type != REDIS_REPLY_STRING || pttl->type != REDIS_REPLY_INTEGER)
        reply = senseless;
    else if (value->len > call->redis->store.options.max_value_size)
        reply = store_too_large;
    store_call_end(&call->call, &reply);
}

static void finish_hash(struct store_call *call, const redisReply *list, const redisReply *pttl,
                        uint64_t lineage)
{
    bool named = call->kind == CALL_GET_FIELDS;

    if (list->type != REDIS_REPLY_ARRAY || pttl->type != REDIS_REPLY_INTEGER ||
        (named && list->elements != call->count)) {
        store_call_end(call, &senseless);
        return;
    }
    size_t most = named ? list->elements : list->elements / 2, count = 0;
    struct store_field *fields = block_alloc(most * sizeof *fields);

    for (size_t i = 0; fields != NULL && i < most; i++) {
        struct slice name = named ? call->names[i] : reply_text(list->element[2 * i]);
        const redisReply *value = list->element[named ? i : 2 * i + 1];

        if (value->type == REDIS_REPLY_STRING)
            fields[count++] = (struct store_field){ name, reply_text(value) };
    }
    struct store_reply reply = { STORE_OK, .value = { { 0 }, fields, count, ttl_of(pttl) } };

    reply.value.lineage = lineage;
    store_call_end(call, fields == NULL ? &store_no_memory : &reply);
    block_free(fields);
}

/* Servers are scanned in the order of their first slots. SLOT_COUNT after the last. */
static unsigned next_slot_to_scan(const struct redis_call *call)
{
    unsigned next = SLOT_COUNT;

    LIST_EACH (link, &call->redis->servers) {
        unsigned first = CONTAINER_OF(link, struct redis_server, sibling)->first_slot;

        if (first > call->slot && first < next)
            next = first;
    }
    return next;
}

static void finish_scan(struct redis_call *call, const redisReply *page)
{
    const redisReply *list = reply_element(page, 1);
    uint64_t position;

    if (list == NULL || list->type != REDIS_REPLY_ARRAY ||
        !slice_to_number(reply_text(page->element[0]), UINT64_MAX, &position)) {
        store_call_end(&call->call, &senseless);
        return;
    }
    unsigned slot = position != 0 ? call->slot : next_slot_to_scan(call);
    struct slice *keys = block_alloc(list->elements * sizeof *keys);
    char cursor[2 * DECIMAL_SIZE] = "";

    if (slot != SLOT_COUNT)
        snprintf(cursor, sizeof cursor, "%u-%llu", slot, (unsigned long long)position);
    for (size_t i = 0; keys != NULL && i < list->elements; i++)
        keys[i] = reply_text(list->element[i]);
    struct store_reply reply = { STORE_OK, .keys = keys, list->elements, slice_of(cursor) };

    store_call_end(&call->call, keys == NULL ? &store_no_memory : &reply);
    block_free(keys);
}

static void finish_write(struct store_call *call, const redisReply *outcome)
{
    struct store_reply reply = { STORE_OK };

    if (needs_script(&call->write)) {
        size_t failed = (size_t)outcome->integer;

        if (outcome->type != REDIS_REPLY_INTEGER || failed > call->write.condition_count)
            reply = senseless;
        else if (failed > 0)
            reply = (struct store_reply){ STORE_CONFLICT, .failed_condition = failed - 1 };
    }
    store_call_end(call, &reply);
}

bool redis_command_missed(const struct redis_call *call, redisReply **replies)
{
    const redisReply *first = replies[call->asking ? 1 : 0];

    switch (call->call.kind) {
    case CALL_GET:
        return first->type == REDIS_REPLY_NIL;
    case CALL_GET_HASH:
        return first->type == REDIS_REPLY_ARRAY && first->elements == 0;
    case CALL_GET_FIELDS:
        return replies[call->request.command_count - 1]->integer == -2;
    case CALL_SCAN:
    case CALL_WRITE:
        break;
    }
    return false;
}

void redis_command_finish(struct redis_call *call, redisReply **replies)
{
    const redisReply *first = replies[call->asking ? 1 : 0];
    const redisReply *last = replies[call->request.command_count - 1];

    switch (call->call.kind) {
    case CALL_GET:
        finish_get(call, first, last);
        break;
    case CALL_GET_HASH:
    case CALL_GET_FIELDS:
        finish_hash(&call->call, first, last, call->server->lineage);
        break;
    case CALL_SCAN:
        finish_scan(call, last);
        break;
    case CALL_WRITE:
        finish_write(&call->call, last);
        break;
    }
}
