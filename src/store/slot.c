#include "store/slot.h"

struct slice key_tag(struct slice key)
{
    struct slice rest = key;

    slice_split(&rest, '{');
    if (!slice_contains(rest, '}') || rest.data[0] == '}')
        return key;
    return slice_split(&rest, '}');
}

/* CRC-16/XMODEM, a byte at a time. */
uint16_t key_slot(struct slice key)
{
    struct slice tag = key_tag(key);
    unsigned crc = 0;

    for (size_t i = 0; i < tag.size; i++) {
        unsigned byte = (crc >> 8) ^ (uint8_t)tag.data[i];

        byte ^= byte >> 4;
        crc = ((crc << 8) ^ (byte << 12) ^ (byte << 5) ^ byte) & 0xffff;
    }
    return crc % SLOT_COUNT;
}
