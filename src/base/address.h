/* IP addresses with a port, and networks, as plain values. An IPv4 address is always held in its
 * IPv4-mapped form, so there is one spelling of each host to compare or to check. */
#ifndef SANDGATE_BASE_ADDRESS_H
#define SANDGATE_BASE_ADDRESS_H

#include <sys/socket.h>

#include "base/slice.h"

struct address {
    uint8_t ip[16];
    uint16_t port;
};

struct network {
    struct address base;
    uint8_t prefix_bits; /* of all 128 */
};

enum {
    ADDRESS_TEXT_SIZE = 56,
    HOST_NAME_SIZE = 254
};

/* An IPv4 or IPv6 literal, the latter with or without brackets. The port becomes 0. */
bool address_parse_ip(struct slice text, struct address *address);
/* "IP:PORT" or "[IPv6]:PORT". */
bool address_parse(struct slice text, struct address *address);
/* Splits "host", "host:port" or "[IPv6]:port". Brackets stay; a missing port is empty. */
struct slice authority_split(struct slice authority, struct slice *port);
/* Dotted labels of letters, digits, '-' and '_', which an IPv4 address is too. */
bool is_host_name(struct slice text);
/* A decimal number from 1 to 65535. */
bool port_parse(struct slice text, uint16_t *port);

/* Both end the text with NUL, and return a view of it. */
struct slice address_format_ip(const struct address *address, char text[ADDRESS_TEXT_SIZE]);
struct slice address_format(const struct address *address, char text[ADDRESS_TEXT_SIZE]);

struct address address_from_ipv4(const void *four_bytes, uint16_t port);
/* A family other than IPv4 and IPv6 gives the unspecified address. */
struct address address_from_socket(const struct sockaddr *socket_address);
socklen_t address_to_socket(const struct address *address, struct sockaddr_storage *storage);

bool address_same_ip(const struct address *a, const struct address *b);
bool address_is_ipv4(const struct address *address);
bool address_is_loopback(const struct address *address);
bool address_is_unspecified(const struct address *address);
/* False for unspecified, link-local, multicast, broadcast and cloud metadata addresses. */
bool address_is_ordinary(const struct address *address);

/* "IP/BITS", or an IP alone for just that host. */
bool network_parse(struct slice text, struct network *network);
bool network_contains(const struct network *network, const struct address *address);

#endif
