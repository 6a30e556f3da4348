#include "net/proxy_protocol.h"

enum {
    V1_MAX = 107,
    V2_FIXED_SIZE = 16,
    V2_LOCAL = 0x20,
    V2_PROXY = 0x21,
    V2_TCP4 = 0x11,
    V2_TCP6 = 0x21,
};

static const struct slice v1_signature = SLICE_INIT("PROXY ");
static const struct slice v2_signature = SLICE_INIT("\r\n\r\n\0\r\nQUIT\n");

static bool could_start_with(struct slice bytes, struct slice signature)
{
    return slice_starts_with(bytes, slice_first(signature, bytes.size));
}

static uint16_t read_u16(const uint8_t *at)
{
    return (uint16_t)(at[0] << 8 | at[1]);
}

static enum proxy_header_result parse_v1(struct slice bytes, size_t *size, struct address *client)
{
    const char *end = memmem(bytes.data, size_min(bytes.size, V1_MAX), "\r\n", 2);

    if (end == NULL)
        return bytes.size < V1_MAX ? PROXY_HEADER_PARTIAL : PROXY_HEADER_BAD;
    struct slice rest =
        slice_skip(slice_first(bytes, (size_t)(end - bytes.data)), v1_signature.size);
    struct slice family = slice_split(&rest, ' ');
    struct slice source_ip = slice_split(&rest, ' '), destination_ip = slice_split(&rest, ' ');
    struct address source, destination;
    uint64_t source_port, destination_port;

    *size = (size_t)(end - bytes.data) + 2;
    if (slice_equals(family, SLICE("UNKNOWN")))
        return PROXY_HEADER_OK;
    if (!slice_equals(family, slice_contains(source_ip, ':') ? SLICE("TCP6") : SLICE("TCP4")) ||
        !address_parse_ip(source_ip, &source) || !address_parse_ip(destination_ip, &destination) ||
        !slice_to_number(slice_split(&rest, ' '), UINT16_MAX, &source_port) ||
        !slice_to_number(rest, UINT16_MAX, &destination_port))
        return PROXY_HEADER_BAD;
    source.port = (uint16_t)source_port;
    *client = source;
    return PROXY_HEADER_OK;
}

static enum proxy_header_result parse_v2(struct slice bytes, size_t *size, struct address *client)
{
    if (bytes.size < V2_FIXED_SIZE)
        return PROXY_HEADER_PARTIAL;
    const uint8_t *header = (const uint8_t *)bytes.data, *addresses = header + V2_FIXED_SIZE;
    uint8_t command = header[12], family = header[13];
    size_t length = read_u16(header + 14);
    size_t ip_size = command != V2_PROXY ? 0 : family == V2_TCP4 ? 4 : family == V2_TCP6 ? 16 : 0;

    *size = V2_FIXED_SIZE + length;
    if ((command != V2_LOCAL && command != V2_PROXY) || *size > PROXY_HEADER_MAX ||
        (ip_size > 0 && length < 2 * ip_size + 4))
        return PROXY_HEADER_BAD;
    if (bytes.size < *size)
        return PROXY_HEADER_PARTIAL;
    if (ip_size == 4) {
        *client = address_from_ipv4(addresses, read_u16(addresses + 2 * ip_size));
    } else if (ip_size > 0) {
        memcpy(client->ip, addresses, ip_size);
        client->port = read_u16(addresses + 2 * ip_size);
    }
    return PROXY_HEADER_OK;
}

enum proxy_header_result proxy_header_parse(struct slice bytes, size_t *size,
                                            struct address *client)
{
    if (could_start_with(bytes, v2_signature))
        return parse_v2(bytes, size, client);
    return could_start_with(bytes, v1_signature) ? parse_v1(bytes, size, client) : PROXY_HEADER_BAD;
}
