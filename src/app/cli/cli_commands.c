#include "app/cli/cli_commands.h"

#include <stdlib.h>

#include "app/cli/cli_arguments.h"
#include "app/cli/cli_session.h"
#include "app/commands.h"
#include "app/spelling.h"
#include "base/invariant.h"
#include "net/loop.h"

static const struct cli_command *const tables[] = { route_commands, fleet_commands,
                                                    explain_commands, sign_commands,
                                                    tunnel_commands };

const struct cli_command *cli_command_at(size_t index)
{
    for (size_t i = 0; i < COUNT_OF(tables); i++) {
        for (const struct cli_command *command = tables[i]; command->name != NULL; command++) {
            if (index-- == 0)
                return command;
        }
    }
    return NULL;
}

static struct slice first_word(const struct cli_command *command)
{
    return (struct slice){ command->name, strcspn(command->name, " ") };
}

struct slice cli_nearest_word(struct slice word)
{
    struct slice nearest = first_word(tables[0]);
    const struct cli_command *command;

    for (size_t i = 0; (command = cli_command_at(i)) != NULL; i++) {
        if (spelling_distance(word, first_word(command)) < spelling_distance(word, nearest))
            nearest = first_word(command);
    }
    return nearest;
}

void cli_print_commands(FILE *to, struct slice word)
{
    const struct cli_command *command;

    for (size_t i = 0; (command = cli_command_at(i)) != NULL; i++) {
        if (word.size == 0 || slice_equals(word, first_word(command)))
            fprintf(to, "  %-14s%s\n", command->name, command->summary);
    }
}

/* Takes the command's words off *arguments. NULL when there is no such command. */
static const struct cli_command *find_command(char *const **arguments)
{
    const struct cli_command *command;

    for (size_t i = 0; (command = cli_command_at(i)) != NULL; i++) {
        struct slice second = slice_of(command->name), first = slice_split(&second, ' ');

        if (slice_equals(first, slice_of((*arguments)[0])) &&
            (second.size == 0 || slice_equals(second, slice_of((*arguments)[1])))) {
            *arguments += second.size == 0 ? 1 : 2;
            return command;
        }
    }
    return NULL;
}

static int run(struct cli *cli, const struct cli_command *command,
               const struct invocation *invocation)
{
    struct settings *settings = settings_load(invocation, &cli->error);

    if (settings == NULL)
        return EXIT_USAGE;
    error_set(&cli->error, "out of memory or descriptors");
    http_options = settings->http;
    bool ok =
        loop_open() && (command->skips_admin || cli_connect(cli, settings)) && command->run(cli);

    cli_disconnect(cli);
    loop_close();
    settings_free(settings);
    return ok ? EXIT_SUCCESS : EXIT_FAILURE;
}

int cli_main(char *const *arguments, char *const *environment, bool wants_help)
{
    static char *const no_variables[] = { NULL };
    char *const *rest = arguments + 1;
    const struct cli_command *command = find_command(&rest);
    size_t count = 0;

    if (command == NULL) {
        FILE *to = wants_help ? stdout : stderr;

        fprintf(to, "Usage: sandgate %s COMMAND ..., where --help describes each:\n\n", rest[0]);
        cli_print_commands(to, slice_of(rest[0]));
        return wants_help ? EXIT_SUCCESS : EXIT_USAGE;
    }
    if (wants_help) {
        cli_print_help(command);
        return EXIT_SUCCESS;
    }
    if (command->skips_admin)
        environment = no_variables;
    while (rest[count] != NULL)
        count++;
    struct cli cli = { .options = json_object(), .error = { "out of memory" } };
    char **flags = calloc(count + 1, sizeof *flags);
    int status = EXIT_USAGE;

    if (flags != NULL && cli.options != NULL && cli_read_arguments(&cli, command, rest, flags))
        status = run(&cli, command, &(struct invocation){ arguments, flags, environment });
    if (status != EXIT_SUCCESS)
        fprintf(stderr, "sandgate: %s\n", cli.error.text);
    json_decref(cli.options);
    free(flags);
    return status;
}
