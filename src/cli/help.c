/* --help, for the program and for each command. */
#include "cli/help.h"

#include "cli/option_table.h"

enum { HELP_COLUMN = 28, HELP_WIDTH = 80 };

void help_overview(FILE *out)
{
    fputs("trit runs 1-bit and ternary language models.\n\n"
          "Usage: trit COMMAND [OPTIONS]\n\n"
          "Commands:\n",
          out);
    for (size_t i = 0; commands[i]; i++)
        fprintf(out, "  %-12s%s\n", commands[i]->name, commands[i]->summary);
    fputs("\nStart with `trit run bonsai2-2b`. `trit COMMAND --help` lists a command's options,\n"
          "and `trit --version` prints the version.\n",
          out);
}

static void describe_option(const struct option_spec *spec, FILE *out)
{
    int column = fprintf(out, "  %s", spec->names);
    if (spec->value)
        column += fprintf(out, " %s", spec->value);
    if (column + 2 > HELP_COLUMN)
        column = HELP_WIDTH;
    for (const char *word = spec->help; *word; word += strspn(word, " ")) {
        int size = (int)strcspn(word, " ");
        if (column + 1 + size > HELP_WIDTH) {
            fputc('\n', out);
            column = 0;
        }
        int gap = column < HELP_COLUMN ? HELP_COLUMN - column : 1;
        fprintf(out, "%*s%.*s", gap, "", size, word);
        column += gap + size;
        word += size;
    }
    fputc('\n', out);
}

void help_command(const struct command *command, FILE *out)
{
    const char *arguments = command->arguments ? command->arguments : "";
    fprintf(out, "Usage: trit %s %s%s[OPTIONS]\n\n%s.\n", command->name, arguments,
            *arguments ? " " : "", command->summary);
    if (command->details)
        fprintf(out, "\n%s", command->details);
    fputs("\nOptions:\n", out);
    for (const struct option_spec *spec = option_table; spec->names; spec++)
        if (option_applies(spec, command) && spec->help)
            describe_option(spec, out);
}
