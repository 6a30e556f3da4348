/* The Redis URL. What is parsed, written out with every byte escaped, parses to the same. */
#include <stdlib.h>

#include "base/buffer.h"
#include "fuzz.h"
#include "store/url.h"

#define PASSWORD "hunter2hunter2"

static void put_escaped(struct buffer *text, const char *before, const char *part)
{
    buffer_append(text, slice_of(before));
    for (; *part != '\0'; part++)
        buffer_printf(text, "%%%02x", (uint8_t)*part);
}

static void put_url(struct buffer *text, const struct redis_url *url)
{
    static const char *const suffixes[] = {
        [REDIS_SINGLE] = "", [REDIS_SENTINEL] = "+sentinel", [REDIS_CLUSTER] = "+cluster"
    };
    bool is_unix = url->endpoints[0].port == 0;
    char endpoint[REDIS_ENDPOINT_TEXT_SIZE];

    buffer_printf(text, "%s%s",
                  is_unix    ? "unix"
                  : url->tls ? "rediss"
                             : "redis",
                  suffixes[url->topology]);
    put_escaped(text, "://", url->login.user);
    put_escaped(text, ":", url->login.password);
    if (is_unix)
        put_escaped(text, "@/", url->endpoints[0].host + 1);
    for (size_t i = 0; !is_unix && i < url->endpoint_count; i++)
        buffer_printf(text, "%c%s", i == 0 ? '@' : ',',
                      redis_endpoint_format(&url->endpoints[i], endpoint));
    if (url->topology == REDIS_SENTINEL)
        put_escaped(text, "/", url->primary_name);
    buffer_printf(text, "?db=%u", url->database);
    if (url->topology == REDIS_SENTINEL) {
        put_escaped(text, "&sentinel_user=", url->sentinel_login.user);
        put_escaped(text, "&sentinel_password=", url->sentinel_login.password);
    }
    buffer_append(text, SLICE("\0"));
}

static bool same_login(const struct redis_login *a, const struct redis_login *b)
{
    return strcmp(a->user, b->user) == 0 && strcmp(a->password, b->password) == 0;
}

static void check_round_trip(const struct redis_url *url)
{
    struct buffer text = { 0 };
    struct redis_url again;
    struct error error;

    INVARIANT(url->endpoint_count >= 1 && url->endpoint_count <= REDIS_ENDPOINTS_MAX);
    put_url(&text, url);
    INVARIANT(redis_url_parse(buffer_view(&text).data, &again, &error));
    INVARIANT(again.topology == url->topology && again.tls == url->tls);
    INVARIANT(again.database == url->database && again.endpoint_count == url->endpoint_count);
    INVARIANT(strcmp(again.primary_name, url->primary_name) == 0);
    INVARIANT(same_login(&again.login, &url->login));
    INVARIANT(same_login(&again.sentinel_login, &url->sentinel_login));
    for (size_t i = 0; i < url->endpoint_count; i++)
        INVARIANT(redis_endpoint_equals(&again.endpoints[i], &url->endpoints[i]));
    buffer_clear(&text);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    char *text = malloc(size + 1);
    struct error error = { "" };
    struct redis_url url;

    INVARIANT(text != NULL);
    *slice_copy(text, (struct slice){ (const char *)data, size }) = '\0';
    if (redis_url_parse(text, &url, &error))
        check_round_trip(&url);
    else
        INVARIANT(error.text[0] != '\0' && strstr(error.text, PASSWORD) == NULL);
    free(text);
    return 0;
}
