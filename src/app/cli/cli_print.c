/* The commands' output. */
#include <errno.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>

#include "app/cli/cli.h"
#include "base/json_text.h"

enum {
    COLUMNS_MAX = 16,
    GAP = 2,
};

/* Each row is its cells, with a tab after each. Text takes far less memory than JSON values. */
struct rows {
    char **items;
    size_t count, capacity;
    const struct cli_column *columns;
    bool as_json; /* a row is then its first cell, and the whole object */
};

static bool finish_output(struct cli *cli)
{
    return (fflush(stdout) == 0 && !ferror(stdout)) ||
           error_set(&cli->error, "cannot write the output: %s", strerror(errno));
}

static void append_scalar(struct buffer *text, const json_t *value)
{
    struct buffer raw = { 0 };

    if (json_is_string(value))
        buffer_append(&raw, slice_of_json(value));
    else
        buffer_append_json(&raw, value);
    json_t *printable = printable_json(buffer_view(&raw));

    buffer_append(text, slice_of_json(printable));
    text->failed |= raw.failed || printable == NULL;
    json_decref(printable);
    buffer_clear(&raw);
}

/* Lists and maps are spelt as their flags are: "a,b" and "key=value,key=value". */
static void append_value(struct buffer *text, json_t *value)
{
    size_t start = buffer_size(text), index;
    const char *name;
    json_t *member;

    json_array_foreach(value, index, member)
    {
        buffer_append(text, index > 0 ? SLICE(",") : SLICE(""));
        append_scalar(text, member);
    }
    json_object_foreach(value, name, member)
    {
        json_t *key = json_string(name);

        buffer_append(text, buffer_size(text) > start ? SLICE(",") : SLICE(""));
        append_scalar(text, key);
        buffer_append(text, SLICE("="));
        append_scalar(text, member);
        json_decref(key);
    }
    if (value != NULL && !json_is_null(value) && !json_is_array(value) && !json_is_object(value))
        append_scalar(text, value);
    if (buffer_size(text) == start)
        buffer_append(text, SLICE("-"));
}

static json_t *field_at(json_t *object, struct slice path)
{
    while (path.size > 0) {
        struct slice name = slice_split(&path, '.');

        object = json_object_getn(object, name.data, name.size);
    }
    return object;
}

/* Clears the text. */
static bool add_text(struct rows *rows, struct buffer *text)
{
    if (rows->count == rows->capacity) {
        char **items = reallocarray(rows->items, 2 * rows->capacity + 16, sizeof *items);

        text->failed |= items == NULL;
        if (items != NULL) {
            rows->items = items;
            rows->capacity = 2 * rows->capacity + 16;
        }
    }
    char *row = text->failed ? NULL : strndup(buffer_view(text).data, buffer_size(text));

    buffer_clear(text);
    if (row != NULL)
        rows->items[rows->count++] = row;
    return row != NULL;
}

static bool add_row(struct cli *cli, json_t *item, void *argument)
{
    struct rows *rows = argument;
    struct buffer text = { 0 };

    for (const struct cli_column *column = rows->columns; column->heading != NULL; column++) {
        append_value(&text, field_at(item, slice_of(column->field)));
        buffer_append(&text, SLICE("\t"));
        if (rows->as_json) {
            buffer_append_ascii_json(&text, item);
            break;
        }
    }
    return add_text(rows, &text);
}

static void free_rows(struct rows *rows)
{
    for (size_t i = 0; i < rows->count; i++)
        free(rows->items[i]);
    free(rows->items);
}

/* A column that is left out has a width of 0. */
static void measure(const struct rows *rows, size_t widths[COLUMNS_MAX])
{
    bool filled[COLUMNS_MAX] = { false };

    for (size_t i = 0; i < rows->count; i++) {
        struct slice rest = slice_of(rows->items[i]);

        for (size_t column = 0; rest.size > 0 && column < COLUMNS_MAX; column++) {
            struct slice cell = slice_split(&rest, '\t');

            widths[column] = size_max(widths[column], cell.size + GAP);
            filled[column] |= i > 0 && !slice_equals(cell, SLICE("-"));
        }
    }
    for (size_t i = 0; rows->columns != NULL && i < COLUMNS_MAX && widths[i] > 0; i++) {
        if (rows->columns[i].sparse && !filled[i])
            widths[i] = 0;
    }
}

static void print_aligned(const struct rows *rows)
{
    size_t widths[COLUMNS_MAX] = { 0 };

    measure(rows, widths);
    for (size_t i = 0; i < rows->count; i++) {
        struct slice rest = slice_of(rows->items[i]);

        for (size_t column = 0, padding = 0; rest.size > 0 && column < COLUMNS_MAX; column++) {
            struct slice cell = slice_split(&rest, '\t');

            if (widths[column] > 0) {
                printf("%*s%.*s", (int)padding, "", SLICE_ARGS(cell));
                padding = widths[column] - cell.size;
            }
        }
        putchar('\n');
    }
}

static bool add_headings(struct rows *rows)
{
    struct buffer text = { 0 };

    for (const struct cli_column *column = rows->columns; column->heading != NULL; column++)
        buffer_printf(&text, "%s\t", column->heading);
    return add_text(rows, &text);
}

static bool print_json(struct cli *cli, json_t *value)
{
    bool ok = value != NULL;

    if (ok) {
        json_dumpf(value, stdout, JSON_INDENT(2) | JSON_ENSURE_ASCII | JSON_ENCODE_ANY);
        putchar('\n');
    }
    json_decref(value);
    return ok && finish_output(cli);
}

static bool print_and_free(struct cli *cli, struct rows *rows, bool ok)
{
    if (ok)
        print_aligned(rows);
    free_rows(rows);
    return ok && finish_output(cli);
}

bool cli_print_object(struct cli *cli, json_t *object)
{
    struct rows rows = { 0 };
    const char *name;
    json_t *value;
    bool ok = true;

    if (cli->wants_json || object == NULL)
        return print_json(cli, object);
    json_object_foreach(object, name, value)
    {
        struct buffer text = { 0 };
        json_t *key = json_string(name);

        append_scalar(&text, key);
        buffer_append(&text, SLICE("\t"));
        append_value(&text, value);
        json_decref(key);
        ok &= add_text(&rows, &text);
    }
    json_decref(object);
    return print_and_free(cli, &rows, ok);
}

bool cli_print_table(struct cli *cli, const struct cli_column *columns, json_t *array)
{
    struct rows rows = { .columns = columns };

    if (cli->wants_json || array == NULL)
        return print_json(cli, array);
    bool ok = add_headings(&rows);

    for (size_t i = 0; ok && i < json_array_size(array); i++)
        ok = add_row(cli, json_array_get(array, i), &rows);
    json_decref(array);
    return print_and_free(cli, &rows, ok);
}

bool cli_print_outcome(struct cli *cli, json_t *value, const char *format, ...)
{
    struct error line;
    va_list arguments;

    if (cli->wants_json || value == NULL)
        return print_json(cli, value);
    va_start(arguments, format);
    vsnprintf(line.text, sizeof line.text, format, arguments);
    va_end(arguments);
    json_t *printable = printable_json(slice_of(line.text));

    printf("%.*s\n", SLICE_ARGS(slice_of_json(printable)));
    json_decref(printable);
    json_decref(value);
    return printable != NULL && finish_output(cli);
}

static int compare_rows(const void *a, const void *b)
{
    return strcmp(*(char *const *)a, *(char *const *)b);
}

/* A listing comes in no order, and may have an item twice. */
static bool gather(struct cli *cli, const struct cli_request *request, const char *field,
                   struct rows *rows)
{
    size_t first = rows->count, kept = first;

    if (!cli_each(cli, request, field, add_row, rows))
        return false;
    if (rows->count > first)
        qsort(rows->items + first, rows->count - first, sizeof *rows->items, compare_rows);
    for (size_t i = first; i < rows->count; i++) {
        char *row = rows->items[i];

        if (kept > first && strncmp(row, rows->items[kept - 1], strcspn(row, "\t") + 1) == 0)
            free(row);
        else
            rows->items[kept++] = row;
    }
    rows->count = kept;
    return true;
}

static const char *json_of_row(const char *row)
{
    return strchr(row, '\t') + 1;
}

bool cli_list(struct cli *cli, const struct cli_request *request, const char *field,
              const struct cli_column *columns)
{
    struct rows rows = { .columns = columns, .as_json = cli->wants_json };

    if (!cli->wants_json)
        return print_and_free(cli, &rows,
                              add_headings(&rows) && gather(cli, request, field, &rows));
    bool ok = gather(cli, request, field, &rows);

    for (size_t i = 0; ok && i < rows.count; i++)
        printf("%s\n  %s", i == 0 ? "[" : ",", json_of_row(rows.items[i]));
    if (ok)
        puts(rows.count == 0 ? "[]" : "\n]");
    free_rows(&rows);
    return ok && finish_output(cli);
}

bool cli_export(struct cli *cli, const struct cli_request *request, const char *field,
                const char *path)
{
    static const struct cli_column by_id[] = { { "ID", "id" }, { 0 } };
    struct rows rows = { .columns = by_id, .as_json = true };
    bool ok = gather(cli, request, field, &rows);

    if (ok && path != NULL && strcmp(path, "-") != 0 && freopen(path, "w", stdout) == NULL)
        ok = error_set(&cli->error, "cannot write %s: %s", path, strerror(errno));
    for (size_t i = 0; ok && i < rows.count; i++)
        puts(json_of_row(rows.items[i]));
    free_rows(&rows);
    return ok && finish_output(cli);
}
