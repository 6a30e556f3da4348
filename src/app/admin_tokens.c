#include "app/admin_tokens.h"

#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/random.h>
#include <unistd.h>

#include "app/user_files.h"
#include "app/whole_file.h"

#define GENERATED_FILE "admin-token"

enum {
    NETWORKS_MAX = 64,
    RANDOM_SIZE = 32,
};

/* A line of a token file: TOKEN [owner=NAME] [networks=CIDR,...] */
struct entry {
    struct slice token;
    struct caller caller;
    char owner[HOST_NAME_SIZE];
    struct network networks[NETWORKS_MAX];
};

typedef bool entry_fn(void *owner, const struct entry *entry, struct error *error);

static struct slice next_word(struct slice *line)
{
    size_t size = 0;

    *line = slice_trim(*line);
    while (size < line->size && line->data[size] != ' ' && line->data[size] != '\t')
        size++;
    struct slice word = slice_first(*line, size);

    *line = slice_skip(*line, size);
    return slice_starts_with(word, SLICE("#")) ? (struct slice){ 0 } : word;
}

static bool read_networks(struct entry *entry, struct slice list, struct error *error)
{
    do {
        if (entry->caller.network_count == NETWORKS_MAX)
            return error_set(error, "a token may have at most %d networks", NETWORKS_MAX);
        if (!network_parse(slice_split(&list, ','),
                           &entry->networks[entry->caller.network_count++]))
            return error_set(error, "expected networks such as networks=10.1.0.0/16,fd00::/8");
    } while (list.size > 0);
    return true;
}

/* Errors repeat no word of the line, since any might be a token. */
static bool read_limit(struct entry *entry, struct slice word, struct error *error)
{
    struct slice name = slice_split(&word, '=');

    if (slice_equals_nocase(name, SLICE("networks")))
        return read_networks(entry, word, error);
    if (!slice_equals_nocase(name, SLICE("owner")))
        return error_set(error, "expected TOKEN [owner=NAME] [networks=CIDR,...]");
    if (entry->caller.owner != NULL || !token_is_valid(word) || word.size >= sizeof entry->owner ||
        slice_contains(word, '"') || slice_contains(word, ','))
        return error_set(error, "expected one owner, in printable ASCII without quotes or commas");
    *slice_copy(entry->owner, word) = '\0';
    entry->caller.owner = entry->owner;
    return true;
}

static bool read_entry(struct slice token, struct slice rest, entry_fn *take, void *owner,
                       struct error *error)
{
    struct entry entry = { .token = token, .caller.networks = entry.networks };

    /* Taken for a token, a limit on a line of its own would be a password that anyone can guess. */
    if (slice_starts_with_nocase(token, SLICE("owner=")) ||
        slice_starts_with_nocase(token, SLICE("networks=")))
        return error_set(error, "the line must begin with its token");
    if (!token_is_valid(token))
        return error_set(error, "a token must be printable ASCII without spaces");
    for (struct slice word; (word = next_word(&rest)).size > 0;) {
        if (!read_limit(&entry, word, error))
            return false;
    }
    return take(owner, &entry, error);
}

static bool read_entries(const char *path, entry_fn *take, void *owner, struct error *error)
{
    struct buffer file = { 0 };
    bool ok = whole_file_read_text(path, &file, error), found = false;
    struct slice text = buffer_view(&file);

    for (size_t number = 1; ok && text.size > 0; number++) {
        struct slice line = slice_split(&text, '\n');

        line.size -= line.size > 0 && line.data[line.size - 1] == '\r';
        struct slice token = next_word(&line);

        found |= token.size > 0;
        ok = token.size == 0 || read_entry(token, line, take, owner, error) ||
             error_set(error, "%s:%zu: %s", path, number, error->text);
    }
    buffer_clear(&file);
    return ok && (found || error_set(error, "%s holds no token", path));
}

static bool add_caller(void *callers, const struct entry *entry, struct error *error)
{
    return callers_add(callers, entry->token, &entry->caller, error);
}

struct callers *admin_tokens_load(const struct settings *settings, struct error *error)
{
    struct callers *callers = callers_new();
    const char *token = settings->admin_token, *file = settings->admin_token_file;

    if (callers == NULL) {
        error_set(error, "out of memory");
        return NULL;
    }
    if ((token == NULL || callers_add(callers, slice_of(token), &(struct caller){ 0 }, error)) &&
        (file == NULL || read_entries(file, add_caller, callers, error)))
        return callers;
    callers_release(callers);
    return NULL;
}

static bool keep_first(void *first, const struct entry *entry, struct error *error)
{
    char **token = first;

    if (*token == NULL)
        *token = strndup(entry->token.data, entry->token.size);
    return *token != NULL || error_set(error, "out of memory");
}

char *admin_tokens_first(const char *path, struct error *error)
{
    char *token = NULL;

    if (read_entries(path, keep_first, &token, error))
        return token;
    free(token);
    return NULL;
}

bool admin_tokens_find_generated(char path[PATH_MAX])
{
    for (unsigned place = 0; place < USER_PLACE_COUNT; place++) {
        if (user_files_path(place, GENERATED_FILE, path) && user_files_directory_is_ours(path) &&
            user_files_is_ours(path, S_IFREG, S_IRWXG | S_IRWXO))
            return true;
    }
    return false;
}

static bool write_random_token(int fd)
{
    uint8_t bytes[RANDOM_SIZE];
    char text[2 * RANDOM_SIZE + 1];

    if (getrandom(bytes, sizeof bytes, 0) != sizeof bytes)
        return false;
    for (size_t i = 0; i < sizeof bytes; i++)
        snprintf(text + 2 * i, 3, "%02x", bytes[i]);
    text[sizeof text - 1] = '\n';
    return write(fd, text, sizeof text) == sizeof text && fsync(fd) == 0;
}

/* link() shows the file whole or not at all, and lets the first of several gateways win. */
static void generate_at(const char *path)
{
    char draft[PATH_MAX + sizeof ".XXXXXX"];

    snprintf(draft, sizeof draft, "%s.XXXXXX", path);
    int fd = user_files_make_directory(path) ? mkostemp(draft, O_CLOEXEC) : -1;

    if (fd < 0)
        return;
    if (write_random_token(fd))
        (void)!link(draft, path);
    unlink(draft);
    close(fd);
}

bool admin_tokens_add_generated(struct callers *callers, char path[PATH_MAX], struct error *error)
{
    for (unsigned place = 0; !admin_tokens_find_generated(path); place++) {
        if (place == USER_PLACE_COUNT)
            return error_set(error, "no directory can be written to keep a generated token");
        if (user_files_path(place, GENERATED_FILE, path))
            generate_at(path);
    }
    return read_entries(path, add_caller, callers, error);
}
