#include "proxy/envd.h"

#include "base/invariant.h"

/* Longer than any name that matters here. */
enum {
    SEGMENT_MAX = 12
};

struct segment {
    char text[SEGMENT_MAX];
    size_t size;
};

/* Takes one segment off the path, and keeps its start, decoded and in lower case. */
static struct segment take_segment(struct slice *path, bool encoded_slash_separates)
{
    struct segment segment = { .size = 0 };

    while (path->size > 0) {
        char c;
        bool encoded = slice_take_unescaped(path, &c);

        if (c == '/' && (!encoded || encoded_slash_separates))
            break;
        if (segment.size < SEGMENT_MAX)
            segment.text[segment.size++] = ascii_lower(c);
    }
    return segment;
}

static bool is_named(const struct segment *segment, const char *name)
{
    return slice_equals((struct slice){ segment->text, segment->size }, slice_of(name));
}

static bool resolves_to_reserved(struct slice path, bool encoded_slash_separates)
{
    static const char *const reserved[] = { "init",   "freeze",   "unfreeze", "fsfreeze",
                                            "fsthaw", "collapse", "upgrade" };
    struct segment first = { .size = 0 };
    size_t depth = 0;

    while (path.size > 0) {
        struct segment segment = take_segment(&path, encoded_slash_separates);

        if (is_named(&segment, ".."))
            depth = size_minus(depth, 1);
        else if (segment.size > 0 && !is_named(&segment, ".") && depth++ == 0)
            first = segment;
    }
    for (size_t i = 0; depth == 1 && i < COUNT_OF(reserved); i++) {
        if (is_named(&first, reserved[i]))
            return true;
    }
    return false;
}

static bool is_reserved(struct slice path)
{
    return resolves_to_reserved(path, true) ||
           (slice_contains(path, '%') && resolves_to_reserved(path, false));
}

bool envd_path_is_reserved(struct slice target)
{
    struct slice path = slice_split(&target, '?'), rest = path;

    /* A fragment has no place in a request, so servers differ on whether it ends the path. */
    return is_reserved(path) || (slice_contains(path, '#') && is_reserved(slice_split(&rest, '#')));
}
