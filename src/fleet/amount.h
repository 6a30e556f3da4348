/* What a sandbox needs, or a node has. */
#ifndef SANDGATE_FLEET_AMOUNT_H
#define SANDGATE_FLEET_AMOUNT_H

#include <stdbool.h>
#include <stdint.h>

struct amount {
    uint64_t cpus, memory_mib;
};

/* The most that anyone may state. A sum of a million such amounts is still exact in JSON. */
#define AMOUNT_CPUS_MAX UINT64_C(1000000)
#define AMOUNT_MEMORY_MIB_MAX UINT64_C(1000000000)

static inline bool amount_is_zero(struct amount amount)
{
    return amount.cpus == 0 && amount.memory_mib == 0;
}

static inline bool amount_equals(struct amount a, struct amount b)
{
    return a.cpus == b.cpus && a.memory_mib == b.memory_mib;
}

static inline struct amount amount_plus(struct amount a, struct amount b)
{
    return (struct amount){ a.cpus + b.cpus, a.memory_mib + b.memory_mib };
}

/* By how much a exceeds b, in each part that it does. */
static inline struct amount amount_beyond(struct amount a, struct amount b)
{
    return (struct amount){ a.cpus > b.cpus ? a.cpus - b.cpus : 0,
                            a.memory_mib > b.memory_mib ? a.memory_mib - b.memory_mib : 0 };
}

/* The guard: if either part would go below zero, neither changes and the result is false. */
static inline bool amount_take(struct amount *from, struct amount amount)
{
    if (amount.cpus > from->cpus || amount.memory_mib > from->memory_mib)
        return false;
    from->cpus -= amount.cpus;
    from->memory_mib -= amount.memory_mib;
    return true;
}

#endif
