/* Settings that a platform gives in its own terms. They beat our defaults, and give way to whatever
 * the user sets in ours. */
#ifndef SANDGATE_APP_PRESETS_H
#define SANDGATE_APP_PRESETS_H

#include "base/error.h"
#include "base/list.h"

struct presets {
    struct link *assignments;
    char *const *environment;
};

/* NULL when it is unset or empty. */
const char *presets_variable(const struct presets *presets, const char *name);
/* The first text that a setting has so far, from any source. NULL when it has none. */
const char *presets_given(const struct presets *presets, const char *setting);
/* The place, such as the variable's name, is for messages. A later value replaces an earlier one,
 * or adds to it if the setting is a list. */
__attribute__((format(printf, 5, 6))) bool presets_add(struct presets *presets, const char *setting,
                                                       const char *place, struct error *error,
                                                       const char *format, ...);
/* The variable's text as it is, if it has any. */
bool presets_add_variable(struct presets *presets, const char *setting, const char *variable,
                          struct error *error);

#endif
