/* trit logits: the model's raw output for given token ids. */
#include <stdlib.h>
#include <sys/stat.h>

#include "cli/load.h"
#include "cli/outfile.h"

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

static int write_logits(struct trit_model *model, const struct counts *tokens, struct outfile *out,
                        struct trit_error *err)
{
    const struct trit_model_info *info = trit_model_info(model);
    size_t row_bytes = info->vocabulary * sizeof(float);
    size_t rows = max_size(1, min_size(info->batch, BUFFER_LIMIT / row_bytes));
    int32_t *ids = malloc(rows * sizeof *ids);
    float *logits = malloc(rows * row_bytes);
    struct trit_session *session = NULL;
    struct progress_bar bar = {.label = "computing", .unit = PROGRESS_TOKENS};
    struct trit_progress progress = progress_bar_callback(&bar);

    int rc = ids && logits ? trit_session_new(&session, model, err) : fail_nomem(err);
    for (size_t done = 0; !rc && done < tokens->count; done += rows) {
        size_t count = min_size(rows, tokens->count - done);
        for (size_t i = 0; i < count; i++)
            ids[i] = (int32_t)tokens->items[done + i];
        rc = progress_report(&progress, done, tokens->count, err);
        if (!rc)
            rc = trit_session_append(session, ids, count, logits, err);
        if (!rc)
            rc = outfile_write(out, logits, count * row_bytes, err);
    }
    progress_bar_end(&bar);
    trit_session_free(session);
    free(logits);
    free(ids);
    return rc;
}

static bool same_file(const char *a, const char *b)
{
    struct stat x, y;
    return !stat(a, &x) && !stat(b, &y) && x.st_dev == y.st_dev && x.st_ino == y.st_ino;
}

static int logits_main(const struct options *o)
{
    if (!o->tokens.count || !o->out || !*o->out)
        return cli_usage(o->command, "logits: both --tokens and --out are needed");

    struct trit_error err;
    struct hub_model source = {0};
    struct trit_model *model = NULL;
    struct outfile out;
    int rc = outfile_open(&out, o->out, 0666, &err);
    if (!rc)
        rc = load_resolve(&source, o->model, &err);
    if (!rc && same_file(source.path, o->out))
        rc = fail(&err, TRIT_E_ARGUMENT, "%s: this is the model; give --out another file", o->out);
    if (!rc)
        rc = load_model(&model, source.path, o, &err);
    if (!rc)
        rc = check_tokens(&o->tokens, trit_model_info(model), &err);
    if (!rc)
        rc = write_logits(model, &o->tokens, &out, &err);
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
    .details = "FILE gets little-endian float32: one row of the vocabulary's size per token.\n",
    .groups = TAKES_MODEL | TAKES_CONTEXT | TAKES_ENGINE | TAKES_LOGITS,
    .main = logits_main,
};
