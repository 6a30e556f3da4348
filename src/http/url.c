#include "http/url.h"

#include <event2/http.h>
#include <stdio.h>
#include <stdlib.h>

#include "http/syntax.h"

bool http_url_parse(const char *text, struct http_url *url)
{
    struct http_origin *origin = &url->origin;
    struct slice rest = slice_of(text), scheme = slice_split(&rest, ':'), port;
    struct address literal;

    origin->tls = slice_equals_nocase(scheme, SLICE("https"));
    origin->port = origin->tls ? 443 : 80;
    if (!(origin->tls || slice_equals_nocase(scheme, SLICE("http"))) ||
        !slice_starts_with(rest, SLICE("//")))
        return false;
    rest = slice_skip(rest, 2);
    struct slice authority = slice_split(&rest, '/'), host = authority_split(authority, &port);
    const char *path = authority.data + authority.size;

    if (slice_starts_with(host, SLICE("[")) && address_parse_ip(host, &literal))
        host = (struct slice){ host.data + 1, host.size - 2 };
    else if (!is_host_name(host))
        return false;
    for (size_t i = 0; i < host.size; i++)
        origin->host[i] = ascii_lower(host.data[i]);
    origin->host[host.size] = '\0';
    url->path = *path == '\0' ? "/" : path;
    return (port.size == 0 || port_parse(port, &origin->port)) &&
           is_origin_target(SLICE(""), slice_of(url->path));
}

const char *http_authority_format(const char *host, uint16_t port, bool tls,
                                  char text[HTTP_AUTHORITY_SIZE])
{
    char suffix[sizeof ":65535"] = "";

    if (port != (tls ? 443 : 80))
        snprintf(suffix, sizeof suffix, ":%u", port);
    snprintf(text, HTTP_AUTHORITY_SIZE, strchr(host, ':') != NULL ? "[%s]%s" : "%s%s", host,
             suffix);
    return text;
}

void url_append_escaped(struct buffer *url, struct slice text)
{
    char *escaped = evhttp_uriencode(text.data, (ev_ssize_t)text.size, 0);

    url->failed |= escaped == NULL;
    buffer_append(url, slice_of(escaped));
    free(escaped);
}
