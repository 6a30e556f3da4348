#include "app/cli/cli_arguments.h"

#include <stdio.h>
#include <stdlib.h>

#include "app/spelling.h"
#include "base/invariant.h"

enum {
    NAME_SIZE = 64,
    HELP_COLUMN = 32,
};

/* All but the first are settings. */
const struct cli_option cli_common_options[] = {
    { "json", CLI_SWITCH, NULL, "Print JSON, for a program." },
    { "admin", CLI_TEXT, "HOST:PORT", "The gateway's admin port (default: 127.0.0.1:9901)." },
    { "admin-url", CLI_TEXT, "URL", "The same by name, or with TLS." },
    { "admin-token", CLI_TEXT, "TOKEN", "The default is the one that was generated." },
    { "admin-token-file", CLI_TEXT, "FILE", "Use the first token in this file." },
    { "config", CLI_TEXT, "FILE", "Take these from the gateway's file; also -c." },
    { 0 },
};

static const struct cli_option *nearest_in(const struct cli_option *options, struct slice name,
                                           const struct cli_option *nearest)
{
    for (; options != NULL && options->name != NULL; options++) {
        if (nearest == NULL || spelling_distance(name, slice_of(options->name)) <
                                   spelling_distance(name, slice_of(nearest->name)))
            nearest = options;
    }
    return nearest;
}

/* NULL, with the error set, when the text is not of that kind. */
static json_t *parse_scalar(enum cli_kind kind, struct slice text, struct error *error)
{
    char duration[NAME_SIZE];
    uint64_t number;

    if (kind == CLI_NUMBER || kind == CLI_NUMBERS || kind == CLI_NUMBER_MAP) {
        error_set(error, "expected a whole number");
        return slice_to_number(text, INT64_MAX, &number) ? json_integer((json_int_t)number) : NULL;
    }
    if (kind == CLI_SECONDS) {
        snprintf(duration, sizeof duration, "%.*s", SLICE_ARGS(text));
        bool ok = value_duration.parse(duration, &number, error) && number % 1000 == 0;

        error_set(error, "expected whole seconds with a unit, such as 30s, 5m or 1h");
        return ok ? json_integer((json_int_t)(number / 1000)) : NULL;
    }
    error_set(error, "expected UTF-8 text");
    return text.size == 0 ? NULL : json_stringn(text.data, text.size);
}

static bool add_members(json_t *into, enum cli_kind kind, struct slice list, struct error *error)
{
    do {
        struct slice item = slice_trim(slice_split(&list, ','));

        if (json_is_array(into)) {
            if (json_array_append_new(into, parse_scalar(kind, item, error)) != 0)
                return false;
            continue;
        }
        struct slice key = slice_split(&item, '=');

        if (key.size == 0 || item.size == 0)
            return error_set(error, "expected two values with = between them");
        if (json_object_setn_new(into, key.data, key.size, parse_scalar(kind, item, error)) != 0)
            return false;
    } while (list.size > 0);
    return true;
}

static bool add_option(struct cli *cli, const struct cli_option *option, const char *text)
{
    enum cli_kind kind = option->kind;
    char name[NAME_SIZE];

    snprintf(name, sizeof name, "%s", option->name);
    for (char *hyphen; (hyphen = strchr(name, '-')) != NULL;)
        *hyphen = '_';
    json_t *present = json_object_get(cli->options, name);

    switch (kind) {
    case CLI_SWITCH:
        return json_object_set_new(cli->options, name, json_true()) == 0;
    case CLI_TEXT:
    case CLI_NUMBER:
    case CLI_SECONDS:
        return json_object_set_new(cli->options, name,
                                   parse_scalar(kind, slice_of(text), &cli->error)) == 0;
    case CLI_WHOLE_TEXTS:
    case CLI_TEXTS:
    case CLI_NUMBERS:
    case CLI_NUMBER_MAP:
        break;
    }
    if (present == NULL) {
        present = kind == CLI_NUMBER_MAP ? json_object() : json_array();
        if (json_object_set_new(cli->options, name, present) != 0)
            return false;
    }
    if (kind == CLI_WHOLE_TEXTS)
        return json_array_append_new(present, parse_scalar(kind, slice_of(text), &cli->error)) == 0;
    return add_members(present, kind, slice_of(text), &cli->error);
}

/* Takes one flag, and its value, off *arguments. No value is repeated, since it may be a token. */
static bool take_flag(struct cli *cli, const struct cli_command *command, char *const **arguments,
                      char ***settings)
{
    char *flag = *(*arguments)++, *equals = strchr(flag, '='), *following = **arguments;
    struct slice rest = slice_of(flag + strspn(flag, "-")), name = slice_split(&rest, '=');

    if (slice_equals(name, SLICE("c")))
        name = SLICE("config");
    const struct cli_option *own = nearest_in(command->options, name, NULL);
    const struct cli_option *option =
        command->skips_admin ? own : nearest_in(cli_common_options, name, own);
    bool takes_following = option->kind != CLI_SWITCH && equals == NULL;

    if (spelling_distance(name, slice_of(option->name)) != 0)
        return error_set(&cli->error, "%.*s: `sandgate %s` has no such flag; did you mean --%s?",
                         (int)strcspn(flag, "="), flag, command->name, option->name);
    if (option->kind == CLI_SWITCH && equals != NULL)
        return error_set(&cli->error, "--%s takes no value", option->name);
    if (takes_following && (following == NULL || strncmp(following, "--", 2) == 0))
        return error_set(&cli->error, "--%s needs a value", option->name);
    *arguments += takes_following;
    if (option == own)
        return add_option(cli, option, equals == NULL ? following : equals + 1) ||
               error_set(&cli->error, "--%s %s: %s", option->name, option->placeholder,
                         cli->error.text);
    if (option == cli_common_options) {
        cli->wants_json = true;
        return true;
    }
    *(*settings)++ = flag;
    if (takes_following)
        *(*settings)++ = following;
    return true;
}

bool cli_read_arguments(struct cli *cli, const struct cli_command *command, char *const *arguments,
                        char **settings)
{
    size_t count = 0, least = 0, most = 0;
    bool has_empty_word = false;

    for (struct slice rest = slice_of(command->arguments); rest.size > 0; most++)
        least += !slice_starts_with(slice_split(&rest, ' '), SLICE("["));
    INVARIANT(most <= COUNT_OF(cli->words));
    while (*arguments != NULL) {
        const char *word = *arguments;

        if (word[0] == '-' && word[1] != '\0') {
            if (!take_flag(cli, command, &arguments, &settings))
                return false;
            continue;
        }
        has_empty_word |= word[0] == '\0';
        if (count < most)
            cli->words[count] = word;
        count++;
        arguments++;
    }
    return (count >= least && count <= most && !has_empty_word) ||
           error_set(&cli->error, "usage: sandgate %s%s%s [FLAG]...; --help lists the flags",
                     command->name, most > 0 ? " " : "", most > 0 ? command->arguments : "");
}

static void print_options(const struct cli_option *options)
{
    putchar('\n');
    for (; options->name != NULL; options++) {
        int width = printf("  --%s %s", options->name,
                           options->placeholder == NULL ? "" : options->placeholder);

        printf("%*s%s\n", width < HELP_COLUMN ? HELP_COLUMN - width : 1, "", options->help);
    }
}

void cli_print_help(const struct cli_command *command)
{
    struct slice arguments = slice_of(command->arguments);

    printf("Usage: sandgate %s%s%.*s [FLAG]...\n\n%s\n", command->name,
           arguments.size > 0 ? " " : "", SLICE_ARGS(arguments), command->summary);
    if (command->options != NULL)
        print_options(command->options);
    if (!command->skips_admin)
        print_options(cli_common_options);
}
