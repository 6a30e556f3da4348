#include "app/whole_file.h"

#include <errno.h>
#include <stdio.h>

#include "base/json_text.h"

enum {
    READ_SIZE = 64 * 1024
};

bool whole_file_read_text(const char *path, struct buffer *text, struct error *error)
{
    FILE *file = strcmp(path, "-") == 0 ? stdin : fopen(path, "re");
    bool is_binary = false;
    size_t size = READ_SIZE;

    if (file == NULL)
        return error_set(error, "cannot read %s: %s", path, strerror(errno));
    for (char *at; size == READ_SIZE && !is_binary && (at = buffer_reserve(text, READ_SIZE));) {
        size = fread(at, 1, READ_SIZE, file);
        is_binary = memchr(at, '\0', size) != NULL;
        buffer_commit(text, at + size);
    }
    bool ok = !ferror(file) || error_set(error, "cannot read %s: %s", path, strerror(errno));

    if (file != stdin)
        fclose(file);
    if (is_binary)
        return error_set(error, "%s is not UTF-8 text; was it saved as UTF-16?", path);
    if (text->failed)
        return error_set(error, "%s is too large: it must fit in memory, and in 1 GiB", path);
    buffer_consume(text, buffer_size(text) - slice_without_bom(buffer_view(text)).size);
    return ok;
}
