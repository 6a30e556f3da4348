/* One page of routes: a scan for keys, and then a read of each, all in flight together. */
#include "admin/json_text.h"
#include "admin/route_view.h"
#include "admin/routes.h"

#define PAGE_START SLICE("{\"routes\":[")

enum {
    /* A page that has found nothing scans on, up to this many times. */
    SCANS_MAX = 20,
};

struct page {
    struct call *call;
    const struct route_table *table;
    struct slice prefix;
    uint64_t limit;
    unsigned scans;
    size_t reads_left;
    struct buffer text; /* the reply so far, since parsed records can take 40 times as much */
    json_t *cursor;
    bool lacks_memory;
    struct error outage; /* empty unless a read has failed */
};

struct reading {
    struct page *page;
    struct slice id;
};

static void scan(struct page *page, struct slice cursor);

static void reply_with_page(struct call *call, struct buffer *text, const json_t *cursor)
{
    if (buffer_size(text) == 0)
        buffer_append(text, PAGE_START);
    buffer_append(text, SLICE("],\"next_cursor\":"));
    buffer_append_json(text, json_string_length(cursor) > 0 ? cursor : json_null());
    buffer_append(text, SLICE("}"));
    call_reply_json_text(call, 200, text);
}

static void after_reads(struct page *page)
{
    struct slice cursor = slice_of_json(page->cursor);
    struct buffer text = page->text;

    page->text = (struct buffer){ 0 };
    if (page->outage.text[0] != '\0')
        call_fail_store(page->call, &(struct store_reply){ STORE_UNAVAILABLE, page->outage.text });
    else if (page->lacks_memory || text.failed)
        call_fail_memory(page->call);
    else if (buffer_size(&text) == 0 && cursor.size > 0 && page->scans < SCANS_MAX)
        scan(page, cursor);
    else
        reply_with_page(page->call, &text, page->cursor);
    buffer_clear(&text);
}

static bool is_wanted(const struct call *call, const struct route *route)
{
    const char *owner = route == NULL ? NULL : route_owner(route);

    return caller_owns(call->caller, owner) && call_filter_passes(call, "owner", owner) &&
           call_filter_passes(call, "node", route == NULL ? NULL : route_node(route));
}

static void add_route(struct page *page, struct slice id, const struct store_reply *reply)
{
    struct route *route;
    struct error error;
    enum record_result result = route_table_decode(page->table, reply, &route, &error);

    if (result != RECORD_NO_ROUTE && is_wanted(page->call, route)) {
        json_t *item = result == RECORD_ROUTE
                           ? route_view(page->table, id, &reply->value, route)
                           : json_pack("{s:o,s:o}", "id", printable_json(id), "unreadable",
                                       printable_json(slice_of(error.text)));

        buffer_append(&page->text, buffer_size(&page->text) == 0 ? PAGE_START : SLICE(","));
        buffer_append_json(&page->text, item);
        json_decref(item);
    }
    route_release(route);
}

static void on_read(void *owner, const struct store_reply *reply)
{
    const struct reading *reading = owner;
    struct page *page = reading->page;

    if (reply->result == STORE_UNAVAILABLE)
        error_set(&page->outage, "%s", reply->detail);
    else
        add_route(page, reading->id, reply);
    if (--page->reads_left == 0)
        after_reads(page);
}

static bool start_read(struct page *page, struct slice key)
{
    struct slice id = slice_skip(key, strlen(page->table->format->key_prefix));
    char folded[SANDBOX_ID_MAX];

    /* No request can name such a key, so it is no route. */
    if (!sandbox_id_fold(id, folded) || memcmp(folded, id.data, id.size) != 0)
        return true;
    struct reading *reading = call_alloc(page->call, sizeof *reading + id.size);

    if (reading == NULL || !route_table_read(page->table, key, on_read, reading))
        return false;
    *reading = (struct reading){ page, { (char *)(reading + 1), id.size } };
    slice_copy((char *)(reading + 1), id);
    page->reads_left++;
    return true;
}

static void on_scanned(void *owner, const struct store_reply *reply)
{
    struct page *page = owner;

    if (reply->result == STORE_BAD_VALUE) {
        call_fail(page->call, CALL_BAD_REQUEST, "cursor must be the next_cursor of a reply");
        return;
    }
    if (reply->result != STORE_OK) {
        call_fail_store(page->call, reply);
        return;
    }
    page->cursor = call_keep(page->call, printable_json(reply->cursor));
    page->lacks_memory = page->cursor == NULL;
    for (size_t i = 0; i < reply->key_count && !page->lacks_memory; i++)
        page->lacks_memory = !start_read(page, reply->keys[i]);
    if (page->reads_left == 0)
        after_reads(page);
}

static void scan(struct page *page, struct slice cursor)
{
    page->scans++;
    if (!store_scan(page->table->store, page->prefix, cursor, page->limit, on_scanned, page))
        call_fail_memory(page->call);
}

void route_list(struct call *call)
{
    struct slice prefix = call_query(call, "prefix");
    struct page *page = call_alloc(call, sizeof *page);
    char folded[SANDBOX_ID_MAX];

    if (page == NULL) {
        call_fail_memory(call);
        return;
    }
    *page = (struct page){ call, call->context };
    if (!call_page_limit(call, &page->limit))
        return;
    if (prefix.size > 0 && !sandbox_id_fold(prefix, folded))
        call_fail(call, CALL_BAD_REQUEST, "prefix is not valid: " SANDBOX_ID_RULE);
    else if (route_table_key(page->table, call, (struct slice){ folded, prefix.size },
                             &page->prefix))
        scan(page, call_query(call, "cursor"));
}
