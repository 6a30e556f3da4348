#include "app/help.h"

#include <stdio.h>
#include <stdlib.h>

#include "app/cli/cli_commands.h"
#include "app/completion.h"
#include "app/manual.h"

enum {
    INDENT = 6,
    WIDTH = 80
};

static const char introduction[] =
    "# Settings\n"
    "\n"
    "<!-- Made from src/app/setting_table.c by `make docs`. -->\n"
    "\n"
    "Each setting can be given in three ways. A flag beats a variable, which beats the file.\n"
    "\n"
    "| Source | Example |\n"
    "|---|---|\n"
    "| Flag | `--idle-timeout 5m` or `--idle-timeout=5m`; `--path-routing` alone means true |\n"
    "| Environment | `SANDGATE_IDLE_TIMEOUT=5m`; an empty variable counts as unset |\n"
    "| The file named by `-c FILE` or `SANDGATE_CONFIG` | `idle-timeout = 5m` |\n"
    "\n"
    "- A TIME is a whole number with a unit: `250ms`, `10s`, `5m`, `1h`, `1d`.\n"
    "- A SIZE is in bytes, or in powers of 1024: `64k`, `32m`, `1g`.\n"
    "- A repeatable setting also takes values with commas between them. Its values all come from\n"
    "  the strongest source that has any.\n"
    "- In the file, `#` or `;` begins a comment at the start of a line or after a space, a value\n"
    "  may be in quotes, `[headings]` mean nothing, and a relative path starts from the file's\n"
    "  directory. [conf/sandgate.conf](../conf/sandgate.conf) is an example.\n"
    "- `sandgate check` validates the settings, and shows where each came from.\n"
    "- A [reload](operations.md#reloading) applies all but those that need a restart.\n";

void help_describe(const struct setting *setting, struct buffer *text)
{
    buffer_printf(text, "%s", setting->help);
    if (setting->least != NULL)
        buffer_printf(text, " From %s to %s.", setting->least, setting->most);
    if (setting->dev_fallback != NULL)
        buffer_printf(text, " In `dev` the default is `%s`.", setting->dev_fallback);
    if (setting->traits & (SETTING_SERVE_ONLY | SETTING_DEV_ONLY))
        buffer_printf(text, " Only for `%s`.",
                      setting->traits & SETTING_DEV_ONLY ? "dev" : "serve");
    if (setting->traits & SETTING_LIST)
        buffer_printf(text, " Repeatable.");
    if (setting->traits & SETTING_FIXED)
        buffer_printf(text, " A change needs a restart.");
}

static void print_wrapped(struct slice text)
{
    for (size_t column = WIDTH; text.size > 0;) {
        struct slice word = slice_split(&text, ' ');

        if (column + 1 + word.size > WIDTH) {
            printf("\n%*s", INDENT - 1, "");
            column = INDENT - 1;
        }
        column += (size_t)printf(" %.*s", SLICE_ARGS(word));
    }
    putchar('\n');
}

void help_print_settings(void)
{
    fputs("\nA setting is a flag (--idle-timeout 5m), a variable (SANDGATE_IDLE_TIMEOUT=5m)\n"
          "or a line in the file (idle-timeout = 5m); the first of these wins.\n",
          stdout);
    SETTING_EACH (setting) {
        struct buffer text = { 0 };

        if (setting->heading != NULL)
            printf("\n%s:\n", setting->heading);
        printf(setting->type == &value_boolean ? "  --%s[=%s]" : "  --%s %s", setting->name,
               setting->type->placeholder);
        if (setting->fallback != NULL)
            printf("  (default: %s)", setting->fallback);
        help_describe(setting, &text);
        print_wrapped(buffer_view(&text));
        buffer_clear(&text);
    }
}

void help_print_reference(void)
{
    fputs(introduction, stdout);
    SETTING_EACH (setting) {
        struct buffer text = { 0 };

        if (setting->heading != NULL)
            printf("\n## %s\n\n| Setting | Default | Meaning |\n|---|---|---|\n", setting->heading);
        printf("| `%s` %s | ", setting->name, setting->type->placeholder);
        if (setting->fallback != NULL)
            printf("`%s` ", setting->fallback);
        help_describe(setting, &text);
        printf("| %.*s |\n", SLICE_ARGS(buffer_view(&text)));
        buffer_clear(&text);
    }
}

int help_print_as(char *const *arguments, const struct gateway_command *commands)
{
    const char *format = arguments[0] + strlen(HELP_FORMAT_FLAG);

    if (strcmp(format, "complete") == 0)
        return completion_print(arguments + 1, commands) ? EXIT_SUCCESS : EXIT_FAILURE;
    if (strcmp(format, "markdown") == 0) {
        help_print_reference();
    } else if (strcmp(format, "man") == 0) {
        manual_print(commands);
    } else {
        fputs("sandgate: " HELP_FORMAT_FLAG " takes man or markdown\n", stderr);
        return EXIT_USAGE;
    }
    return fflush(stdout) == 0 && !ferror(stdout) ? EXIT_SUCCESS : EXIT_FAILURE;
}
