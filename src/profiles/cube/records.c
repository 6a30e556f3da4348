#include "profiles/cube/records.h"

#include <errno.h>
#include <ifaddrs.h>
#include <stdlib.h>

#include "base/block.h"
#include "base/invariant.h"
#include "proxy/digest.h"

#define KEY_PREFIX "cube:v1:shared:sandbox:proxy:"
#define OLD_KEY_PREFIX "bypass_host_proxy:"
/* The field in which gathering hands the state to decoding. */
#define STATE_FIELD "sandgate:state"

enum {
    STATE_MAX = 16
};

/* The state is read first. A resume rewrites the hash and then clears the state, so this order
 * never takes the addresses of a paused sandbox for those of a running one. */
struct gathering {
    struct store *store;
    store_done_fn *done;
    void *owner;
    bool is_at_old_key;
    char state[STATE_MAX];
    size_t state_size, id_size;
    uint64_t state_ttl_ms;
    char id[];
};

static bool read_key(struct gathering *gathering, const char *prefix, bool is_hash,
                     store_done_fn *done)
{
    char key[sizeof KEY_PREFIX + SANDBOX_ID_MAX];
    char *end = slice_copy(slice_copy(key, slice_of(prefix)),
                           (struct slice){ gathering->id, gathering->id_size });

    return (is_hash ? store_get_hash : store_get)(
        gathering->store, (struct slice){ key, (size_t)(end - key) }, done, gathering);
}

static void finish(struct gathering *gathering, const struct store_reply *reply)
{
    gathering->done(gathering->owner, reply);
    block_free(gathering);
}

static void give_up(struct gathering *gathering)
{
    finish(gathering, &(struct store_reply){ STORE_UNAVAILABLE, "out of memory, or stopping" });
}

static void finish_with_state(struct gathering *gathering, struct store_reply reply)
{
    struct store_value *hash = &reply.value;
    struct store_field *fields = block_alloc((hash->field_count + 1) * sizeof *fields);

    if (fields == NULL) {
        give_up(gathering);
        return;
    }
    fields[0] =
        (struct store_field){ SLICE(STATE_FIELD), { gathering->state, gathering->state_size } };
    memcpy(fields + 1, hash->fields, hash->field_count++ * sizeof *fields);
    hash->fields = fields;
    if (gathering->state_ttl_ms != 0 &&
        (hash->ttl_ms == 0 || gathering->state_ttl_ms < hash->ttl_ms))
        hash->ttl_ms = gathering->state_ttl_ms;
    finish(gathering, &reply);
    block_free(fields);
}

static void on_hash(void *owner, const struct store_reply *reply)
{
    struct gathering *gathering = owner;

    if (reply->result == STORE_ABSENT && !gathering->is_at_old_key) {
        gathering->is_at_old_key = true;
        if (!read_key(gathering, OLD_KEY_PREFIX, true, on_hash))
            give_up(gathering);
    } else if (reply->result == STORE_OK && gathering->state_size > 0) {
        finish_with_state(gathering, *reply);
    } else {
        finish(gathering, reply);
    }
}

static void on_state(void *owner, const struct store_reply *reply)
{
    struct gathering *gathering = owner;

    if (reply->result == STORE_OK) {
        struct slice state = slice_first(reply->value.string, STATE_MAX);

        slice_copy(gathering->state, state);
        gathering->state_size = state.size;
        gathering->state_ttl_ms = reply->value.ttl_ms;
    }
    if (reply->result == STORE_UNAVAILABLE)
        finish(gathering, reply);
    else if (!read_key(gathering, KEY_PREFIX, true, on_hash))
        give_up(gathering);
}

bool cube_record_read(struct store *store, struct slice id, store_done_fn *done, void *owner)
{
    INVARIANT(id.size <= SANDBOX_ID_MAX);
    struct gathering *gathering = block_alloc(sizeof *gathering + id.size);

    if (gathering == NULL)
        return false;
    *gathering = (struct gathering){ store, done, owner, .id_size = id.size };
    slice_copy(gathering->id, id);
    if (read_key(gathering, CUBE_STATE_PREFIX, false, on_state))
        return true;
    block_free(gathering);
    return false;
}

static struct slice field(const struct store_value *hash, struct slice name)
{
    for (size_t i = 0; i < hash->field_count; i++) {
        if (slice_equals(hash->fields[i].name, name))
            return hash->fields[i].value;
    }
    return SLICE("");
}

static bool is_own_node(const struct cube_records *records, struct slice host_ip)
{
    struct address address;

    if (!address_parse_ip(host_ip, &address) || address_is_unspecified(&address))
        return false;
    for (const struct ifaddrs *at = records->interfaces; at != NULL; at = at->ifa_next) {
        struct address own =
            at->ifa_addr == NULL ? (struct address){ 0 } : address_from_socket(at->ifa_addr);

        if (address_same_ip(&address, &own))
            return true;
    }
    return address_same_ip(&address, &records->options->host_ip);
}

/* A port whose mapping makes no sense is not exposed, which leaves the others working. */
static size_t list_ports(const struct store_value *hash, bool is_direct, struct port_mapping *ports)
{
    size_t count = 0;

    for (size_t i = 0; i < hash->field_count; i++) {
        const struct store_field *at = &hash->fields[i];
        struct port_mapping mapping;

        if (port_parse(at->name, &mapping.port) && at->name.data[0] != '0' &&
            port_parse(at->value, &mapping.dial_port))
            ports[count++] =
                is_direct ? (struct port_mapping){ mapping.port, mapping.port } : mapping;
    }
    return count;
}

static struct route *make_route(const struct cube_records *records, const struct store_value *hash,
                                struct slice state, struct port_mapping *ports, struct error *error)
{
    struct slice host_ip = field(hash, SLICE("HostIP")),
                 sandbox_ip = field(hash, SLICE("SandboxIP"));
    struct slice token = field(hash, SLICE("TrafficAccessToken"));
    bool is_direct = sandbox_ip.size > 0 && is_own_node(records, host_ip);
    /* Nothing hashes to zero, so a private sandbox without a token refuses everyone. */
    uint8_t digest[DIGEST_SIZE] = { 0 };
    struct route_draft draft = {
        .address = is_direct ? sandbox_ip : host_ip,
        .paused = slice_equals(state, SLICE("paused")),
        .pausing = slice_equals(state, SLICE("pausing")),
        .maps_ports = !(is_direct && records->options->unexposed_ports),
        .ports = ports,
        .host_mask = field(hash, SLICE("MaskRequestHost")),
        .execution = field(hash, SLICE("CreatedAt")),
        .node = host_ip,
    };

    if (draft.maps_ports)
        draft.port_count = list_ports(hash, is_direct, ports);
    if (slice_equals(field(hash, SLICE("AllowPublicTraffic")), SLICE("false"))) {
        draft.token_digest = digest;
        if (token.size > 0)
            digest_sha256(token, digest);
    }
    return route_make(&draft, error);
}

static enum record_result decode(const void *records, const struct store_value *hash,
                                 struct route **route, struct error *error)
{
    struct slice state = field(hash, SLICE(STATE_FIELD));

    if (field(hash, SLICE("HostIP")).size == 0 || slice_equals(state, SLICE("killing")) ||
        slice_equals(state, SLICE("killed")))
        return RECORD_NO_ROUTE;
    struct port_mapping *ports = calloc(hash->field_count, sizeof *ports);

    if (ports == NULL) {
        error_set(error, "out of memory");
        return RECORD_UNREADABLE;
    }
    *route = make_route(records, hash, state, ports, error);
    free(ports);
    return *route == NULL ? RECORD_UNREADABLE : RECORD_ROUTE;
}

bool cube_records_open(struct cube_records *records, const struct cube_record_options *options,
                       struct error *error)
{
    *records = (struct cube_records){ options };
    return !address_is_unspecified(&options->host_ip) || getifaddrs(&records->interfaces) == 0 ||
           error_set(error, "cannot list this machine's addresses, so set cube-host-ip: %s",
                     strerror(errno));
}

void cube_records_close(struct cube_records *records)
{
    if (records->interfaces != NULL)
        freeifaddrs(records->interfaces);
}

struct route_format cube_route_format(const struct cube_records *records)
{
    static const char *const other_prefixes[] = { OLD_KEY_PREFIX, CUBE_STATE_PREFIX, NULL };

    return (struct route_format){ .key_prefix = KEY_PREFIX,
                                  .is_hash = true,
                                  .decode = decode,
                                  .context = records,
                                  .other_prefixes = other_prefixes,
                                  .old_key_prefix = OLD_KEY_PREFIX,
                                  .gather = cube_record_read };
}
