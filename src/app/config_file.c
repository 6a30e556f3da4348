#include "app/config_file.h"

#include <errno.h>
#include <ini.h>
#include <limits.h>
#include <stdio.h>

#include "config.h"

struct reading {
    const char *path;
    FILE *file;
    int line;
    config_line_fn *take;
    void *owner;
    struct error *error;
    bool failed;
};

static char *refuse_line(struct reading *reading, const char *why)
{
    error_set(reading->error, "%s:%d: %s", reading->path, reading->line, why);
    reading->failed = true;
    return NULL;
}

/* inih would take an indented line, or the end of a long one, for something else; and it does not
 * tell its handler the line number. So it gets its lines from here. */
static char *read_line(char *line, int space, void *argument)
{
    struct reading *reading = argument;
    int size = 0, c = reading->failed ? EOF : getc(reading->file);

    if (c == EOF)
        return NULL;
    reading->line++;
    for (; c != EOF && c != '\n' && c != '\r'; c = getc(reading->file)) {
        if (c == '\0')
            return refuse_line(reading, "this is not UTF-8 text; was it saved as UTF-16?");
        if (size == space - 2)
            return refuse_line(reading, "the line is too long");
        /* Text copied from a web page brings no-break spaces. */
        if (c == 0xa0 && size > 0 && line[size - 1] == '\xc2') {
            size--;
            c = ' ';
        }
        if (size > 0 || (c != ' ' && c != '\t'))
            line[size++] = (char)c;
    }
    if (c == '\r' && (c = getc(reading->file)) != '\n')
        ungetc(c, reading->file);
    line[size] = '\0';
    return line;
}

/* Without its quotes, or the comment that follows it. */
static struct slice bare_value(const char *value)
{
    const char *quote = value[0] == '"' || value[0] == '\'' ? strchr(value + 1, value[0]) : NULL;
    const char *end = quote == NULL ? value : quote;

    while (*end != '\0' && !(*end == '#' && (end == value || end[-1] == ' ' || end[-1] == '\t')))
        end++;
    struct slice bare = slice_trim((struct slice){ value, (size_t)(end - value) });

    return quote == value + bare.size - 1 ? (struct slice){ value + 1, bare.size - 2 } : bare;
}

/* Sections are only headings. */
static int on_pair(void *argument, const char *section, const char *name, const char *value)
{
    struct reading *reading = argument;
    char place[PATH_MAX + DECIMAL_SIZE];

    snprintf(place, sizeof place, "%s:%d", reading->path, reading->line);
    /* inih also splits at a colon, as in "listen 127.0.0.1:80". */
    if (strpbrk(name, " \t") != NULL)
        return 0;
    reading->failed =
        !reading->take(reading->owner, slice_of(name), bare_value(value), place, reading->error);
    return 1;
}

bool config_file_read(const char *path, config_line_fn *take, void *owner, struct error *error)
{
    struct reading reading = { path, fopen(path, "re"), 0, take, owner, error };

    if (reading.file == NULL)
        return error_set(error, "cannot read %s: %s", path, strerror(errno));
#if HAVE_DECL_INI_MAX_LINE
    ini_max_line = 8192; /* It is 200 where inih is built without this variable. */
#endif
    int bad_line = ini_parse_stream(read_line, &reading, on_pair, &reading);
    bool unreadable = ferror(reading.file) || bad_line < 0;

    if (unreadable)
        error_set(error, "cannot read %s: %s", path, strerror(errno));
    else if (bad_line > 0)
        error_set(error, "%s:%d: expected name = value", path, bad_line);
    fclose(reading.file);
    return !unreadable && bad_line == 0 && !reading.failed;
}
