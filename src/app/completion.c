#include "app/completion.h"

#include <stdio.h>
#include <stdlib.h>

#include "app/cli/cli_arguments.h"
#include "app/cli/cli_commands.h"

struct line {
    char *const *words;
    size_t count;       /* of those before the last */
    struct slice typed; /* the last */
    /* The command that they begin with is one of these, or neither while it is not complete. */
    const struct gateway_command *gateway;
    const struct cli_command *client;
};

/* A setting or an option. */
struct flag {
    const char *name, *placeholder, *help;
    const struct value_type *type; /* NULL for an option */
};

typedef void flag_fn(const struct flag *flag, void *argument);

/* The meaning is cut to its first sentence. */
static void offer(const struct line *line, struct slice stem, struct slice word, const char *help)
{
    struct slice meaning = slice_of(help), typed = line->typed;

    if (!slice_starts_with(stem, slice_first(typed, stem.size)) ||
        !slice_starts_with(word, slice_skip(typed, size_min(stem.size, typed.size))))
        return;
    printf("%.*s%.*s%s", SLICE_ARGS(stem), SLICE_ARGS(word), help == NULL ? "" : "\t");
    for (size_t i = 0; i < meaning.size; i++) {
        if (help[i] == '.' && (help[i + 1] == ' ' || help[i + 1] == '\0'))
            break;
        if (help[i] != '`')
            putchar(help[i]);
    }
    putchar('\n');
}

/* Takes the finished words off a command's name. False if they differ from it. */
static bool follow(const struct line *line, struct slice *name)
{
    for (size_t i = 0; i < line->count && name->size > 0; i++) {
        if (!slice_equals(slice_split(name, ' '), slice_of(line->words[i])))
            return false;
    }
    return true;
}

/* Offers the name's next word, unless the name before it had the same. True if none is left. */
static bool offer_command(const struct line *line, const char *name, const char *summary,
                          struct slice *last_offered)
{
    struct slice rest = slice_of(name);

    if (!follow(line, &rest))
        return false;
    struct slice word = slice_split(&rest, ' ');

    if (word.size > 0 && !slice_equals(word, *last_offered))
        offer(line, SLICE(""), word, rest.size == 0 ? summary : NULL);
    *last_offered = word;
    return word.size == 0;
}

static void offer_commands(struct line *line, const struct gateway_command *commands)
{
    const struct cli_command *command;
    struct slice last_offered = { 0 };

    for (; commands->name != NULL; commands++) {
        if (offer_command(line, commands->name, commands->summary, &last_offered))
            line->gateway = commands;
    }
    for (size_t i = 0; (command = cli_command_at(i)) != NULL; i++) {
        if (offer_command(line, command->name, command->summary, &last_offered))
            line->client = command;
    }
}

static void each_option(const struct cli_option *option, flag_fn *take, void *argument)
{
    for (; option != NULL && option->name != NULL; option++)
        take(&(struct flag){ option->name, option->placeholder, option->help }, argument);
}

static void each_setting(bool dev, flag_fn *take, void *argument)
{
    take(&(struct flag){ "config", "FILE", "Read settings from this file." }, argument);
    SETTING_EACH (setting) {
        if (!(setting->traits & (dev ? SETTING_SERVE_ONLY : SETTING_DEV_ONLY)))
            take(&(struct flag){ setting->name, setting->type->placeholder, setting->help,
                                 setting->type },
                 argument);
    }
}

static void each_flag(const struct line *line, flag_fn *take, void *argument)
{
    take(&(struct flag){ "help", NULL, "Describe the commands and flags." }, argument);
    if (line->gateway != NULL) {
        each_setting(line->gateway->dev, take, argument);
    } else if (line->client != NULL) {
        each_option(line->client->options, take, argument);
        each_option(line->client->skips_admin ? NULL : cli_common_options, take, argument);
    } else if (line->count == 0) {
        take(&(struct flag){ "version", NULL, "Print the version." }, argument);
    }
}

static void offer_flag(const struct flag *flag, void *line)
{
    offer(line, SLICE("--"), slice_of(flag->name), flag->help);
}

struct search {
    struct slice name;
    struct flag found;
};

static void match_flag(const struct flag *flag, void *argument)
{
    struct search *search = argument;

    if (slice_equals(search->name, slice_of(flag->name)))
        search->found = *flag;
}

/* All zeroes if the command has no such flag. */
static struct flag find_flag(const struct line *line, struct slice word)
{
    struct search search = { 0 };

    if (slice_equals(word, SLICE("-c")))
        search.name = SLICE("config");
    else if (slice_starts_with(word, SLICE("--")))
        search.name = slice_skip(word, 2);
    each_flag(line, match_flag, &search);
    return search.found;
}

static bool accepts(const struct value_type *type, struct slice word)
{
    char *text = strndup(word.data, word.size);
    void *value = calloc(1, type->size);
    struct error ignored;
    bool ok = text != NULL && value != NULL && type->parse(text, value, &ignored);

    free(text);
    free(value);
    return ok;
}

/* A setting with a choice of names quotes them in its help. False for a file. */
static bool offer_values(const struct line *line, struct slice stem, const struct flag *flag)
{
    struct slice placeholder = slice_of(flag->placeholder);

    if (flag->type == &value_boolean) {
        offer(line, stem, SLICE("true"), NULL);
        offer(line, stem, SLICE("false"), NULL);
    } else if (flag->type != NULL && flag->type != &value_name &&
               slice_equals(placeholder, SLICE("NAME"))) {
        for (struct slice rest = slice_of(flag->help); slice_split(&rest, '`'), rest.size > 0;) {
            struct slice quoted = slice_split(&rest, '`');

            if (accepts(flag->type, quoted))
                offer(line, stem, quoted, NULL);
        }
    }
    return !slice_equals(placeholder, SLICE("FILE")) && !slice_equals(placeholder, SLICE("DIR"));
}

bool completion_print(char *const *words, const struct gateway_command *commands)
{
    struct line line = { words };

    for (; words[line.count] != NULL && words[line.count + 1] != NULL; line.count++) {
        /* What follows is another program's. */
        if (strcmp(words[line.count], "--") == 0)
            return false;
    }
    line.typed = slice_of(words[line.count]);
    offer_commands(&line, commands);
    struct flag flag = find_flag(&line, slice_of(line.count > 0 ? words[line.count - 1] : NULL));

    /* A boolean needs no value. */
    if (flag.placeholder != NULL && flag.type != &value_boolean)
        return offer_values(&line, SLICE(""), &flag);
    if (!slice_starts_with(line.typed, SLICE("-")))
        return line.client == NULL || strstr(line.client->arguments, "FILE") == NULL;
    if (!slice_contains(line.typed, '=')) {
        each_flag(&line, offer_flag, &line);
        return true;
    }
    struct slice value = line.typed, name = slice_split(&value, '=');

    flag = find_flag(&line, name);
    return offer_values(&line, slice_first(line.typed, name.size + 1), &flag);
}
