#include "admin/fleet_api.h"

#include "base/json_text.h"

struct fleet *fleet_of(struct call *call)
{
    const struct route_table *table = call->context;

    return route_table_check_writable(table, call) ? table->fleet : NULL;
}

void call_fail_fleet(struct call *call, const struct fleet_result *result)
{
    static const enum call_error errors[] = {
        [FLEET_NOT_FOUND] = CALL_NOT_FOUND,
        [FLEET_FOREIGN] = CALL_FORBIDDEN,
        [FLEET_OTHER_EXECUTION] = CALL_OTHER_EXECUTION,
        [FLEET_CONFLICT] = CALL_CONFLICT,
        [FLEET_NO_ROOM] = CALL_NO_CAPACITY,
        [FLEET_UNREADABLE] = CALL_RECORD_UNREADABLE,
        [FLEET_OVERLOADED] = CALL_OVERLOADED,
    };

    if (result->outcome == FLEET_UNAVAILABLE)
        call_fail_store(call, &(struct store_reply){ STORE_UNAVAILABLE, result->message });
    else
        call_fail(call, errors[result->outcome], "%s", result->message);
}

void fleet_reply_empty(void *owner, const struct fleet_result *result)
{
    if (result->outcome == FLEET_OK)
        call_reply_empty(owner);
    else
        call_fail_fleet(owner, result);
}

struct page {
    struct call *call;
    const struct fleet_listing *listing;
    struct list_request request;
    json_t *items;
    bool lacks_memory;
};

static void add_item(void *owner, const struct fleet_result *item)
{
    struct page *page = owner;
    const struct fleet_listing *listing = page->listing;

    if (listing->is_wanted == NULL || listing->is_wanted(page->call, item))
        page->lacks_memory |= json_array_append_new(page->items, listing->view(item)) != 0;
}

static void reply_with_page(void *owner, const struct fleet_result *result)
{
    struct page *page = owner;

    if (result->outcome == FLEET_NOT_FOUND)
        call_fail(page->call, CALL_BAD_REQUEST, "cursor must be the next_cursor of a reply");
    else if (result->outcome != FLEET_OK)
        call_fail_fleet(page->call, result);
    else if (page->lacks_memory)
        call_fail_memory(page->call);
    else
        call_reply(
            page->call, 200,
            json_pack("{s:O,s:o}", page->listing->name, page->items, "next_cursor",
                      result->cursor.size > 0 ? printable_json(result->cursor) : json_null()));
}

void fleet_list(struct call *call, const struct fleet_listing *listing)
{
    struct fleet *fleet = fleet_of(call);
    uint64_t limit;

    if (fleet == NULL || !call_page_limit(call, &limit))
        return;
    struct page *page = call_alloc(call, sizeof *page);
    json_t *items = call_keep(call, json_array());

    if (page == NULL || items == NULL) {
        call_fail_memory(call);
    } else {
        *page =
            (struct page){ call, listing, { call_query(call, "cursor"), limit, add_item }, items };
        listing->list(fleet, &page->request, reply_with_page, page);
    }
}
