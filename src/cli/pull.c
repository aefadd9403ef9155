/* trit pull: downloads a model and prints where it is. */
#include <stdlib.h>

#include "cli/load.h"

static int pull_main(const struct options *o)
{
    struct hub_model model = {0};
    struct trit_error err;
    cli_catch_interrupts();
    int rc = load_resolve(&model, o->model, &err);
    if (rc == TRIT_E_CANCELLED)
        error_set(&err, rc, "%s: interrupted; the same command goes on from here", o->model);
    if (!rc)
        puts(model.path);
    free(model.path);
    return cli_exit(rc, &err);
}

const struct command command_pull = {
    .name = "pull",
    .arguments = "MODEL",
    .summary = "Download a model, and print its path",
    .details = "MODEL is a name from `trit list` or a Hugging Face repository, OWNER/NAME.\n"
               "Either may end in a packing, such as :Q8_0. A model that is already in the\n"
               "Hugging Face cache needs no network, and an interrupted download resumes.\n",
    .groups = TAKES_MODEL,
    .main = pull_main,
};
