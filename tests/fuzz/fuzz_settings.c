/* The settings file, and through it every kind of value. The file means the same as an editor on
 * Windows would save it. Settings name files and addresses without opening them. */
#include <stdio.h>
#include <sys/mman.h>
#include <unistd.h>

#include "app/settings.h"
#include "app/sources.h"
#include "base/buffer.h"
#include "fuzz.h"

#define BOM "\xef\xbb\xbf"

static struct settings *load(struct slice text, bool dev)
{
    int fd = memfd_create("settings", MFD_CLOEXEC);
    char flag[64], *flags[] = { flag, NULL }, *nothing[] = { NULL };
    struct error error = { "" };

    INVARIANT(fd >= 0 && write(fd, text.data, text.size) == (ssize_t)text.size);
    snprintf(flag, sizeof flag, "--config=/proc/self/fd/%d", fd);

    struct settings *settings =
        settings_load(&(struct invocation){ flags, flags, nothing, dev }, &error);

    INVARIANT(settings != NULL || error.text[0] != '\0');
    close(fd);
    return settings;
}

static void check_same(const struct settings *a, const struct settings *b)
{
    const struct link *in_b = list_first(&b->assignments);

    LIST_EACH (in_a, &a->assignments) {
        INVARIANT(in_b != NULL);
        const struct assignment *one = CONTAINER_OF(in_a, struct assignment, link);
        const struct assignment *other = CONTAINER_OF(in_b, struct assignment, link);

        INVARIANT(one->setting == other->setting && strcmp(one->text, other->text) == 0);
        INVARIANT(strcmp(one->place, other->place) == 0);
        in_b = list_next(&b->assignments, in_b);
    }
    INVARIANT(in_b == NULL);
}

static void check_windows_twin(struct slice text, const struct settings *settings)
{
    struct buffer twin = { 0 };

    if (!slice_starts_with(text, SLICE(BOM)))
        buffer_append(&twin, SLICE(BOM));
    for (size_t i = 0; i < text.size; i++) {
        if (text.data[i] == '\n' && (i == 0 || text.data[i - 1] != '\r'))
            buffer_append(&twin, SLICE("\r"));
        buffer_append(&twin, (struct slice){ text.data + i, 1 });
    }
    struct settings *again = load(buffer_view(&twin), settings->dev);

    INVARIANT(again != NULL);
    check_same(settings, again);
    settings_free(again);
    buffer_clear(&twin);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    struct slice text = { (const char *)data, size };
    struct settings *settings = load(text, slice_starts_with(text, SLICE("# dev")));

    if (settings != NULL)
        check_windows_twin(text, settings);
    settings_free(settings);
    return 0;
}
