/* `sandgate route import`. The whole file is read first, so that one which is cut short or is not
 * JSON changes nothing. Then many routes are kept in flight at once. */
#include <stdio.h>
#include <unistd.h>

#include "admin/route_table.h"
#include "app/cli/cli_session.h"
#include "app/commands.h"
#include "app/whole_file.h"
#include "base/clock.h"
#include "base/invariant.h"
#include "base/json_text.h"
#include "net/loop.h"
#include "net/timer.h"

enum {
    IN_FLIGHT = 256,
    /* A PUT can be repeated, so an import outlasts an upgrade or a slow moment of the store. */
    ATTEMPTS_MAX = 3,
    REFUSALS_SHOWN = 20,
    PROGRESS_ON_TERMINAL_MS = 200,
    PROGRESS_IN_LOG_MS = 2000,
};

struct import {
    struct cli *cli;
    const char *name;
    struct slice text;
    json_t *offsets; /* each ID, and where its last record begins */
    void *next;      /* an iterator on them */
    size_t in_flight, imported, refused, repeated;
    struct error first_refusal;
    struct timer progress;
    bool on_terminal, stopped;
};

struct upload {
    struct import *import;
    void *entry;
    unsigned attempts;
};

static size_t line_at(const struct import *import, size_t offset)
{
    size_t line = 1;

    for (size_t i = 0; i < offset; i++)
        line += import->text.data[i] == '\n';
    return line;
}

static bool fail_at(struct import *import, size_t offset, const char *what, const char *detail)
{
    json_t *printable = printable_json(slice_of(detail));

    error_set(&import->cli->error, "%s:%zu: %s%.*s. Nothing was imported", import->name,
              line_at(import, offset), what, SLICE_ARGS(slice_of_json(printable)));
    json_decref(printable);
    return false;
}

static json_t *parse_at(const struct import *import, size_t offset, json_error_t *error)
{
    return json_loadb(import->text.data + offset, import->text.size - offset,
                      JSON_DISABLE_EOF_CHECK | JSON_REJECT_DUPLICATES, error);
}

/* The next character that is not white space; NUL at the end. */
static char peek(const struct import *import, size_t *offset)
{
    while (*offset < import->text.size &&
           slice_contains(SLICE(" \t\r\n"), import->text.data[*offset]))
        ++*offset;
    return (char)(*offset < import->text.size ? import->text.data[*offset] : '\0');
}

/* What people and their scripts take for JSON. NULL for any other text. */
static const char *known_slip(struct slice text)
{
    static const struct {
        const char *start, *explanation;
    } slips[] = {
        { "//", "it has no comments" },
        { "/*", "it has no comments" },
        { "#", "it has no comments" },
        { "```", "remove this Markdown fence" },
        { "'", "strings need double quotes" },
        { "NaN", "it has no NaN; write null" },
        { "Infinity", "it has no Infinity; write null" },
        { "-Infinity", "it has no Infinity; write null" },
        { "None", "write null for None" },
        { "True", "write true in lower case" },
        { "False", "write false in lower case" },
    };

    for (size_t i = 0; i < COUNT_OF(slips); i++) {
        if (slice_starts_with(text, slice_of(slips[i].start)))
            return slips[i].explanation;
    }
    return NULL;
}

static bool fail_to_parse(struct import *import, size_t start, json_error_t *error)
{
    /* The parser goes on to quote the text where it stopped, which may be a token. */
    char *quote = strstr(error->text, " near '");
    size_t end = start + (size_t)error->position;
    const char *slip = NULL;

    if (quote != NULL) {
        struct slice quoted = slice_of(quote + strlen(" near '"));

        slip = known_slip(slice_skip(import->text, size_minus(end, size_minus(quoted.size, 1))));
        if (strcmp(error->text, "string or '}' expected near '}'") == 0)
            slip = "remove the comma before }";
        *quote = '\0';
    }
    return fail_at(import, size_max(start, size_minus(end, 1)),
                   "not valid JSON: ", slip != NULL ? slip : error->text);
}

static bool index_record(struct import *import, size_t *offset)
{
    char id[SANDBOX_ID_MAX];
    json_error_t error;

    if (peek(import, offset) != '{') {
        const char *slip = known_slip(slice_skip(import->text, *offset));

        return slip != NULL ? fail_at(import, *offset, "not valid JSON: ", slip)
                            : fail_at(import, *offset, "expected a route, such as ",
                                      "{\"id\": \"abc\", \"address\": \"10.0.0.7\"}");
    }
    size_t start = *offset, known = json_object_size(import->offsets);
    json_t *record = parse_at(import, start, &error);

    if (record == NULL)
        return fail_to_parse(import, start, &error);
    struct slice given = slice_of_json(json_object_get(record, "id"));
    bool ok = sandbox_id_fold(given, id) ||
              fail_at(import, start, "the route needs an \"id\" string: ", SANDBOX_ID_RULE);

    ok = ok && json_object_setn_new(import->offsets, id, given.size,
                                    json_integer((json_int_t)start)) == 0;
    import->repeated += json_object_size(import->offsets) == known;
    *offset += (size_t)error.position;
    json_decref(record);
    return ok;
}

/* One record at a time, since the values of a million would take a gigabyte. */
static bool index_array(struct import *import, size_t *offset)
{
    ++*offset;
    while (peek(import, offset) != ']') {
        if (!index_record(import, offset))
            return false;
        if (peek(import, offset) != ',' && peek(import, offset) != ']')
            return fail_at(import, *offset, "not valid JSON: ", "expected , or ]");
        *offset += peek(import, offset) == ',';
    }
    ++*offset;
    return true;
}

/* Objects one after another, however they are laid out, or arrays of them. */
static bool index_file(struct import *import)
{
    size_t offset = 0;

    /* That is what a failed export leaves. */
    if (peek(import, &offset) == '\0')
        return error_set(&import->cli->error, "%s is empty", import->name);
    for (char c; (c = peek(import, &offset)) != '\0';) {
        if (!(c == '[' ? index_array : index_record)(import, &offset))
            return false;
    }
    return true;
}

static void erase_progress(const struct import *import)
{
    if (import->on_terminal)
        fputs("\r\033[K", stderr);
}

static void await_progress(struct import *import)
{
    timer_start(&import->progress,
                import->on_terminal ? PROGRESS_ON_TERMINAL_MS : PROGRESS_IN_LOG_MS);
}

static void show_progress(struct timer *timer)
{
    struct import *import = CONTAINER_OF(timer, struct import, progress);

    fprintf(stderr, import->on_terminal ? "\r%zu of %zu routes" : "%zu of %zu routes\n",
            import->imported + import->refused, json_object_size(import->offsets));
    await_progress(import);
}

static size_t offset_of(void *entry)
{
    return (size_t)json_integer_value(json_object_iter_value(entry));
}

/* Data frames write 5007.0 in a column that has gaps. Returns a new reference. */
static json_t *with_whole_numbers(json_t *value)
{
    double number = json_real_value(value);
    const char *name;
    json_t *member;
    size_t index;

    if (json_is_real(value) && number >= 0 && number <= UINT32_MAX && number == (uint32_t)number)
        return json_integer((uint32_t)number);
    json_object_foreach(value, name, member)
    {
        json_object_set_new_nocheck(value, name, with_whole_numbers(member));
    }
    json_array_foreach(value, index, member)
    {
        json_array_set_new(value, index, with_whole_numbers(member));
    }
    return json_incref(value);
}

static void on_reply(void *owner, const struct http_reply *reply);

static void send_route(struct upload *upload)
{
    struct import *import = upload->import;
    json_t *parsed = parse_at(import, offset_of(upload->entry), NULL);
    json_t *record = with_whole_numbers(parsed);
    struct cli_request request = { "PUT", "/v1/routes/{id}", json_object_iter_key(upload->entry),
                                   .body = record };

    upload->attempts++;
    if (record != NULL && cli_send(import->cli, &request, on_reply, upload))
        import->in_flight++;
    else
        import->stopped = true;
    json_decref(record);
    json_decref(parsed);
}

static void send_next(struct upload *upload)
{
    struct import *import = upload->import;

    if (import->next == NULL || import->stopped)
        return;
    *upload = (struct upload){ import, import->next };
    import->next = json_object_iter_next(import->offsets, import->next);
    send_route(upload);
}

static void note_refusal(struct upload *upload, const struct error *error)
{
    struct import *import = upload->import;

    if (import->refused == 0)
        import->first_refusal = *error;
    if (++import->refused > REFUSALS_SHOWN)
        return;
    erase_progress(import);
    fprintf(stderr, "%s:%zu: %s: %s\n", import->name, line_at(import, offset_of(upload->entry)),
            json_object_iter_key(upload->entry), error->text);
}

static void on_reply(void *owner, const struct http_reply *reply)
{
    struct upload *upload = owner;
    struct import *import = upload->import;
    unsigned status = reply->head == NULL ? 0 : reply->head->status;
    struct error error;

    import->in_flight--;
    if (cli_check_reply(import->cli, reply, &error)) {
        import->imported++;
    } else if (status == 400 || status == 403 || status == 413) {
        note_refusal(upload, &error);
    } else if ((status == 0 || status == 503) && upload->attempts < ATTEMPTS_MAX &&
               !import->stopped) {
        send_route(upload);
        return;
    } else {
        import->cli->error = error;
        import->stopped = true;
    }
    send_next(upload);
}

static bool upload_all(struct import *import)
{
    struct upload uploads[IN_FLIGHT];
    struct cli *cli = import->cli;
    size_t total = json_object_size(import->offsets), imported;

    if (import->repeated > 0)
        fprintf(stderr,
                "%s: a later record with the same id replaces an earlier one (%zu in all)\n",
                import->name, import->repeated);
    import->next = json_object_iter(import->offsets);
    for (size_t i = 0; i < IN_FLIGHT; i++) {
        uploads[i].import = import;
        send_next(&uploads[i]);
    }
    await_progress(import);
    while (import->in_flight > 0)
        loop_turn(true);
    timer_stop(&import->progress);
    erase_progress(import);
    imported = import->imported;
    if (import->stopped)
        return error_set(&cli->error, "stopped after %zu of %zu routes: %s", imported, total,
                         cli->error.text);
    return cli_print_outcome(cli,
                             json_pack("{s:I,s:I}", "imported", (json_int_t)imported, "refused",
                                       (json_int_t)import->refused),
                             "Imported %zu route%s.", imported, imported == 1 ? "" : "s") &&
           (import->refused == 0 ||
            error_set(&cli->error, "the gateway refused %zu of %zu; the first: %s", import->refused,
                      total, import->first_refusal.text));
}

bool command_import_routes(struct cli *cli)
{
    const char *path = cli->words[0];
    struct import import = { .cli = cli,
                             .name = strcmp(path, "-") == 0 ? "(standard input)" : path,
                             .offsets = json_object(),
                             .progress.fire = show_progress,
                             .on_terminal = isatty(STDERR_FILENO) };
    struct buffer file = { 0 };
    bool ok = import.offsets != NULL && whole_file_read_text(path, &file, &cli->error);

    import.text = buffer_view(&file);
    ok = ok && index_file(&import);
    /* The reading may have taken long, and deadlines count from the loop's idea of the time. */
    clock_expire();
    ok = ok && upload_all(&import);
    json_decref(import.offsets);
    buffer_clear(&file);
    return ok;
}
