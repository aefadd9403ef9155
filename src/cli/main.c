/* Picks the command, and does what comes before and after any of them. */
#include <stdlib.h>
#include <string.h>

#include "base/os/os.h"
#include "cli/doctor.h"
#include "cli/help.h"
#include "cli/own_adapter.h"

static int run_parsed(struct options *o)
{
    struct hub_model parts = {0};
    struct trit_error err;
    const int rc = own_adapter_spell_out(o, &parts, &err);
    const int status = rc ? cli_exit(rc, &err) : o->command->main(o);
    free(parts.path);
    free(parts.adapter);
    return status;
}

static int run_command(const struct command *command, char **words)
{
    struct options o;
    struct trit_error err;
    int status = EXIT_OK;
    int rc = options_parse(&o, command, words, &err);
    if (rc == TRIT_E_ARGUMENT)
        status = cli_usage(command, "%s", err.message);
    else if (rc)
        status = cli_exit(rc, &err);
    else if (o.help)
        help_command(command, stdout);
    else
        status = run_parsed(&o);
    options_free(&o);
    return status;
}

static bool asks_for_help(const char *word)
{
    return !strcmp(word, "help") || !strcmp(word, "--help") || !strcmp(word, "-h");
}

/* False if the first word is not one of the program's own options. */
static bool describe_program(char **words)
{
    if (!strcmp(words[0], "--version"))
        printf("trit %s\n", trit_version());
    else if (!strcmp(words[0], "--manual"))
        help_manual(stdout);
    else if (!strcmp(words[0], "--complete"))
        help_complete(words + 1, stdout);
    else
        return false;
    return true;
}

static int dispatch(char **words)
{
    if (!words[0]) {
        help_overview(stderr);
        return EXIT_USAGE;
    }
    if (!strcmp(words[0], CHILD_OPTION) && words[1])
        return doctor_child(words[1]);
    if (describe_program(words))
        return EXIT_OK;
    bool help = asks_for_help(words[0]);
    const char *name = words[help];
    if (!name || asks_for_help(name)) {
        help_overview(stdout);
        return EXIT_OK;
    }
    const struct command *command = command_find(name);
    if (!command)
        return cli_usage(NULL, "%s: no such command", name);
    if (!help)
        return run_command(command, words + 1);
    help_command(command, stdout);
    return EXIT_OK;
}

int main(int argc, char **argv)
{
    struct trit_error err;
    char **words = os_start_program(argv);
    if (!words)
        return cli_exit(fail_nomem(&err), &err);
    int status = dispatch(argc ? words + 1 : words);
    return status ? status : cli_exit(cli_flush(&err), &err);
}
