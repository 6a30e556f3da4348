#include "base/address.h"

#include <arpa/inet.h>
#include <ctype.h>
#include <stdio.h>

#include "base/invariant.h"

#define IPV4(a, b, c, d, bits)                                                                     \
    {                                                                                              \
        { .ip = { [10] = 0xff, 0xff, a, b, c, d } }, IPV4_OFFSET * 8 + (bits)                      \
    }

enum {
    IPV4_OFFSET = 12
};

static const struct network all_ipv4 = IPV4(0, 0, 0, 0, 0);
static const struct network loopback[] = { IPV4(127, 0, 0, 0, 8), { { .ip = { [15] = 1 } }, 128 } };
static const struct network unspecified[] = { IPV4(0, 0, 0, 0, 8), { { .ip = { 0 } }, 128 } };
static const struct network special[] = {
    IPV4(169, 254, 0, 0, 16),         /* link-local */
    IPV4(224, 0, 0, 0, 4),            /* multicast */
    IPV4(255, 255, 255, 255, 32),     /* broadcast */
    { { .ip = { 0xfe, 0x80 } }, 10 }, /* link-local */
    { { .ip = { 0xff } }, 8 },        /* multicast */
    /* Metadata services that are not link-local: EC2's over IPv6, and Alibaba Cloud's. */
    { { .ip = { 0xfd, 0x00, 0x0e, 0xc2, [14] = 0x02, 0x54 } }, 128 },
    IPV4(100, 100, 100, 200, 32),
};

bool address_parse_ip(struct slice text, struct address *address)
{
    char terminated[INET6_ADDRSTRLEN];
    uint8_t ipv4[4];
    bool bracketed = text.size > 2 && text.data[0] == '[' && text.data[text.size - 1] == ']';

    if (bracketed)
        text = (struct slice){ text.data + 1, text.size - 2 };
    if (text.size >= sizeof terminated || slice_contains(text, '\0'))
        return false;
    *slice_copy(terminated, text) = '\0';
    address->port = 0;
    if (bracketed || slice_contains(text, ':'))
        return inet_pton(AF_INET6, terminated, address->ip) == 1;
    if (inet_pton(AF_INET, terminated, ipv4) != 1)
        return false;
    *address = address_from_ipv4(ipv4, 0);
    return true;
}

struct slice authority_split(struct slice authority, struct slice *port)
{
    size_t at = authority.size;

    while (at > 0 && authority.data[at - 1] >= '0' && authority.data[at - 1] <= '9')
        at--;
    bool has_port = at > 0 && authority.data[at - 1] == ':';

    *port = slice_skip(authority, has_port ? at : authority.size);
    return has_port ? slice_first(authority, at - 1) : authority;
}

bool is_host_name(struct slice text)
{
    static const size_t label_max = 63;
    size_t label_size = 0;

    for (size_t i = 0; i < text.size; i++) {
        char c = text.data[i];

        if (c == '.' && label_size > 0)
            label_size = 0;
        else if ((!isalnum((uint8_t)c) && c != '-' && c != '_') || ++label_size > label_max)
            return false;
    }
    return text.size > 0 && text.size < HOST_NAME_SIZE;
}

bool port_parse(struct slice text, uint16_t *port)
{
    uint64_t number;

    if (!slice_to_number(text, UINT16_MAX, &number) || number == 0)
        return false;
    *port = (uint16_t)number;
    return true;
}

bool address_parse(struct slice text, struct address *address)
{
    struct slice port, host = authority_split(text, &port);

    if (slice_contains(host, ':') && host.data[0] != '[')
        return false;
    return address_parse_ip(host, address) && port_parse(port, &address->port);
}

struct slice address_format_ip(const struct address *address, char text[ADDRESS_TEXT_SIZE])
{
    char *at = text;

    if (!address_is_ipv4(address))
        return slice_of(inet_ntop(AF_INET6, address->ip, text, ADDRESS_TEXT_SIZE));
    /* Every request needs this, and inet_ntop() would call sprintf(). */
    for (size_t i = IPV4_OFFSET; i < sizeof address->ip; i++) {
        unsigned octet = address->ip[i];

        if (octet >= 100)
            *at++ = (char)('0' + octet / 100);
        if (octet >= 10)
            *at++ = (char)('0' + octet / 10 % 10);
        *at++ = (char)('0' + octet % 10);
        *at++ = '.';
    }
    *--at = '\0';
    return (struct slice){ text, (size_t)(at - text) };
}

struct slice address_format(const struct address *address, char text[ADDRESS_TEXT_SIZE])
{
    char space[ADDRESS_TEXT_SIZE];
    struct slice ip = address_format_ip(address, space);

    snprintf(text, ADDRESS_TEXT_SIZE, address_is_ipv4(address) ? "%.*s:%u" : "[%.*s]:%u",
             SLICE_ARGS(ip), address->port);
    return slice_of(text);
}

struct address address_from_ipv4(const void *four_bytes, uint16_t port)
{
    struct address address = all_ipv4.base;

    memcpy(address.ip + IPV4_OFFSET, four_bytes, 4);
    address.port = port;
    return address;
}

struct address address_from_socket(const struct sockaddr *socket_address)
{
    const struct sockaddr_in *ipv4 = (const void *)socket_address;
    const struct sockaddr_in6 *ipv6 = (const void *)socket_address;
    struct address address = { 0 };

    if (socket_address->sa_family == AF_INET)
        return address_from_ipv4(&ipv4->sin_addr, ntohs(ipv4->sin_port));
    if (socket_address->sa_family == AF_INET6) {
        memcpy(address.ip, &ipv6->sin6_addr, sizeof address.ip);
        address.port = ntohs(ipv6->sin6_port);
    }
    return address;
}

socklen_t address_to_socket(const struct address *address, struct sockaddr_storage *storage)
{
    struct sockaddr_in ipv4 = { .sin_family = AF_INET, .sin_port = htons(address->port) };
    struct sockaddr_in6 ipv6 = { .sin6_family = AF_INET6, .sin6_port = htons(address->port) };

    if (address_is_ipv4(address)) {
        memcpy(&ipv4.sin_addr, address->ip + IPV4_OFFSET, sizeof ipv4.sin_addr);
        memcpy(storage, &ipv4, sizeof ipv4);
        return sizeof ipv4;
    }
    memcpy(&ipv6.sin6_addr, address->ip, sizeof address->ip);
    memcpy(storage, &ipv6, sizeof ipv6);
    return sizeof ipv6;
}

static bool any_contains(const struct network *networks, size_t count,
                         const struct address *address)
{
    for (size_t i = 0; i < count; i++) {
        if (network_contains(&networks[i], address))
            return true;
    }
    return false;
}

bool address_same_ip(const struct address *a, const struct address *b)
{
    return memcmp(a->ip, b->ip, sizeof a->ip) == 0;
}

bool address_is_ipv4(const struct address *address)
{
    return memcmp(address->ip, all_ipv4.base.ip, IPV4_OFFSET) == 0;
}

bool address_is_loopback(const struct address *address)
{
    return any_contains(loopback, COUNT_OF(loopback), address);
}

bool address_is_unspecified(const struct address *address)
{
    return any_contains(unspecified, COUNT_OF(unspecified), address);
}

bool address_is_ordinary(const struct address *address)
{
    return !address_is_unspecified(address) && !any_contains(special, COUNT_OF(special), address);
}

bool network_parse(struct slice text, struct network *network)
{
    bool has_prefix = slice_contains(text, '/');
    struct slice ip = slice_split(&text, '/');
    uint64_t most = slice_contains(ip, ':') ? 128 : 32, bits = most;

    if (!address_parse_ip(ip, &network->base) ||
        (has_prefix && !slice_to_number(text, most, &bits)))
        return false;
    network->prefix_bits = (uint8_t)(128 - most + bits);
    return true;
}

bool network_contains(const struct network *network, const struct address *address)
{
    size_t whole = network->prefix_bits / 8;
    unsigned rest = network->prefix_bits % 8;

    return memcmp(network->base.ip, address->ip, whole) == 0 &&
           (rest == 0 || (network->base.ip[whole] ^ address->ip[whole]) >> (8 - rest) == 0);
}
