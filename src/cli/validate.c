/* trit validate: whether a model's files are intact, and this machine computes them rightly. */
#include "cli/validate.h"

#include <stdlib.h>

#include "cli/load.h"
#include "hub/listing.h"
#include "tools/validate/validate.h"

int validate_model(const char *path, const struct options *o, struct trit_error *err)
{
    struct sidecars sidecars = {0};
    struct trit_model *model = NULL;
    struct progress_bar bar = {0};
    const struct console console = progress_bar_console(&bar);
    int rc = validate_files(&console, path, o->validate.sha256, err);
    if (!rc)
        rc = load_sidecars(&sidecars, path, o, err);
    if (!rc)
        rc = validate_sidecars(&console, &sidecars, err);
    if (!rc)
        rc = load_model_with(&model, path, &sidecars, o, err);
    const struct loaded_model loaded = {model, path, sidecars.mmproj, o->template_file,
                                        !o->no_quantize};
    if (!rc)
        rc = validate_loaded(&console, &loaded, err);
    if (!rc && trit_model_info(model)->notice)
        cli_note("note: %s", trit_model_info(model)->notice);
    trit_model_close(model);
    sidecars_free(&sidecars);
    return rc;
}

static int validate_main(const struct options *o)
{
    const char *digest = o->validate.sha256;
    if (digest && (strlen(digest) != SHA256_DIGITS ||
                   strspn(digest, "0123456789abcdefABCDEF") != SHA256_DIGITS))
        return cli_usage(o->command, "--sha256: not %d hexadecimal digits", SHA256_DIGITS);

    struct trit_error err;
    struct hub_model source = {0};
    int rc = load_resolve(&source, o->model, &err);
    if (!rc)
        rc = validate_model(source.path, o, &err);
    free(source.path);
    return cli_exit(rc, &err);
}

const struct command command_validate = {
    .name = "validate",
    .arguments = "MODEL",
    .summary = "Check a model's checksums and structure, and the kernels that would run it",
    .details = "Prints a line for each check that passes, and exits with 1 at one that fails.\n",
    .groups = TAKES_MODEL | TAKES_CONTEXT | TAKES_ENGINE | TAKES_VALIDATE,
    .main = validate_main,
};
