#include "app/platforms/nginx_variables.h"

#include "app/whole_file.h"

struct reader {
    struct slice rest;
    unsigned line;
    struct buffer words; /* of the directive so far, each followed by NUL */
    size_t word_count;
};

static char take(struct reader *reader)
{
    char c = reader->rest.data[0];

    reader->rest = slice_skip(reader->rest, 1);
    reader->line += c == '\n';
    return c;
}

static bool is_next(const struct reader *reader, const char *characters)
{
    return reader->rest.size > 0 && slice_contains(slice_of(characters), reader->rest.data[0]);
}

/* False when a quote is not closed. */
static bool read_word(struct reader *reader)
{
    const char *quote = is_next(reader, "\"") ? "\"" : is_next(reader, "'") ? "'" : NULL;

    if (quote != NULL)
        take(reader);
    while (reader->rest.size > 0 && !is_next(reader, quote != NULL ? quote : " \t\r\n;")) {
        char c = take(reader);

        if (c == '\\' && is_next(reader, "\"'\\"))
            c = take(reader);
        buffer_append(&reader->words, (struct slice){ &c, c != '\0' });
    }
    buffer_append(&reader->words, (struct slice){ "", 1 });
    reader->word_count++;
    return quote == NULL || (reader->rest.size > 0 && take(reader) == quote[0]);
}

/* False for a `set` of another shape. */
static bool end_directive(struct reader *reader, struct buffer *variables)
{
    static const struct slice set = SLICE_INIT("set\0"), set_variable = SLICE_INIT("set\0$");
    struct slice words = buffer_view(&reader->words);
    bool is_variable = reader->word_count == 3 && slice_starts_with(words, set_variable);
    bool ok = is_variable || !slice_starts_with(words, set);

    if (is_variable)
        buffer_append(variables, slice_skip(words, set_variable.size));
    variables->failed |= reader->words.failed;
    buffer_clear(&reader->words);
    reader->word_count = 0;
    return ok;
}

/* What is wrong, or NULL. */
static const char *read_all(struct reader *reader, struct buffer *variables)
{
    while (reader->rest.size > 0) {
        if (is_next(reader, " \t\r\n")) {
            take(reader);
        } else if (is_next(reader, "#")) {
            while (reader->rest.size > 0 && !is_next(reader, "\n"))
                take(reader);
        } else if (is_next(reader, ";")) {
            take(reader);
            if (!end_directive(reader, variables))
                return "expected `set $name value;`";
        } else if (!read_word(reader)) {
            return "a quote is not closed";
        }
    }
    if (variables->failed)
        return "out of memory";
    return reader->word_count > 0 ? "the last directive has no semicolon" : NULL;
}

bool nginx_variables_read(const char *path, struct buffer *variables, struct error *error)
{
    struct buffer text = { 0 };
    bool ok = whole_file_read_text(path, &text, error);
    struct reader reader = { buffer_view(&text), .line = 1 };
    const char *fault = ok ? read_all(&reader, variables) : NULL;

    buffer_clear(&reader.words);
    buffer_clear(&text);
    return ok && (fault == NULL || error_set(error, "%s:%u: %s", path, reader.line, fault));
}

const char *nginx_variable(const struct buffer *variables, const char *name)
{
    const char *found = NULL;

    for (struct slice rest = buffer_view(variables); rest.size > 0;) {
        bool is_it = slice_equals_nocase(slice_split(&rest, '\0'), slice_of(name));

        if (is_it)
            found = rest.data;
        slice_split(&rest, '\0');
    }
    return found;
}
