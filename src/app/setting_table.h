/* Every setting, declared once. Parsing, defaults, help and the reference page all come from here.
 */
#ifndef SANDGATE_APP_SETTING_TABLE_H
#define SANDGATE_APP_SETTING_TABLE_H

#include "app/value.h"

enum setting_trait {
    SETTING_LIST = 1 << 0,   /* may be repeated, and fills a struct values */
    SETTING_FIXED = 1 << 1,  /* a reload does not change it */
    SETTING_SECRET = 1 << 2, /* its value is never shown */
    SETTING_SERVE_ONLY = 1 << 3,
    SETTING_DEV_ONLY = 1 << 4,
};

/* Defaults and bounds are text, spelt as a user would. */
struct setting {
    const char *name;
    const struct value_type *type;
    size_t offset; /* in struct settings */
    const char *help;
    const char *fallback, *dev_fallback;
    const char *least, *most;
    unsigned traits;
    const char *needs;   /* another setting, without which this one means nothing */
    const char *heading; /* set where a new topic begins */
};

/* For the rows of a table. */
#define FIELD(member) offsetof(struct settings, member)
#define RANGE(from, to) .least = (from), .most = (to)

struct setting_table {
    const struct setting *rows;
    size_t count;
};

struct platform;

/* The common settings, then each platform's own. The first comes after NULL, and NULL after the
 * last. */
const struct setting *setting_after(const struct setting *setting);
#define SETTING_EACH(at)                                                                           \
    for (const struct setting *(at) = setting_after(NULL); (at) != NULL; (at) = setting_after(at))
/* The platform that alone has it; NULL for a common one. */
const struct platform *setting_platform(const struct setting *setting);

/* In any letter case, and with `_` for `-`. NULL when there is none. */
const struct setting *setting_named(struct slice name);
/* The setting whose name is most like this one. */
const struct setting *setting_nearest(struct slice name);

#endif
