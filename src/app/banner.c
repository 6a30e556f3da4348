#include "app/banner.h"

#include <stdio.h>

void banner_print(const struct settings *settings)
{
    bool tls = settings->listen.count == 0;
    const struct endpoint *first = tls ? settings->listen_tls.items : settings->listen.items;
    const char *scheme = tls ? "https" : "http", *domain = *(const char **)settings->domain.items;
    unsigned port = first->addresses[0].port;

    puts("sandgate dev is running, for this machine only. Ctrl-C stops it.\n");
    if (settings_use_redis(settings))
        printf("  %s://<port>-<id>.%s:%u follows the routes in Redis\n\n", scheme, domain, port);
    else
        printf("  %s://<port>-local.%s:%u reaches localhost:<port>\n"
               "\n"
               "Try it from another terminal:\n"
               "\n"
               "  python3 -m http.server --bind 127.0.0.1 3000 &\n"
               "  curl %s://3000-local.%s:%u/\n"
               "\n",
               scheme, domain, port, scheme, domain, port);
    fflush(stdout);
}
