/* The list of commands, and what happens before and after any of them. */
#include <errno.h>
#include <fcntl.h>
#include <signal.h>
#include <string.h>
#include <unistd.h>

#include "cli/cli.h"

static const struct command *const commands[] = {
    &command_run,    &command_serve,   &command_launch,   &command_pull,       &command_list,
    &command_rm,     &command_inspect, &command_validate, &command_convert,    &command_tokenize,
    &command_logits, &command_bench,   &command_eval,     &command_perplexity,
};

static void print_overview(FILE *out)
{
    fputs("trit runs 1-bit and ternary language models.\n\n"
          "Usage: trit COMMAND [OPTIONS]\n\n"
          "Commands:\n",
          out);
    for (size_t i = 0; i < COUNT_OF(commands); i++)
        fprintf(out, "  %-12s%s\n", commands[i]->name, commands[i]->summary);
    fputs("\nStart with `trit run bonsai2-2b`. `trit COMMAND --help` lists a command's options,\n"
          "and `trit --version` prints the version.\n",
          out);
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
        options_help(command, stdout);
    else
        status = command->main(&o);
    options_free(&o);
    return status;
}

static bool asks_for_help(const char *word)
{
    return !strcmp(word, "help") || !strcmp(word, "--help") || !strcmp(word, "-h");
}

static int dispatch(char **words)
{
    if (!words[0]) {
        print_overview(stderr);
        return EXIT_USAGE;
    }
    if (!strcmp(words[0], "--version")) {
        printf("trit %s\n", trit_version());
        return EXIT_OK;
    }
    bool help = asks_for_help(words[0]);
    const char *name = words[help];
    if (!name || asks_for_help(name)) {
        print_overview(stdout);
        return EXIT_OK;
    }
    for (size_t i = 0; i < COUNT_OF(commands); i++) {
        if (strcmp(name, commands[i]->name) != 0)
            continue;
        if (!help)
            return run_command(commands[i], words + 1);
        options_help(commands[i], stdout);
        return EXIT_OK;
    }
    return cli_usage(NULL, "%s: no such command", name);
}

/* A file that we open must not take the place of a closed standard stream, and so get what is
 * printed. The stand-in is read-only, so that writing to it still fails. */
static void occupy_closed_streams(void)
{
    for (int fd = STDIN_FILENO; fd <= STDERR_FILENO; fd++)
        if (fcntl(fd, F_GETFD) < 0 && errno == EBADF && open("/dev/null", O_RDONLY) != fd)
            return;
}

int main(int argc, char **argv)
{
    occupy_closed_streams();
    /* A reader that has left, or a file at its size limit, is a failed write like any other. */
    signal(SIGPIPE, SIG_IGN);
    signal(SIGXFSZ, SIG_IGN);

    int status = dispatch(argc ? argv + 1 : argv);
    struct trit_error err;
    return status ? status : cli_exit(cli_flush(&err), &err);
}
