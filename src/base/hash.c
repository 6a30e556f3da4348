#include "base/hash.h"

#include <sys/random.h>

#include "base/invariant.h"

static uint64_t key[2];

__attribute__((constructor)) static void draw_key(void)
{
    INVARIANT(getrandom(key, sizeof key, 0) == sizeof key);
}

static uint64_t rotate(uint64_t word, int bits)
{
    return word << bits | word >> (64 - bits);
}

static inline void mix(uint64_t v[4])
{
    v[0] += v[1];
    v[2] += v[3];
    v[1] = rotate(v[1], 13) ^ v[0];
    v[3] = rotate(v[3], 16) ^ v[2];
    v[0] = rotate(v[0], 32) + v[3];
    v[2] += v[1];
    v[1] = rotate(v[1], 17) ^ v[2];
    v[3] = rotate(v[3], 21) ^ v[0];
    v[2] = rotate(v[2], 32);
}

static inline void absorb(uint64_t v[4], uint64_t word)
{
    v[3] ^= word;
    mix(v);
    v[0] ^= word;
}

uint64_t hash_bytes(struct slice bytes)
{
    uint64_t v[4] = { key[0] ^ 0x736f6d6570736575, key[1] ^ 0x646f72616e646f6d,
                      key[0] ^ 0x6c7967656e657261, key[1] ^ 0x7465646279746573 };
    uint64_t last = (uint64_t)bytes.size << 56;

    for (uint64_t word; bytes.size >= sizeof word; bytes = slice_skip(bytes, sizeof word)) {
        memcpy(&word, bytes.data, sizeof word);
        absorb(v, word);
    }
    for (size_t i = 0; i < bytes.size; i++)
        last |= (uint64_t)(unsigned char)bytes.data[i] << (8 * i);
    absorb(v, last);
    v[2] ^= 0xff;
    mix(v);
    mix(v);
    mix(v);
    return v[0] ^ v[1] ^ v[2] ^ v[3];
}
