#include "app/manual.h"

#include <stdio.h>

#include "app/cli/cli_arguments.h"
#include "app/cli/cli_commands.h"
#include "config.h"

static const char opening[] =
    ".TH SANDGATE 1 \"\" \"" PACKAGE_STRING "\"\n"
    ".nh\n"
    ".ad l\n"
    ".SH NAME\n"
    "sandgate \\- gateway for sandbox traffic\n"
    ".SH SYNOPSIS\n"
    ".B sandgate\n"
    "\\fICOMMAND\\fR [\\fB\\-c\\fR \\fIFILE\\fR] [\\fB\\-\\-\\fISETTING VALUE\\fR]...\n"
    ".br\n"
    ".B sandgate dev\n"
    "[\\fB\\-\\-\\fISETTING VALUE\\fR]... \\fB\\-\\-\\fR \\fIPROGRAM\\fR [\\fIARGUMENT\\fR]...\n"
    ".br\n"
    ".B sandgate\n"
    "\\fB\\-\\-help\\fR | \\fB\\-\\-version\\fR\n"
    ".SH DESCRIPTION\n"
    "sandgate reads \\fIPORT\\fB\\-\\fIID\\fB.\\fIDOMAIN\\fR from each request, finds that\n"
    "sandbox in a routing table that all replicas share, and relays HTTP/1.1, HTTP/2,\n"
    "WebSocket, gRPC or raw TCP to that port of it.\n"
    "It stays in the foreground, and logs to standard error.\n";

static const char about_settings[] =
    ".SH SETTINGS\n"
    "A setting is a flag (\\fB\\-\\-idle\\-timeout 5m\\fR), a variable\n"
    "(\\fBSANDGATE_IDLE_TIMEOUT=5m\\fR), or a line (\\fBidle\\-timeout = 5m\\fR) in the file\n"
    "named by \\fB\\-c\\fR or \\fBSANDGATE_CONFIG\\fR.\n"
    "The first of these wins.\n"
    ".PP\n"
    "A \\fITIME\\fR is a whole number with a unit: 250ms, 10s, 5m, 1h, 1d.\n"
    "A \\fISIZE\\fR is in bytes, or in powers of 1024: 64k, 32m, 1g.\n"
    "A repeatable setting also takes values with commas between them.\n"
    "In the file, a relative path starts from the file's directory.\n";

static const char closing[] =
    ".SH SIGNALS\n"
    ".TP\n.B SIGHUP\nRead the settings and certificates again.\n"
    ".TP\n.BR SIGTERM \", \" SIGQUIT\nLet open streams end, and then exit.\n"
    ".TP\n.B SIGUSR2\nStart the program again, hand it the listening sockets, and drain.\n"
    ".TP\n.B SIGINT\nExit at once.\n"
    ".SH EXIT STATUS\n"
    "0 for success, 2 for a mistake in the arguments or settings, and 1 for any other failure.\n"
    "With a \\fIPROGRAM\\fR, \\fBdev\\fR exits with its status.\n"
    ".SH EXAMPLES\n"
    "Reach port 3000 of this machine at http://3000\\-local.sbx.localhost:8080:\n"
    ".IP\n.EX\nsandgate dev\n.EE\n"
    ".PP\nServe the sandboxes of a Redis table, and add one:\n"
    ".IP\n.EX\n"
    "sandgate serve \\-\\-domain example.com \\-\\-redis redis://127.0.0.1 &\n"
    "sandgate route set abc123 10.0.3.17\n"
    ".EE\n"
    ".SH SEE ALSO\n"
    "The full manual and the examples are installed in\n"
    ".IR share/doc/sandgate .\n";

/* Makes plain text safe for roff, with what stands between backticks in bold. */
static void print_text(struct slice text)
{
    bool bold = false;

    fputs("\\&", stdout);
    for (size_t i = 0; i < text.size; i++) {
        char c = text.data[i];

        if (c == '`') {
            bold = !bold;
            fputs(bold ? "\\fB" : "\\fR", stdout);
        } else if (c == '-' || c == '\\') {
            fputs(c == '-' ? "\\-" : "\\e", stdout);
        } else {
            putchar(c);
        }
    }
}

static void print_entry(const char *prefix, const char *name, const char *operand,
                        struct slice meaning)
{
    printf(".TP\n\\fB%s", prefix);
    print_text(slice_of(name));
    if (slice_of(operand).size > 0) {
        fputs(" \\fI", stdout);
        print_text(slice_of(operand));
    }
    fputs("\\fR\n", stdout);
    print_text(meaning);
    putchar('\n');
}

static void print_options(const struct cli_option *option)
{
    for (; option->name != NULL; option++)
        print_entry("\\-\\-", option->name, option->placeholder, slice_of(option->help));
}

static void print_commands(const struct gateway_command *commands)
{
    const struct cli_command *command;

    puts(".SH COMMANDS\nThese take the settings below.");
    for (; commands->name != NULL; commands++)
        print_entry("", commands->name, NULL, slice_of(commands->summary));
    puts(".SS Commands that call a running gateway");
    for (size_t i = 0; (command = cli_command_at(i)) != NULL; i++) {
        print_entry("", command->name, command->arguments, slice_of(command->summary));
        if (command->options != NULL) {
            puts(".RS");
            print_options(command->options);
            puts(".RE");
        }
    }
    puts(".SS Flags of all those that call the admin API");
    print_options(cli_common_options);
}

static void print_settings(void)
{
    fputs(about_settings, stdout);
    SETTING_EACH (setting) {
        struct buffer text = { 0 };

        if (setting->heading != NULL)
            printf(".SS %s\n", setting->heading);
        help_describe(setting, &text);
        if (setting->fallback != NULL)
            buffer_printf(&text, " Default: `%s`.", setting->fallback);
        print_entry("\\-\\-", setting->name, setting->type->placeholder, buffer_view(&text));
        buffer_clear(&text);
    }
}

void manual_print(const struct gateway_command *commands)
{
    fputs(opening, stdout);
    print_commands(commands);
    print_settings();
    fputs(closing, stdout);
}
