/* trit rm: removes downloads. */
#include "cli/cli.h"
#include "hub/store.h"

static int remove_model(const char *model)
{
    struct trit_error err;
    uint64_t freed = 0;
    int rc = store_remove(model, &freed, &err);
    if (!rc)
        printf("removed %s, which freed %s\n", model, human_bytes(freed).text);
    return cli_exit(rc, &err);
}

static int rm_main(const struct options *o)
{
    int status = remove_model(o->model);
    for (size_t i = 0; i < o->arguments.count; i++)
        if (remove_model(o->arguments.items[i]) != EXIT_OK)
            status = EXIT_FAILED;
    return status;
}

const struct command command_rm = {
    .name = "rm",
    .arguments = "MODEL...",
    .summary = "Remove downloaded models",
    .details = "MODEL is a name from `trit list`, never a path. Other packings stay, and so do\n"
               "sidecars (NAME:mmproj, NAME:drafter) and any file that another snapshot in the\n"
               "Hugging Face cache still uses. Ollama's and LM Studio's models are never\n"
               "removed.\n",
    .groups = TAKES_MODEL,
    .max_arguments = SIZE_MAX,
    .main = rm_main,
};
