/* The list of commands, in the order of --help. */
#include "cli/cli.h"

const struct command *const commands[] = {
    &command_run,    &command_serve,   &command_launch,     &command_pull,
    &command_list,   &command_rm,      &command_inspect,    &command_validate,
    &command_doctor, &command_convert, &command_tokenize,   &command_logits,
    &command_bench,  &command_eval,    &command_perplexity, NULL,
};

const struct command *command_find(const char *name)
{
    const struct command *const *c = commands;
    while (*c && strcmp((*c)->name, name) != 0)
        c++;
    return *c;
}
