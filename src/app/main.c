#include <signal.h>
#include <stdio.h>
#include <stdlib.h>

#include "app/cli/cli_commands.h"
#include "app/commands.h"
#include "app/dev.h"
#include "app/help.h"
#include "app/spelling.h"
#include "config.h"
#include "net/loop.h"
#include "net/tls_memory.h"

static const struct gateway_command commands[] = {
    { "serve", command_serve, "Run the gateway." },
    { "dev", command_dev, "Run it for this machine only, with no Redis and no settings.", true },
    { "dev env", command_dev_env, "Print the variables that point SDKs and tools at `dev`.", true },
    { "dev ca", command_dev_ca, "Say where the CA of `dev` is, and how to trust it.", true },
    { "check", command_check, "Check the settings for `serve`, their files, and Redis." },
    { 0 },
};

static void print_usage(FILE *to)
{
    fputs("sandgate relays <port>-<sandbox>.<domain> to that port of that sandbox.\n\n"
          "Usage: sandgate COMMAND [-c FILE] [--SETTING VALUE]...\n"
          "       sandgate dev [--SETTING VALUE]... -- PROGRAM [ARGUMENT]...\n"
          "       sandgate --help | --version\n\n",
          to);
    for (size_t i = 0; commands[i].name != NULL; i++)
        fprintf(to, "  %-14s%s\n", commands[i].name, commands[i].summary);
    fputs("\nThese call a running gateway, and each has a --help of its own:\n\n", to);
    cli_print_commands(to, SLICE(""));
}

static bool has_word(char *const *words, const char *word)
{
    while (*words != NULL && strcmp(*words, word) != 0)
        words++;
    return *words != NULL;
}

static const struct gateway_command *nearest_command(struct slice name)
{
    const struct gateway_command *nearest = commands;

    for (size_t i = 1; commands[i].name != NULL; i++) {
        if (spelling_distance(name, slice_of(commands[i].name)) <
            spelling_distance(name, slice_of(nearest->name)))
            nearest = &commands[i];
    }
    return nearest;
}

/* Ends the arguments at the first "--", and returns those after it. NULL when there is none. */
static char **cut_at_dashes(char **arguments)
{
    while (*arguments != NULL && strcmp(*arguments, "--") != 0)
        arguments++;
    if (*arguments == NULL)
        return NULL;
    *arguments = NULL;
    return arguments + 1;
}

/* child is NULL unless it is `dev` with a command. */
static int run(const struct gateway_command *command, const struct invocation *invocation,
               struct dev_child *child)
{
    struct error error = { "out of memory or descriptors" };
    struct settings *settings = settings_load(invocation, &error);
    int status = EXIT_USAGE;

    if (settings != NULL) {
        bool ok = loop_open() && (child == NULL ? command->run(invocation, settings, &error)
                                                : dev_serve(invocation, settings, child, &error));

        status = ok ? EXIT_SUCCESS : EXIT_FAILURE;
        loop_close();
        settings_free(settings);
    }
    fflush(stdout);
    if (status != EXIT_SUCCESS)
        fprintf(stderr, "sandgate: %s\n", error.text);
    return child == NULL ? status : dev_child_share_fate(child);
}

static int run_dev(const struct gateway_command *dev, char **arguments, char **child_words,
                   char **environment)
{
    struct invocation invocation = { arguments, arguments + 2, environment, true };
    const struct gateway_command *command = dev;

    if (arguments[2] != NULL && arguments[2][0] != '-') {
        char name[32];

        snprintf(name, sizeof name, "dev %s", *invocation.flags++);
        command = nearest_command(slice_of(name));
        if (strcmp(name, command->name) != 0 || child_words != NULL) {
            fputs("sandgate: expected `sandgate dev env`, `sandgate dev ca`, or "
                  "`sandgate dev [FLAG]... -- PROGRAM`\n",
                  stderr);
            return EXIT_USAGE;
        }
    }
    if (child_words != NULL && *child_words == NULL) {
        fputs("sandgate: a program must follow `--`\n", stderr);
        return EXIT_USAGE;
    }
    return run(command, &invocation,
               child_words == NULL ? NULL : &(struct dev_child){ .words = child_words });
}

int main(int count, char **arguments, char **environment)
{
    if (count < 2) {
        print_usage(stderr);
        return EXIT_USAGE;
    }
    const char *first = arguments[1];
    struct slice word = slice_of(first), cli_word = cli_nearest_word(word);
    char **child_words = strcmp(first, "dev") == 0 ? cut_at_dashes(arguments) : NULL;
    bool wants_help = has_word(arguments, "--help") || has_word(arguments, "-h");

    signal(SIGPIPE, SIG_IGN);
    tls_memory_install();
    if (slice_equals(word, cli_word))
        return cli_main(arguments, environment, wants_help);
    if (strcmp(first, "--version") == 0) {
        puts(PACKAGE_STRING);
    } else if (slice_starts_with(word, SLICE(HELP_FORMAT_FLAG))) {
        return help_print_as(arguments + 1, commands);
    } else if (strcmp(first, "help") == 0 || wants_help) {
        print_usage(stdout);
        help_print_settings();
    } else {
        const struct gateway_command *command = nearest_command(word);
        struct slice meant = slice_of(command->name);

        if (spelling_distance(word, cli_word) < spelling_distance(word, meant))
            meant = cli_word;
        if (strcmp(first, command->name) != 0 || slice_contains(word, ' ')) {
            fprintf(stderr, "sandgate: \"%.*s\" is not a command; did you mean `sandgate %.*s`?\n",
                    (int)strcspn(first, "="), first,
                    SLICE_ARGS(first[0] == '-' ? SLICE("serve") : meant));
            return EXIT_USAGE;
        }
        if (command->dev)
            return run_dev(command, arguments, child_words, environment);
        return run(command, &(struct invocation){ arguments, arguments + 2, environment }, NULL);
    }
    return EXIT_SUCCESS;
}
