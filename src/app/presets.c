#include "app/presets.h"

#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>

#include "app/sources.h"
#include "base/invariant.h"

static const struct setting *known_setting(const char *name)
{
    const struct setting *setting = setting_named(slice_of(name));

    INVARIANT(setting != NULL);
    return setting;
}

const char *presets_variable(const struct presets *presets, const char *name)
{
    for (char *const *at = presets->environment; *at != NULL; at++) {
        struct slice text = slice_of(*at);

        if (slice_equals(slice_split(&text, '='), slice_of(name)))
            return slice_trim_space(text).size > 0 ? text.data : NULL;
    }
    return NULL;
}

const char *presets_given(const struct presets *presets, const char *setting)
{
    const struct assignment *first =
        sources_next(presets->assignments, known_setting(setting), NULL);

    return first == NULL ? NULL : first->text;
}

bool presets_add(struct presets *presets, const char *setting, const char *place,
                 struct error *error, const char *format, ...)
{
    va_list arguments;
    char *text;

    va_start(arguments, format);
    int size = vasprintf(&text, format, arguments);

    va_end(arguments);
    if (size < 0)
        return error_set(error, "out of memory");
    bool ok = sources_assign(presets->assignments, known_setting(setting), slice_of(text),
                             SOURCE_PLATFORM, place, error);

    free(text);
    return ok;
}

bool presets_add_variable(struct presets *presets, const char *setting, const char *variable,
                          struct error *error)
{
    const char *text = presets_variable(presets, variable);

    return text == NULL || presets_add(presets, setting, variable, error, "%s", text);
}
