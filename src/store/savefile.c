#include "store/savefile.h"

#include <errno.h>
#include <fcntl.h>
#include <libgen.h>
#include <openssl/sha.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/file.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/buffer.h"
#include "base/clock.h"
#include "base/log.h"

#define FAMILY "sandgate store "
#define HEADER FAMILY "1\n"

enum {
    RECORD_HEAD_SIZE = 16,
    /* The file is rewritten at twice the size of its contents, and this much more. */
    GROWTH_MIN = 1 << 20,
    WRITE_SIZE = 256 * 1024,
};

_Static_assert(STORE_SET == 0 && STORE_DELETE == 1 && STORE_SET_FIELD == 2 &&
                   STORE_DELETE_FIELD == 3 && STORE_EXPIRE == 4,
               "the file holds these numbers");

struct savefile {
    char *path, *draft_path;
    int directory, lock, fd;
    size_t size, rewrite_at;
    bool is_dirty;
    /* After a failed sync, nobody knows what the disk holds. */
    bool is_suspect;
};

static uint64_t get_number(const char *bytes, size_t size)
{
    uint64_t number = 0;

    while (size-- > 0)
        number = number << 8 | (uint8_t)bytes[size];
    return number;
}

static void set_number(char *bytes, uint64_t number, size_t size)
{
    for (size_t i = 0; i < size; i++)
        bytes[i] = (char)(number >> 8 * i);
}

static uint64_t check_of(struct slice bytes)
{
    uint8_t digest[SHA256_DIGEST_LENGTH] = { 0 };

    SHA256((const uint8_t *)bytes.data, bytes.size, digest);
    return get_number((const char *)digest, 8);
}

static void put_number(struct buffer *out, uint64_t number, size_t size)
{
    char bytes[8];

    set_number(bytes, number, size);
    buffer_append(out, (struct slice){ bytes, size });
}

static void put_text(struct buffer *out, struct slice text)
{
    put_number(out, text.size, 4);
    buffer_append(out, text);
}

/* Returns where the record starts, for end_record(). */
static size_t begin_record(struct buffer *out, uint64_t now)
{
    size_t start = buffer_size(out);

    buffer_append(out, (struct slice){ (char[RECORD_HEAD_SIZE]){ 0 }, RECORD_HEAD_SIZE });
    put_number(out, now, 8);
    return start;
}

static void put_change(struct buffer *out, const struct store_change *change)
{
    put_number(out, change->action, 1);
    put_number(out, change->ttl_ms, 8);
    put_text(out, change->key);
    put_text(out, change->field);
    put_text(out, change->value);
}

static void end_record(struct buffer *out, size_t start)
{
    if (out->failed)
        return;
    char *head = out->memory + out->start + start;
    struct slice body = slice_skip(buffer_view(out), start + RECORD_HEAD_SIZE);

    set_number(head, body.size, 4);
    set_number(head + 4, check_of((struct slice){ head, 4 }), 4);
    set_number(head + 8, check_of(body), 8);
}

/* Empties out, and moves *offset past what it held. On failure sets errno instead. */
static bool write_out(int fd, struct buffer *out, size_t *offset)
{
    struct slice bytes = buffer_view(out);
    int failure = out->failed ? ENOMEM : 0;

    for (size_t done = 0; failure == 0 && done < bytes.size;) {
        ssize_t size = pwrite(fd, bytes.data + done, bytes.size - done, (off_t)(*offset + done));

        if (size < 0)
            failure = errno;
        else
            done += (size_t)size;
    }
    buffer_clear(out);
    if (failure == 0)
        *offset += bytes.size;
    errno = failure;
    return failure == 0;
}

static bool cannot(const char *what, const char *path, struct error *error)
{
    return error_set(error, "cannot %s %s: %s", what, path, strerror(errno));
}

bool savefile_append(struct savefile *savefile, const struct store_change *changes, size_t count,
                     uint64_t now, struct error *error)
{
    struct buffer out = { 0 };
    size_t start = begin_record(&out, now);

    for (size_t i = 0; i < count; i++)
        put_change(&out, &changes[i]);
    end_record(&out, start);
    if (!write_out(savefile->fd, &out, &savefile->size)) {
        cannot("write to", savefile->path, error);
        savefile->is_suspect |= ftruncate(savefile->fd, (off_t)savefile->size) != 0;
        return false;
    }
    savefile->is_dirty = true;
    return true;
}

static void put_cell(struct buffer *out, const struct cell *cell, uint64_t now)
{
    struct store_change change = { STORE_SET, cell_name(cell), .value = cell_value(cell),
                                   .ttl_ms = cell_ttl(cell, now) };

    if (cell->fields != NULL) {
        for (const struct cell *field = NULL; (field = cells_next(cell->fields, field)) != NULL;)
            put_change(out, &(struct store_change){ STORE_SET_FIELD, change.key, cell_name(field),
                                                    cell_value(field) });
        change.action = STORE_EXPIRE;
    }
    put_change(out, &change);
}

static bool write_keyspace(int fd, const struct keyspace *keyspace, size_t *size)
{
    const struct cell *cell = cells_next(&keyspace->cells, NULL);
    uint64_t now = clock_unix_ms();
    struct buffer out = { 0 };

    buffer_append(&out, SLICE(HEADER));
    do {
        size_t start = begin_record(&out, now);

        for (; cell != NULL && buffer_size(&out) < WRITE_SIZE;
             cell = cells_next(&keyspace->cells, cell)) {
            if (cell_is_live(cell, now))
                put_cell(&out, cell, now);
        }
        end_record(&out, start);
        if (!write_out(fd, &out, size))
            return false;
    } while (cell != NULL);
    return true;
}

/* The old file stays in force until the new one is whole and on disk. */
static bool rewrite(struct savefile *savefile, const struct keyspace *keyspace, struct error *error)
{
    int fd =
        open(savefile->draft_path, O_WRONLY | O_CREAT | O_TRUNC | O_CLOEXEC | O_NOFOLLOW, 0600);
    size_t size = 0;

    if (fd < 0)
        return cannot("create", savefile->draft_path, error);
    if (!write_keyspace(fd, keyspace, &size) || fsync(fd) != 0 ||
        rename(savefile->draft_path, savefile->path) != 0) {
        cannot("write", savefile->draft_path, error);
        close(fd);
        unlink(savefile->draft_path);
        return false;
    }
    if (savefile->fd >= 0)
        close(savefile->fd);
    savefile->fd = fd;
    savefile->size = size;
    savefile->rewrite_at = 2 * size + GROWTH_MIN;
    savefile->is_suspect = fsync(savefile->directory) != 0;
    return !savefile->is_suspect || cannot("save", savefile->path, error);
}

bool savefile_commit(struct savefile *savefile, const struct keyspace *keyspace,
                     struct error *error)
{
    if (savefile->is_dirty && !savefile->is_suspect)
        savefile->is_suspect = fdatasync(savefile->fd) != 0;
    savefile->is_dirty = false;
    if ((!savefile->is_suspect && savefile->size < savefile->rewrite_at) ||
        rewrite(savefile, keyspace, error))
        return true;
    log_warning_rarely("%s", error->text);
    savefile->rewrite_at = savefile->size + GROWTH_MIN;
    return !savefile->is_suspect;
}

static bool take_number(struct slice *bytes, size_t size, uint64_t *number)
{
    if (bytes->size < size)
        return false;
    *number = get_number(bytes->data, size);
    *bytes = slice_skip(*bytes, size);
    return true;
}

static bool take_text(struct slice *bytes, struct slice *text)
{
    uint64_t size;

    if (!take_number(bytes, 4, &size) || bytes->size < size)
        return false;
    *text = slice_first(*bytes, size);
    *bytes = slice_skip(*bytes, size);
    return true;
}

/* Why the record could not be replayed, or NULL. */
static const char *replay(struct slice body, struct keyspace *keyspace)
{
    uint64_t now, action;

    if (!take_number(&body, 8, &now))
        return "it is damaged";
    while (body.size > 0) {
        struct store_change change;

        if (!take_number(&body, 1, &action) || action > STORE_EXPIRE ||
            !take_number(&body, 8, &change.ttl_ms) || !take_text(&body, &change.key) ||
            !take_text(&body, &change.field) || !take_text(&body, &change.value))
            return "it is damaged";
        change.action = (enum store_action)action;
        if (!keyspace_change(keyspace, &change, 1, now))
            return "out of memory";
    }
    return NULL;
}

/* What a power cut leaves where a file had grown, but had not been written yet. */
static bool is_zeroed(struct slice bytes)
{
    return bytes.size == 0 ||
           (bytes.data[0] == 0 && memcmp(bytes.data, bytes.data + 1, bytes.size - 1) == 0);
}

/* Takes a record off *rest and replays it, or takes all if the record is the unfinished last. */
static const char *load_record(struct slice *rest, struct keyspace *keyspace)
{
    struct slice head = *rest, after = slice_skip(head, size_min(head.size, RECORD_HEAD_SIZE));

    rest->size = 0;
    if (after.size == 0)
        return NULL;
    if (get_number(head.data + 4, 4) != (uint32_t)check_of(slice_first(head, 4)))
        return is_zeroed(after) ? NULL : "it is damaged";
    size_t size = get_number(head.data, 4);

    if (size > after.size)
        return NULL;
    if (get_number(head.data + 8, 8) != check_of(slice_first(after, size)))
        return is_zeroed(slice_skip(after, size)) ? NULL : "it is damaged";
    *rest = slice_skip(after, size);
    return replay(slice_first(after, size), keyspace);
}

static bool load_bytes(const char *path, struct slice bytes, struct keyspace *keyspace,
                       struct error *error)
{
    if (!slice_starts_with(bytes, SLICE(FAMILY)))
        return error_set(error, "%s is not a sandgate store", path);
    if (!slice_starts_with(bytes, SLICE(HEADER)))
        return error_set(error, "%s has a format that this version of sandgate cannot read", path);
    for (struct slice rest = slice_skip(bytes, strlen(HEADER)); rest.size > 0;) {
        size_t offset = bytes.size - rest.size;
        const char *trouble = load_record(&rest, keyspace);

        if (trouble != NULL)
            return error_set(error, "cannot load the record at byte %zu of %s: %s", offset, path,
                             trouble);
    }
    return true;
}

static bool load_file(const char *path, int fd, struct keyspace *keyspace, struct error *error)
{
    struct stat status;

    if (fstat(fd, &status) != 0 || !S_ISREG(status.st_mode))
        return error_set(error, "%s is not a regular file", path);
    if (status.st_size == 0)
        return true;
    size_t size = (size_t)status.st_size;
    void *map = mmap(NULL, size, PROT_READ, MAP_PRIVATE, fd, 0);

    if (map == MAP_FAILED)
        return cannot("read", path, error);
    bool loaded = load_bytes(path, (struct slice){ map, size }, keyspace, error);

    munmap(map, size);
    return loaded;
}

static bool load(const char *path, struct keyspace *keyspace, struct error *error)
{
    int fd = open(path, O_RDONLY | O_CLOEXEC | O_NONBLOCK | O_NOFOLLOW);

    /* A rewrite would replace the link, and leave the file that it leads to behind. */
    if (fd < 0 && errno == ELOOP)
        return error_set(error, "%s is a symbolic link: name the file itself", path);
    if (fd < 0)
        return errno == ENOENT || cannot("open", path, error);
    bool loaded = load_file(path, fd, keyspace, error);

    close(fd);
    return loaded;
}

/* NULL when memory has run out. */
static char *with_suffix(const char *path, const char *suffix)
{
    char *text;

    return asprintf(&text, "%s%s", path, suffix) < 0 ? NULL : text;
}

/* The lock is a file of its own, since the savefile is replaced now and then. */
static bool claim(struct savefile *savefile, struct error *error)
{
    char *lock_path = with_suffix(savefile->path, ".lock");

    if (lock_path == NULL)
        return error_set(error, "out of memory");
    savefile->lock = open(lock_path, O_RDWR | O_CREAT | O_CLOEXEC | O_NOFOLLOW, 0600);
    bool opened = savefile->lock >= 0 || cannot("create", lock_path, error);

    if (opened) {
        savefile->directory = open(dirname(lock_path), O_RDONLY | O_DIRECTORY | O_CLOEXEC);
        opened = savefile->directory >= 0 || cannot("open the directory of", savefile->path, error);
    }
    free(lock_path);
    if (!opened || flock(savefile->lock, LOCK_EX | LOCK_NB) == 0)
        return opened;
    if (errno == EWOULDBLOCK)
        return error_set(error, "%s is in use by another process", savefile->path);
    return cannot("lock", savefile->path, error);
}

struct savefile *savefile_open(const char *path, struct keyspace *keyspace, struct error *error)
{
    struct savefile *savefile = malloc(sizeof *savefile);

    if (savefile != NULL)
        *savefile = (struct savefile){ strdup(path), with_suffix(path, ".new"), -1, -1, -1 };
    if (savefile == NULL || savefile->path == NULL || savefile->draft_path == NULL)
        error_set(error, "out of memory");
    else if (claim(savefile, error) && load(path, keyspace, error) &&
             rewrite(savefile, keyspace, error))
        return savefile;
    savefile_close(savefile);
    return NULL;
}

void savefile_close(struct savefile *savefile)
{
    if (savefile == NULL)
        return;
    const int fds[] = { savefile->fd, savefile->directory, savefile->lock };

    for (size_t i = 0; i < sizeof fds / sizeof *fds; i++) {
        if (fds[i] >= 0)
            close(fds[i]);
    }
    free(savefile->path);
    free(savefile->draft_path);
    free(savefile);
}
