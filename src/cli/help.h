/* The program describes itself from the list of commands and the table of options. */
#ifndef TRIT_CLI_HELP_H
#define TRIT_CLI_HELP_H

#include "cli/cli.h"

/* --help (help.c) */
void help_overview(FILE *out);
void help_command(const struct command *command, FILE *out);

/* Writes the man page, in roff (manual.c). */
void help_manual(FILE *out);

/* Lists what may finish the last of `words`, which follow "trit" on a command line (complete.c).
 * The first line is "files" or "folders" if the shell should offer those too, and else "words".
 * Each further line is a whole word, and perhaps a tab and a description. */
void help_complete(char **words, FILE *out);

#endif
