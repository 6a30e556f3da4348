/* What the commands that call the admin API share: their arguments, the calls, and printing. */
#ifndef SANDGATE_APP_CLI_H
#define SANDGATE_APP_CLI_H

#include <jansson.h>

#include "app/settings.h"

enum cli_kind {
    CLI_TEXT,
    CLI_NUMBER,      /* a whole one */
    CLI_SWITCH,      /* true, with no value */
    CLI_SECONDS,     /* given as a duration */
    CLI_WHOLE_TEXTS, /* may be repeated */
    /* These may be repeated, or have commas between their values. */
    CLI_TEXTS,
    CLI_NUMBERS,
    CLI_NUMBER_MAP, /* KEY=NUMBER, into an object */
};

/* A table of them ends with a zeroed row. */
struct cli_option {
    const char *name;
    enum cli_kind kind;
    const char *placeholder, *help;
};

/* One run of a command. */
struct cli {
    const char *words[4]; /* its arguments; NULL from the first that was left out */
    json_t *options;      /* those given, by name with `_` for `-`, and so often a ready body */
    bool wants_json;
    struct error error; /* why it failed */

    struct http_client *client;
    char server[HOST_NAME_SIZE + 8];
    char *token; /* NULL when none was found */
};

/* So does a table of these. */
struct cli_command {
    const char *name;      /* "explain", or two words such as "route set" */
    const char *arguments; /* "ID [FILE]", which also says how many there may be */
    const char *summary;
    bool (*run)(struct cli *cli);
    const struct cli_option *options; /* may be NULL */
    bool skips_admin;                 /* it calls no API, and so takes no settings */
};

struct cli_request {
    const char *method;
    const char *path; /* "{id}" in it stands for id, which is escaped */
    const char *id;
    const json_t *query; /* an object of strings and whole numbers, or NULL */
    const json_t *body;  /* or NULL */
};

/* Waits for the reply, which the caller then owns: JSON's null if it has no body. NULL unless its
 * status is 2xx; cli->error then has the API's message, or says why it was not reached. */
json_t *cli_call(struct cli *cli, const struct cli_request *request);
/* Calls take for each member of the array `field` on every page of a listing, which has `cursor`
 * in its query and `next_cursor` in its replies. It stops with false when take does. */
bool cli_each(struct cli *cli, const struct cli_request *request, const char *field,
              bool (*take)(struct cli *cli, json_t *item, void *argument), void *argument);

/* A table of them ends with a zeroed row. */
struct cli_column {
    const char *heading;
    const char *field; /* may lead into an object: "allocated.cpus" */
    bool sparse;       /* left out when no row has it */
};

/* These print to standard output: JSON for --json, and otherwise text without control characters.
 * They take the value, and return false if it is NULL or cannot be written. */

/* A line for each field. */
bool cli_print_object(struct cli *cli, json_t *object);
/* A row for each object in the array. */
bool cli_print_table(struct cli *cli, const struct cli_column *columns, json_t *array);
/* One line that says what was done. */
__attribute__((format(printf, 3, 4))) bool cli_print_outcome(struct cli *cli, json_t *value,
                                                             const char *format, ...);

/* Prints a whole listing as a table, in the order of its first column, which is unique. */
bool cli_list(struct cli *cli, const struct cli_request *request, const char *field,
              const struct cli_column *columns);
/* The same as one JSON object a line. The file, unless it is NULL or "-", is not touched until the
 * listing is complete. */
bool cli_export(struct cli *cli, const struct cli_request *request, const char *field,
                const char *path);

#endif
