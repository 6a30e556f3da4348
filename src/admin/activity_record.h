/* The stored record of one sandbox's activity, which all replicas add to. No I/O. */
#ifndef SANDGATE_ADMIN_ACTIVITY_RECORD_H
#define SANDGATE_ADMIN_ACTIVITY_RECORD_H

#include <jansson.h>

#include "routes/route.h"
#include "store/store.h"

#define ACTIVITY_PREFIX "sandgate:activity:"

enum {
    ACTIVITY_KEY_SIZE = sizeof ACTIVITY_PREFIX + SANDBOX_ID_MAX,
    ACTIVITY_TTL_MS = 24 * 3600 * 1000,
    /* A replica's entry stays for this long after its streams have stopped counting. */
    ACTIVITY_RECEIPT_MS = 3600 * 1000,
};

/* What one replica adds in one write. Times are Unix milliseconds. */
struct activity_update {
    const char *replica;
    uint64_t batch; /* names these bytes; never 0 */
    uint64_t bytes_in, bytes_out;
    uint64_t last_data_ms; /* 0 for none */
    uint32_t streams;
    uint64_t streams_until_ms;
};

/* The result points into space. */
struct slice activity_key(char space[ACTIVITY_KEY_SIZE], struct slice id);

/* What a read found, or an empty record if it found none. The caller owns it. NULL when it is not
 * a record of ours, or memory has run out. The result must not be STORE_UNAVAILABLE. */
json_t *activity_record_decode(const struct store_reply *reply, struct error *error);
/* The last batch that this replica added; 0 for none. */
uint64_t activity_record_batch(const json_t *record, const char *replica);
/* False when memory has run out. */
bool activity_record_merge(json_t *record, const struct activity_update *update, uint64_t now_ms);
/* As the admin API shows it. NULL when memory has run out. */
json_t *activity_record_view(const json_t *record, struct slice id, uint64_t now_ms);

#endif
