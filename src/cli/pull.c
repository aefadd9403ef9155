/* trit pull: downloads a model and prints where it is. */
#include <stdlib.h>

#include "cli/load.h"
#include "hub/sidecars.h"

static int pull_sidecar(struct bytes *paths, const char *model, const char *kind,
                        struct trit_error *err)
{
    char *name = NULL;
    struct hub_model sidecar = {0};
    int rc = sidecars_hub_name(&name, model, kind, err);
    if (!rc)
        rc = load_resolve(&sidecar, name, err);
    if (!rc)
        bytes_printf(paths, "%s\n", sidecar.path);
    free(sidecar.path);
    free(name);
    return rc || !paths->failed ? rc : fail_nomem(err);
}

static int pull_main(const struct options *o)
{
    struct hub_model model = {0};
    struct bytes sidecars = {0};
    struct trit_error err;
    os_catch_interrupts();
    int rc = load_resolve(&model, o->model, &err);
    if (!rc && o->pull.mmproj)
        rc = pull_sidecar(&sidecars, model.path, TOWER_PACKING, &err);
    if (!rc && o->pull.drafter)
        rc = pull_sidecar(&sidecars, model.path, DRAFTER_PACKING, &err);
    if (rc == TRIT_E_CANCELLED)
        error_set(&err, rc, "%s: interrupted; the same command goes on from here", o->model);
    if (!rc)
        printf("%s\n%s", model.path, bytes_span(&sidecars).data);
    bytes_free(&sidecars);
    free(model.path);
    return cli_exit(rc, &err);
}

const struct command command_pull = {
    .name = "pull",
    .arguments = "MODEL",
    .summary = "Download a model, and print its path",
    .details = "MODEL is a name from `trit list` or a Hugging Face repository, OWNER/NAME.\n"
               "Either may end in a packing, such as :Q8_0. A model that is already in the\n"
               "Hugging Face cache needs no network, and an interrupted download resumes.\n"
               "The paths of any sidecars follow the model's, one to a line.\n",
    .groups = TAKES_MODEL | TAKES_PULL,
    .main = pull_main,
};
