#include "profiles/kruise/verifier.h"

#include <pthread.h>
#include <stdlib.h>

#include "base/hash.h"
#include "base/metric.h"
#include "proxy/digest.h"

enum {
    /* 16,384 tokens in 896 KiB, for a thread that checks any. */
    ROWS = 4096,
    WAYS = 4,
    NAMES_MAX = 512,
};

/* That a token opened one sandbox, under one generation of keys. */
struct proof {
    uint8_t digest[DIGEST_SIZE];
    uint64_t generation; /* 0 in a free place */
    struct jwt_lifetime lifetime;
};

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static struct key_set *current_keys;
static _Atomic uint64_t current_generation = 1;
static atomic_bool doubt;

/* In a row, the newest proof comes first. */
static _Thread_local struct proof (*proofs)[WAYS];
static pthread_key_t proofs_owner;
static bool has_proofs_owner;

METRIC(verifications, "sandgate_jwt_verifications_total", METRIC_COUNTER,
       "Traffic tokens that were checked in full, since the thread did not remember them.");

void verifier_use_keys(struct key_set *keys)
{
    pthread_mutex_lock(&lock);
    if (!has_proofs_owner)
        has_proofs_owner = pthread_key_create(&proofs_owner, free) == 0;
    key_set_release(current_keys);
    current_keys = keys;
    current_generation++;
    pthread_mutex_unlock(&lock);
}

bool verifier_has_keys(void)
{
    pthread_mutex_lock(&lock);
    bool has_keys = current_keys != NULL;

    pthread_mutex_unlock(&lock);
    return has_keys;
}

bool verifier_take_doubt(void)
{
    return atomic_exchange(&doubt, false);
}

static bool digest_claim(struct slice token, const struct jwt_demand *demand,
                         uint8_t digest[DIGEST_SIZE])
{
    char claim[DIGEST_SIZE + NAMES_MAX];

    if (demand->sandbox_id.size + demand->sandbox_uid.size >= NAMES_MAX)
        return false;
    digest_sha256(token, (uint8_t *)claim);
    char *end = slice_copy(claim + DIGEST_SIZE, demand->sandbox_id);

    *end++ = '\0';
    end = slice_copy(end, demand->sandbox_uid);
    digest_sha256((struct slice){ claim, (size_t)(end - claim) }, digest);
    return true;
}

static struct proof *row_of(const uint8_t digest[DIGEST_SIZE])
{
    return proofs[hash_bytes((struct slice){ (const char *)digest, sizeof(uint64_t) }) % ROWS];
}

static const struct proof *recall(const uint8_t digest[DIGEST_SIZE])
{
    const struct proof *row = proofs == NULL ? NULL : row_of(digest);
    uint64_t generation = current_generation;

    for (size_t i = 0; row != NULL && i < WAYS; i++) {
        if (row[i].generation == generation && memcmp(row[i].digest, digest, DIGEST_SIZE) == 0)
            return &row[i];
    }
    return NULL;
}

static void remember(const struct proof *proof)
{
    if (proofs == NULL) {
        proofs = has_proofs_owner ? calloc(ROWS, sizeof *proofs) : NULL;
        if (proofs == NULL || pthread_setspecific(proofs_owner, proofs) != 0) {
            free(proofs);
            proofs = NULL;
            return;
        }
    }
    struct proof *row = row_of(proof->digest);

    memmove(row + 1, row, (WAYS - 1) * sizeof *row);
    row[0] = *proof;
}

static enum jwt_verdict prove(struct slice token, const struct jwt_demand *demand,
                              struct proof *proof)
{
    pthread_mutex_lock(&lock);
    struct key_set *keys = key_set_retain(current_keys);

    proof->generation = current_generation;
    pthread_mutex_unlock(&lock);
    enum jwt_verdict verdict = jwt_check(token, keys, demand, &proof->lifetime);

    key_set_release(keys);
    metric_add(&verifications, 0, 1);
    return verdict;
}

enum jwt_verdict verifier_check(struct slice token, const struct jwt_demand *demand)
{
    struct proof proof;

    if (!digest_claim(token, demand, proof.digest))
        return JWT_OTHER_SANDBOX;
    const struct proof *known = recall(proof.digest);

    if (known != NULL)
        return jwt_check_time(&known->lifetime, demand);
    enum jwt_verdict verdict = prove(token, demand, &proof);

    if (verdict == JWT_VALID)
        remember(&proof);
    else if (verdict == JWT_UNKNOWN_KEY)
        doubt = true;
    return verdict;
}
