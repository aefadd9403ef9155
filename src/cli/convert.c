/* trit convert: a model as a GGUF file of the chosen packing. */
#include <stdlib.h>

#include "base/os/os.h"
#include "cli/load.h"
#include "cli/outfile.h"
#include "format/encode.h"
#include "format/gguf.h"
#include "hub/name.h"
#include "tools/convert/convert.h"

static bool parse_type(enum packing *type, const char *name)
{
    for (*type = 0; *type < PACK_COUNT; ++*type)
        if (name && encode_supports(*type) && !strcasecmp(name, packing_info(*type)->name))
            return true;
    return !name;
}

static int to_outfile(void *file, const void *data, size_t size, struct trit_error *err)
{
    return outfile_write(file, data, size, err);
}

static int write_part(const struct conversion *c, enum convert_part part, const char *path,
                      unsigned flags, struct progress_bar *bar, struct trit_error *err)
{
    struct outfile out;
    struct convert_sink sink = {to_outfile, &out, progress_bar_callback(bar)};
    int rc = outfile_open(&out, path, flags, err);
    if (!rc)
        rc = conversion_write(c, part, &sink, err);
    progress_bar_end(bar);
    rc = outfile_close(&out, rc, err);
    if (!rc)
        cli_note("wrote %s: %s, %s", path,
                 part == CONVERT_TOWER ? "the vision tower"
                                       : packing_info(conversion_packing(c))->name,
                 human_bytes(conversion_bytes(c, part)).text);
    return rc;
}

/* Every part of a split file is an input. */
static int protect_parts(const char *input, const char *output, struct trit_error *err)
{
    int rc = outfile_protect_input(input, output, err);
    for (size_t number = 1; !rc && number <= gguf_part_name(input).count; number++) {
        char *part = gguf_part_path(input, number);
        rc = part ? outfile_protect_input(part, output, err) : fail_nomem(err);
        free(part);
    }
    return rc;
}

/* "model.gguf" has "model-mmproj.gguf" beside it, where a later run finds it. */
static int name_tower(struct bytes *out, const char *input, const char *output,
                      struct trit_error *err)
{
    struct os_info info;
    if (!strcmp(output, "-") || (!os_path_info(output, &info) && info.kind != OS_FILE))
        return fail(err, TRIT_E_ARGUMENT,
                    "%s: the vision tower becomes a second file; give OUT as a file's name", input);
    size_t stem = strlen(output) - (name_ends_with(output, ".gguf") ? strlen(".gguf") : 0);
    bytes_printf(out, "%.*s-mmproj.gguf", (int)stem, output);
    return out->failed ? fail_nomem(err) : protect_parts(input, out->data, err);
}

/* Finds out before the first file is written that the second could not be. */
static int check_writable(const char *path, unsigned flags, struct trit_error *err)
{
    struct outfile out;
    const int rc = outfile_open(&out, path, flags, err);
    outfile_close(&out, TRIT_E_CANCELLED, NULL);
    return rc;
}

static void on_note(void *bar, const char *line)
{
    progress_bar_end(bar);
    cli_note("%s", line);
}

static int convert(const char *input, const char *output, unsigned flags,
                   struct convert_options options, struct trit_error *err)
{
    struct progress_bar bar = {.label = "converting", .unit = PROGRESS_BYTES};
    struct conversion *c = NULL;
    struct bytes tower = {0};
    options.log = (struct trit_log){on_note, &bar};
    int rc = protect_parts(input, output, err);
    if (!rc)
        rc = conversion_open(&c, input, &options, err);
    if (!rc && conversion_bytes(c, CONVERT_TOWER))
        rc = name_tower(&tower, input, output, err);
    if (!rc && tower.size)
        rc = check_writable(tower.data, flags, err);
    if (!rc)
        rc = write_part(c, CONVERT_MODEL, output, flags, &bar, err);
    if (!rc && tower.size)
        rc = write_part(c, CONVERT_TOWER, tower.data, flags, &bar, err);
    bytes_free(&tower);
    conversion_close(c);
    return rc;
}

static int convert_main(const struct options *o)
{
    struct convert_options options = {.lossy = o->convert.lossy};
    if (!o->arguments.count || !*o->arguments.items[0])
        return cli_usage(o->command, "convert: OUT, the file to write, is missing");
    if (!parse_type(&options.type, o->convert.type))
        return cli_usage(o->command, "--type: trit cannot write '%.64s'", o->convert.type);

    struct trit_error err;
    struct hub_model source = {0};
    int rc = load_resolve(&source, o->model, &err);
    if (!rc)
        rc = convert(source.path, o->arguments.items[0], o->force ? 0 : OS_NEW, options, &err);
    free(source.path);
    return cli_exit(rc, &err);
}

const struct command command_convert = {
    .name = "convert",
    .arguments = "MODEL OUT",
    .summary = "Write a model as a GGUF file, in another packing or its own",
    .details = "MODEL may be GGUF, safetensors or MLX. A conversion that would change a weight is\n"
               "refused without --lossy. Q2_0 is the ternary type that llama.cpp opens. A\n"
               "folder's vision tower goes beside OUT, to a file that ends in -mmproj.gguf.\n",
    .groups = TAKES_MODEL | TAKES_CONVERT,
    .max_arguments = 1,
    .main = convert_main,
};
