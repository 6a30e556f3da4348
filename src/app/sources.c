#include "app/sources.h"

#include <stdio.h>
#include <stdlib.h>

#include "app/config_file.h"
#include "app/spelling.h"
#include "base/log.h"

#define VARIABLE_PREFIX "SANDGATE_"
#define CONFIG_VARIABLE VARIABLE_PREFIX "CONFIG"

enum {
    PLACE_SIZE = 256,
    /* Further from any name than this, a variable may be someone else's. */
    TYPO_DISTANCE = 2,
};

struct assignment *sources_next(const struct link *assignments, const struct setting *setting,
                                const struct assignment *after)
{
    struct link *link =
        after == NULL ? list_first(assignments) : list_next(assignments, &after->link);

    for (; link != NULL; link = list_next(assignments, link)) {
        struct assignment *assignment = CONTAINER_OF(link, struct assignment, link);

        if (assignment->setting == setting)
            return assignment;
    }
    return NULL;
}

static void assignment_free(struct assignment *assignment)
{
    link_remove(&assignment->link);
    free(assignment->place);
    free(assignment->text);
    free(assignment->scratch);
    free(assignment);
}

void sources_free(struct link *assignments)
{
    LIST_EACH (link, assignments)
        assignment_free(CONTAINER_OF(link, struct assignment, link));
}

/* A path in a file is relative to that file, whose directory begins the place. */
static struct slice directory_for(const struct setting *setting, struct slice text,
                                  enum source source, const char *place)
{
    const char *slash = strrchr(place, '/');
    bool is_path = setting->type == &value_file ||
                   (setting->type == &value_log && !slice_equals(text, SLICE("-")) &&
                    !slice_equals_nocase(text, SLICE("off")));
    bool applies = source == SOURCE_FILE && is_path && slash != NULL && text.data[0] != '/';

    return (struct slice){ place, applies ? (size_t)(slash + 1 - place) : 0 };
}

static bool add(struct link *assignments, const struct setting *setting, struct slice directory,
                struct slice text, enum source source, const char *place, struct error *error)
{
    struct assignment *assignment = malloc(sizeof *assignment);

    if (assignment == NULL)
        return error_set(error, "out of memory");
    *assignment = (struct assignment){
        .setting = setting,
        .source = source,
        .place = strdup(place),
        .text = malloc(directory.size + text.size + 1),
        .scratch = malloc(directory.size + text.size + 1),
    };
    list_append(assignments, &assignment->link);
    if (assignment->place == NULL || assignment->text == NULL || assignment->scratch == NULL)
        return error_set(error, "out of memory");
    *slice_copy(slice_copy(assignment->text, directory), text) = '\0';
    *slice_copy(assignment->scratch, slice_of(assignment->text)) = '\0';
    return true;
}

bool sources_copy(struct link *to, const struct link *from, const struct setting *setting,
                  struct error *error)
{
    for (const struct assignment *at = NULL; (at = sources_next(from, setting, at)) != NULL;) {
        if (!add(to, setting, SLICE(""), slice_of(at->text), at->source, at->place, error))
            return false;
    }
    return true;
}

bool sources_assign(struct link *assignments, const struct setting *setting, struct slice text,
                    enum source source, const char *place, struct error *error)
{
    bool is_list = setting->traits & SETTING_LIST;
    struct assignment *earlier = sources_next(assignments, setting, NULL);

    if (earlier != NULL && earlier->source > source)
        return true;
    if (earlier != NULL && !is_list) {
        /* A later flag may override an earlier one, but in a file that is a slip. */
        if (source == SOURCE_FILE)
            return error_set(error, "%s: %s is already set at %s", place, setting->name,
                             earlier->place);
        assignment_free(earlier);
    }
    /* A variable that was filled from a file often ends with its line break. */
    text = slice_trim_space(text);
    do {
        struct slice piece = slice_trim(slice_split(&text, is_list ? ',' : '\0'));

        if (piece.size == 0)
            return error_set(error, "%s: %s needs a value", place, setting->name);
        if (!add(assignments, setting, directory_for(setting, piece, source, place), piece, source,
                 place, error))
            return false;
    } while (text.size > 0);
    return true;
}

static bool is_boolean(char *text)
{
    struct error ignored;
    bool value;

    return value_boolean.parse(text, &value, &ignored);
}

/* Takes one flag, and its value, off *flags. */
static bool take_flag(struct link *assignments, char *const **flags, const char **config,
                      struct error *error)
{
    const char *flag = *(*flags)++, *equals = strchr(flag, '=');
    char *following = **flags, place[PLACE_SIZE];
    struct slice rest = slice_of(flag + strspn(flag, "-")), name = slice_split(&rest, '=');
    const struct setting *setting = setting_named(name);
    const char *text = equals == NULL ? NULL : equals + 1;

    /* The word is not repeated, since it may be a password that has lost its flag. */
    if (flag[0] != '-')
        return error_set(error, "a word without a flag: settings are given as --name VALUE");
    snprintf(place, sizeof place, "%.*s", (int)strcspn(flag, "="), flag);
    if (setting == NULL && strcmp(place, "-c") != 0 && strcmp(place, "--config") != 0)
        return error_set(error, "%s: no such flag; did you mean --%s?", place,
                         spelling_distance(name, SLICE("config")) <= TYPO_DISTANCE
                             ? "config"
                             : setting_nearest(name)->name);
    if (text == NULL && setting != NULL && setting->type == &value_boolean)
        text = following != NULL && is_boolean(following) ? *(*flags)++ : "true";
    if (text == NULL && (following == NULL || strncmp(following, "--", 2) == 0))
        return error_set(error, "%s needs a value", place);
    if (text == NULL)
        text = *(*flags)++;
    if (setting != NULL)
        return sources_assign(assignments, setting, slice_of(text), SOURCE_FLAG, place, error);
    *config = text;
    return true;
}

/* Kubernetes sets such variables for each Service whose name begins with "sandgate". */
static bool is_service_link(const char *name, struct slice text)
{
    return strstr(name, "_SERVICE_") != NULL || strstr(name, "_TCP_") != NULL ||
           (strstr(name, "_PORT") != NULL && slice_starts_with(text, SLICE("tcp://")));
}

static bool take_variable(struct link *assignments, const char *variable, const char **config,
                          struct error *error)
{
    struct slice text = slice_of(variable), name = slice_split(&text, '=');
    char place[PLACE_SIZE];

    if (!slice_starts_with(name, SLICE(VARIABLE_PREFIX)) || text.size == 0)
        return true;
    snprintf(place, sizeof place, "%.*s", SLICE_ARGS(name));
    if (is_service_link(place, text) || strcmp(place, TRAFFIC_TOKEN_VARIABLE) == 0)
        return true;
    if (strcmp(place, CONFIG_VARIABLE) == 0) {
        *config = *config == NULL ? text.data : *config;
        return true;
    }
    name = slice_skip(name, strlen(VARIABLE_PREFIX));
    const struct setting *nearest = setting_nearest(name);
    size_t distance = spelling_distance(name, slice_of(nearest->name));

    if (distance == 0)
        return sources_assign(assignments, nearest, text, SOURCE_ENVIRONMENT, place, error);
    if (distance <= TYPO_DISTANCE)
        return error_set(error, "%s: no such setting; did you mean %s?", place, nearest->name);
    log_warning("%s is ignored: no such setting; did you mean %s?", place, nearest->name);
    return true;
}

static bool take_line(void *assignments, struct slice name, struct slice text, const char *place,
                      struct error *error)
{
    const struct setting *setting = setting_named(name);

    if (setting == NULL)
        return error_set(error, "%s: there is no setting \"%.*s\"; did you mean %s?", place,
                         SLICE_ARGS(name), setting_nearest(name)->name);
    return sources_assign(assignments, setting, text, SOURCE_FILE, place, error);
}

/* The strongest source goes first, so that a weaker one only has to give way. */
bool sources_gather(struct link *assignments, char *const *flags, char *const *environment,
                    struct error *error)
{
    const char *config = NULL;

    while (*flags != NULL) {
        if (!take_flag(assignments, &flags, &config, error))
            return false;
    }
    for (; *environment != NULL; environment++) {
        if (!take_variable(assignments, *environment, &config, error))
            return false;
    }
    return config == NULL || config_file_read(config, take_line, assignments, error);
}
