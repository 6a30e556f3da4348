#include "net/resolver.h"

#include <event2/dns.h>
#include <event2/event.h>
#include <stdlib.h>

#include "base/table.h"
#include "net/loop.h"
#include "net/timer.h"

enum {
    REMEMBER_MS = 5000,
    NAMES_MAX = 10000
};

struct name {
    struct table_entry entry;
    struct evdns_getaddrinfo_request *query; /* NULL once answered */
    struct link waiters;
    struct timer expiry;
    struct resolved resolved;
    char text[];
};

static struct slice key_of(const struct table_entry *entry)
{
    return slice_of(CONTAINER_OF(entry, struct name, entry)->text);
}

static struct address chosen_server;
static _Thread_local struct evdns_base *dns;
static _Thread_local struct table names = { .key_of = key_of };

void resolver_use_server(const struct address *server)
{
    chosen_server = *server;
}

static struct evdns_base *open_dns(void)
{
    struct evdns_base *base = evdns_base_new(loop_base(), EVDNS_BASE_DISABLE_WHEN_INACTIVE);
    struct sockaddr_storage server;

    if (base == NULL)
        return NULL;
    evdns_base_set_option(base, "timeout", "1");
    /* Some servers do not echo the letter case of a question. */
    evdns_base_set_option(base, "randomize-case", "0");
    if (chosen_server.port == 0) {
        evdns_base_resolv_conf_parse(base, DNS_OPTIONS_ALL, "/etc/resolv.conf");
    } else {
        socklen_t size = address_to_socket(&chosen_server, &server);

        evdns_base_load_hosts(base, "/etc/hosts");
        evdns_base_nameserver_sockaddr_add(base, (struct sockaddr *)&server, size, 0);
    }
    /* Without a descriptor to spare there is no server; try again for the next name. */
    if (evdns_base_count_nameservers(base) == 0) {
        evdns_base_free(base, 0);
        return NULL;
    }
    return base;
}

static void forget(struct timer *expiry)
{
    struct name *name = CONTAINER_OF(expiry, struct name, expiry);

    timer_stop(expiry);
    table_remove(&names, &name->entry);
    free(name);
}

static void on_answer(int outcome, struct evutil_addrinfo *answers, void *argument)
{
    struct name *name = argument;
    struct resolved *resolved = &name->resolved;

    for (struct evutil_addrinfo *answer = answers; answer != NULL && resolved->count < RESOLVED_MAX;
         answer = answer->ai_next)
        resolved->addresses[resolved->count++] = address_from_socket(answer->ai_addr);
    if (answers != NULL)
        evutil_freeaddrinfo(answers);
    name->query = NULL;
    timer_start(&name->expiry, resolved->count > 0 ? REMEMBER_MS : 0);
    for (struct link *link; (link = list_pop(&name->waiters)) != NULL;) {
        struct resolver_waiter *waiter = CONTAINER_OF(link, struct resolver_waiter, link);

        waiter->done(waiter, resolved);
    }
}

static struct name *ask(struct slice host)
{
    const struct evutil_addrinfo hints = { .ai_socktype = SOCK_STREAM };

    if (dns == NULL)
        dns = open_dns();
    struct name *name =
        dns == NULL || names.count >= NAMES_MAX ? NULL : calloc(1, sizeof *name + host.size + 1);

    if (name == NULL)
        return NULL;
    slice_copy(name->text, host);
    name->expiry.fire = forget;
    if (!table_add(&names, &name->entry)) {
        free(name);
        return NULL;
    }
    name->query = evdns_getaddrinfo(dns, name->text, NULL, &hints, on_answer, name);
    return name;
}

bool resolver_lookup(const char *host, struct resolved *resolved, struct resolver_waiter *waiter)
{
    struct slice text = slice_of(host);

    resolved->count = 0;
    if (address_parse_ip(text, &resolved->addresses[0])) {
        resolved->count = 1;
        return true;
    }
    /* A local server may have bound either family, whatever /etc/hosts says. */
    if (slice_equals_nocase(text, SLICE("localhost"))) {
        resolved->count += address_parse_ip(SLICE("127.0.0.1"), &resolved->addresses[0]);
        resolved->count += address_parse_ip(SLICE("::1"), &resolved->addresses[1]);
        return true;
    }
    struct table_entry *entry = table_find(&names, text);
    struct name *name = entry != NULL ? CONTAINER_OF(entry, struct name, entry) : ask(text);

    if (name != NULL && name->query != NULL) {
        list_append(&name->waiters, &waiter->link);
        return false;
    }
    if (name != NULL)
        *resolved = name->resolved;
    return true;
}

void resolver_close(void)
{
    if (dns == NULL)
        return;
    for (struct table_entry *entry = NULL; (entry = table_next(&names, entry)) != NULL;) {
        struct name *name = CONTAINER_OF(entry, struct name, entry);

        if (name->query != NULL)
            evdns_getaddrinfo_cancel(name->query);
    }
    /* evdns frees a cancelled query only from the loop. */
    event_base_loop(loop_base(), EVLOOP_NONBLOCK);
    evdns_base_free(dns, 0);
    dns = NULL;
    while (names.count > 0)
        forget(&CONTAINER_OF(table_next(&names, NULL), struct name, entry)->expiry);
    table_clear(&names);
}
