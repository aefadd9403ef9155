/* trit logits: the model's raw output for given token ids. */
#include <stdlib.h>

#include "cli/image_files.h"
#include "cli/load.h"
#include "cli/outfile.h"
#include "engine/engine.h"
#include "hub/name.h"

enum { BUFFER_LIMIT = 128 << 20 }; /* bytes of logits held at once */

_Static_assert(__BYTE_ORDER__ == __ORDER_LITTLE_ENDIAN__, "logits are written as they are");

static int check_tokens(const struct counts *tokens, const struct trit_model_info *info,
                        struct trit_error *err)
{
    if (tokens->count > info->context)
        return fail(err, TRIT_E_CONTEXT, "--tokens: %zu tokens do not fit in a context of %zu",
                    tokens->count, info->context);
    for (size_t i = 0; i < tokens->count; i++)
        if (tokens->items[i] >= info->vocabulary)
            return fail(err, TRIT_E_ARGUMENT, "--tokens: %zu is not in the vocabulary of %zu",
                        tokens->items[i], info->vocabulary);
    return 0;
}

/* The id that stands for an image, or with no images one that no token has. */
static int find_pad(const struct trit_model *model, const struct counts *tokens, size_t n_images,
                    size_t *pad, struct trit_error *err)
{
    size_t places = 0;
    *pad = n_images ? (size_t)tokenizer_find(engine_tokenizer(model), IMAGE_PAD) : SIZE_MAX;
    for (size_t i = 0; i < tokens->count; i++)
        places += tokens->items[i] == *pad;
    if (places == n_images)
        return 0;
    return fail(err, TRIT_E_ARGUMENT,
                "--tokens: it has the id of " IMAGE_PAD " %zu times, for %zu --image", places,
                n_images);
}

static int write_logits(struct trit_model *model, const struct counts *tokens,
                        const struct image_list *images, struct outfile *out,
                        struct trit_error *err)
{
    const struct trit_model_info *info = trit_model_info(model);
    size_t row_bytes = info->vocabulary * sizeof(float), pad = SIZE_MAX;
    size_t rows = max_size(1, min_size(info->batch, BUFFER_LIMIT / row_bytes));
    int32_t *ids = malloc(rows * sizeof *ids);
    float *logits = malloc(rows * row_bytes);
    const struct trit_image *image = images->items;
    struct trit_session *session = NULL;
    struct progress_bar bar = {.label = "computing", .unit = PROGRESS_TOKENS};
    struct trit_progress progress = progress_bar_callback(&bar);

    int rc = ids && logits ? trit_session_new(&session, model, err) : fail_nomem(err);
    if (!rc)
        rc = find_pad(model, tokens, images->count, &pad, err);
    for (size_t done = 0; !rc && done < tokens->count;) {
        size_t count = 0;
        rc = progress_report(&progress, done, tokens->count, err);
        while (count < rows && done < tokens->count && tokens->items[done] != pad)
            ids[count++] = (int32_t)tokens->items[done++];
        if (!rc)
            rc = count ? trit_session_append(session, ids, count, logits, err)
                       : trit_session_append_image(session, image++, err);
        if (!rc)
            rc = outfile_write(out, logits, count * row_bytes, err);
        done += !count;
    }
    progress_bar_end(&bar);
    trit_session_free(session);
    free(logits);
    free(ids);
    return rc;
}

/* Earlier logits cannot be told from other bytes, and are replaced. A model never is, unasked. */
static unsigned output_flags(const struct options *o)
{
    const bool is_model =
        outfile_starts_with(o->out, span_of("GGUF")) || name_ends_with(o->out, ".safetensors");
    return is_model && !o->force ? OS_NEW : 0;
}

static int protect_inputs(const struct options *o, const char *model, struct trit_error *err)
{
    if (path_same_file(model, o->out))
        return fail(err, TRIT_E_ARGUMENT, "%s: this is the model; give --out another file", o->out);
    int rc = outfile_protect_input(model, o->out, err);
    for (size_t i = 0; !rc && i < o->images.count; i++)
        rc = outfile_protect_input(o->images.items[i], o->out, err);
    return rc;
}

static int logits_main(const struct options *o)
{
    if (!o->tokens.count || !o->out || !*o->out)
        return cli_usage(o->command, "logits: both --tokens and --out are needed");

    struct trit_error err;
    struct hub_model source = {0};
    struct trit_model *model = NULL;
    struct image_list images = {0};
    struct outfile out = {0};
    int rc = load_resolve(&source, o->model, &err);
    if (!rc)
        rc = protect_inputs(o, source.path, &err);
    if (!rc)
        rc = outfile_open(&out, o->out, output_flags(o), &err);
    if (!rc)
        rc = load_model(&model, source.path, o, &err);
    if (!rc)
        rc = check_tokens(&o->tokens, trit_model_info(model), &err);
    if (!rc)
        rc = image_files_add_given(&images, model, o, &err);
    if (!rc)
        rc = write_logits(model, &o->tokens, &images, &out, &err);
    image_list_cut(&images, 0);
    rc = outfile_close(&out, rc, &err);
    if (!rc)
        load_announce(model);
    trit_model_close(model);
    free(source.path);
    return cli_exit(rc, &err);
}

const struct command command_logits = {
    .name = "logits",
    .arguments = "MODEL --tokens ID,... --out FILE",
    .summary = "Write the logits that follow each of the given tokens",
    .details = "FILE gets little-endian float32: one row of the vocabulary's size per token.\n"
               "Each id of " IMAGE_PAD " stands for the next --image, and gives no row.\n",
    .groups = TAKES_MODEL | TAKES_CONTEXT | TAKES_ENGINE | TAKES_LOGITS,
    .main = logits_main,
};
