#include <signal.h>
#include <stdio.h>
#include <stdlib.h>

#include "app/cli_commands.h"
#include "app/commands.h"
#include "app/help.h"
#include "app/spelling.h"
#include "config.h"
#include "net/loop.h"

static const struct gateway_command commands[] = {
    { "serve", command_serve, "Run the gateway." },
    { "dev", command_serve, "Run it for this machine only, with no Redis and no settings.", true },
    { "check", command_check, "Check the settings for `serve`, their files, and Redis." },
    { 0 },
};

static void print_usage(FILE *to)
{
    fputs("sandgate relays <port>-<sandbox>.<domain> to that port of that sandbox.\n\n"
          "Usage: sandgate COMMAND [-c FILE] [--SETTING VALUE]...\n"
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

static int run(const struct gateway_command *command, const struct invocation *invocation)
{
    struct error error = { "out of memory or descriptors" };
    struct settings *settings = settings_load(invocation, &error);
    int status = EXIT_USAGE;

    if (settings != NULL) {
        status =
            loop_open() && command->run(invocation, settings, &error) ? EXIT_SUCCESS : EXIT_FAILURE;
        loop_close();
        settings_free(settings);
    }
    fflush(stdout);
    if (status != EXIT_SUCCESS)
        fprintf(stderr, "sandgate: %s\n", error.text);
    return status;
}

int main(int count, char **arguments, char **environment)
{
    if (count < 2) {
        print_usage(stderr);
        return EXIT_USAGE;
    }
    const char *first = arguments[1];
    struct slice word = slice_of(first), cli_word = cli_nearest_word(word);
    bool wants_help = has_word(arguments, "--help") || has_word(arguments, "-h");

    signal(SIGPIPE, SIG_IGN);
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
        if (strcmp(first, command->name) != 0) {
            fprintf(stderr, "sandgate: \"%.*s\" is not a command; did you mean `sandgate %.*s`?\n",
                    (int)strcspn(first, "="), first,
                    SLICE_ARGS(first[0] == '-' ? SLICE("serve") : meant));
            return EXIT_USAGE;
        }
        return run(command,
                   &(struct invocation){ arguments, arguments + 2, environment, command->dev });
    }
    return EXIT_SUCCESS;
}
