/* Gathers the settings' text from the file, the environment and the flags, and remembers where
 * each piece came from. A stronger source replaces all that a weaker one gave for a setting. */
#ifndef SANDGATE_APP_SOURCES_H
#define SANDGATE_APP_SOURCES_H

#include "app/setting_table.h"
#include "base/list.h"

/* For `sandgate tunnel`; it is no setting. */
#define TRAFFIC_TOKEN_VARIABLE "SANDGATE_TRAFFIC_TOKEN"

/* From the weakest to the strongest. */
enum source {
    SOURCE_DEFAULT,
    SOURCE_PLATFORM,
    SOURCE_FILE,
    SOURCE_ENVIRONMENT,
    SOURCE_FLAG
};

/* One value of one setting. */
struct assignment {
    struct link link;
    const struct setting *setting;
    enum source source;
    char *place;       /* such as "sandgate.conf:12", "SANDGATE_WORKERS" or "--workers" */
    char *text;        /* as given */
    char *scratch;     /* a copy for the parser */
    const void *value; /* once it is parsed */
};

/* Both arrays end with NULL. Fills the list, which must be freed even after a failure. */
bool sources_gather(struct link *assignments, char *const *flags, char *const *environment,
                    struct error *error);
/* Adds a value, or several with commas between them if the setting is a list. */
bool sources_assign(struct link *assignments, const struct setting *setting, struct slice text,
                    enum source source, const char *place, struct error *error);
bool sources_copy(struct link *to, const struct link *from, const struct setting *setting,
                  struct error *error);
void sources_free(struct link *assignments);

/* The setting's next value after this one, or its first for NULL. */
struct assignment *sources_next(const struct link *assignments, const struct setting *setting,
                                const struct assignment *after);

#endif
