/* Blocks, buffers, lists and tables, the last three against simple models. */
#include "unit.h"

#include "base/block.h"
#include "base/buffer.h"
#include "base/list.h"
#include "base/table.h"

struct item {
    struct table_entry entry;
    struct link link;
    uint32_t key;
    bool present;
};

static void blocks_hold_their_capacity_and_keep_bytes_when_resized(void **state)
{
    char *block = block_zeroed(1);

    assert_int_equal(block[0], 0);
    block[0] = 'x';
    for (size_t size = 2; size < 3 << 20; size += size / 3 + 1) {
        size_t capacity = block_capacity(size);

        assert_in_range(capacity, size, 2 * size + 32);
        block = block_resize(block, capacity);
        assert_int_equal(block[0], 'x');
        block[capacity - 1] = 'y';
    }
    block_free(block);
    block_trim();
}

static void a_buffer_is_a_queue(void **state)
{
    struct buffer buffer = { 0 };
    uint64_t seed = 1;
    size_t written = 0, taken = 0;
    char piece[3000];

    for (int round = 0; round < 5000; round++) {
        size_t size = random_below(&seed, sizeof piece);

        for (size_t i = 0; i < size; i++)
            piece[i] = (char)(written++ % 127);
        buffer_append(&buffer, (struct slice){ piece, size });
        assert_int_equal(buffer_size(&buffer), written - taken);
        struct slice front = slice_first(buffer_view(&buffer), random_below(&seed, sizeof piece));

        for (size_t i = 0; i < front.size; i++)
            assert_int_equal(front.data[i], taken++ % 127);
        buffer_consume(&buffer, front.size);
    }
    buffer_consume(&buffer, buffer_size(&buffer));
    assert_null(buffer.memory);
    assert_int_equal(buffer_bytes_held(), 0);
}

static void a_failed_buffer_takes_nothing_until_cleared(void **state)
{
    struct buffer buffer = { 0 };

    buffer_printf(&buffer, "%d", 12);
    assert_null(buffer_reserve(&buffer, SIZE_MAX));
    buffer_append(&buffer, SLICE("lost"));
    assert_true(buffer.failed);
    assert_slice_equal(buffer_view(&buffer), "12");
    buffer_clear(&buffer);
    buffer_append(&buffer, SLICE("kept"));
    assert_slice_equal(buffer_view(&buffer), "kept");
    buffer_clear(&buffer);
}

static void the_allowance_shrinks_as_the_budget_fills(void **state)
{
    struct buffer half = { 0 }, rest = { 0 };

    buffer_set_budget(1 << 20);
    assert_int_equal(buffer_allowance(), BUFFER_BULK);
    buffer_reserve(&half, 1 << 19);
    assert_int_equal(buffer_allowance(), BUFFER_FLOOR);
    assert_false(buffer_memory_is_short());
    buffer_reserve(&rest, 1 << 19);
    assert_true(buffer_memory_is_spent());
    buffer_clear(&half);
    buffer_clear(&rest);
    assert_int_equal(buffer_allowance(), BUFFER_BULK);
}

static void joined_lists_keep_their_order(void **state)
{
    struct item items[6] = { 0 };
    struct link front = { 0 }, back = { 0 };
    size_t next = 1;

    for (size_t i = 0; i < 6; i++)
        list_append(i < 3 ? &front : &back, &items[i].link);
    list_append_all(&front, &back);
    assert_true(list_is_empty(&back));
    link_remove(&items[0].link);
    link_remove(&items[0].link);
    LIST_EACH (link, &front) {
        assert_ptr_equal(link, &items[next++].link);
        link_remove(link);
    }
    assert_int_equal(next, 6);
    assert_null(list_pop(&front));
}

static struct slice key_of(const struct table_entry *entry)
{
    const struct item *item = CONTAINER_OF(entry, struct item, entry);

    return (struct slice){ (const char *)&item->key, sizeof item->key };
}

static void a_table_holds_what_was_added_and_not_removed(void **state)
{
    static struct item items[5000];
    struct table table = { .key_of = key_of };
    uint64_t seed = 2;
    size_t count = 0;

    for (int round = 0; round < 50000; round++) {
        uint32_t key = (uint32_t)random_below(&seed, 5000);
        struct item *item = &items[key];

        item->key = key;
        assert_ptr_equal(table_find(&table, key_of(&item->entry)),
                         item->present ? &item->entry : NULL);
        if (item->present)
            table_remove(&table, &item->entry);
        else
            assert_true(table_add(&table, &item->entry));
        count = item->present ? count - 1 : count + 1;
        item->present = !item->present;
    }
    assert_int_equal(table.count, count);
    for (struct table_entry *at = NULL; (at = table_next(&table, at)) != NULL; count--) {
        assert_true(CONTAINER_OF(at, struct item, entry)->present);
        CONTAINER_OF(at, struct item, entry)->present = false;
    }
    assert_int_equal(count, 0);
    table_clear(&table);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(blocks_hold_their_capacity_and_keep_bytes_when_resized),
        cmocka_unit_test(a_buffer_is_a_queue),
        cmocka_unit_test(a_failed_buffer_takes_nothing_until_cleared),
        cmocka_unit_test(the_allowance_shrinks_as_the_budget_fills),
        cmocka_unit_test(joined_lists_keep_their_order),
        cmocka_unit_test(a_table_holds_what_was_added_and_not_removed),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
