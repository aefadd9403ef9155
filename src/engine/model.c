/* The public model: a checkpoint, its weights and its tokenizer. */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "base/system.h"
#include "engine/engine.h"

struct trit_model {
    struct checkpoint *checkpoint;
    struct tokenizer *tokenizer;
    struct model *weights;
    struct trit_model_info info;
    char notice[256];
};

const char *trit_version(void)
{
    return TRIT_VERSION;
}

int engine_read_tokenizer(struct tokenizer **out, const struct checkpoint *checkpoint,
                          struct trit_error *err)
{
    return checkpoint->container == CONTAINER_GGUF
               ? tokenizer_from_gguf(out, &checkpoint->gguf, err)
               : tokenizer_from_folder(out, checkpoint->path, err);
}

static int open_parts(struct trit_model *m, const char *path,
                      const struct trit_model_options *options, struct trit_error *err)
{
    int rc = checkpoint_open(&m->checkpoint, path, !options->no_quantize, err);
    if (rc)
        return rc;
    const struct hparams *hp = &m->checkpoint->hp;
    if (options->context > hp->context)
        return fail(err, TRIT_E_ARGUMENT, "context size %zu: the model's limit is %zu tokens",
                    options->context, hp->context);
    rc = engine_read_tokenizer(&m->tokenizer, m->checkpoint, err);
    if (!rc && tokenizer_size(m->tokenizer) > hp->vocabulary)
        rc = fail(err, TRIT_E_FORMAT, "%s: damaged: it has %zu tokens but embeddings for only %zu",
                  path, tokenizer_size(m->tokenizer), hp->vocabulary);
    /* Threads that have to take turns on a CPU only keep each other waiting. */
    struct trit_model_options fitted = *options;
    fitted.threads = min_size(options->threads, usable_cpus());
    return rc ? rc : model_load(&m->weights, m->checkpoint, &fitted, err);
}

static const char *notice_of(struct trit_model *m, size_t threads)
{
    const char *slower = m->weights->notice;
    size_t running = m->weights->backend->threads;
    if (threads <= running)
        return slower;
    snprintf(m->notice, sizeof m->notice,
             "%s%sof the %zu threads, only %zu can run on the CPUs at hand", slower ? slower : "",
             slower ? "; " : "", threads, running);
    return m->notice;
}

int trit_model_open(struct trit_model **out, const char *path,
                    const struct trit_model_options *options, struct trit_error *err)
{
    const struct trit_model_options defaults = {0};
    if (!options)
        options = &defaults;
    struct trit_model *m = calloc(1, sizeof *m);
    int rc = m ? open_parts(m, path, options, err) : fail_nomem(err);
    if (rc) {
        trit_model_close(m);
        return rc;
    }
    const struct checkpoint *c = m->checkpoint;
    m->info = (struct trit_model_info){
        .architecture = architecture_name(c->hp.arch),
        .packing = packing_info(c->packing)->name,
        .kernels = m->weights->backend->kernels,
        .notice = notice_of(m, options->threads),
        .vocabulary = c->hp.vocabulary,
        .context = options->context ? options->context : c->hp.context,
        .threads = max_size(options->threads, m->weights->backend->threads),
        .batch = m->weights->batch,
        .parameters = c->parameters,
        .device = m->weights->backend->device,
        .speculation = "off",
    };
    *out = m;
    return 0;
}

void trit_model_close(struct trit_model *model)
{
    if (!model)
        return;
    model_free(model->weights);
    tokenizer_free(model->tokenizer);
    checkpoint_close(model->checkpoint);
    free(model);
}

const struct trit_model_info *trit_model_info(const struct trit_model *model)
{
    return &model->info;
}

int trit_tokenize(const struct trit_model *model, const char *text, size_t size, bool special,
                  int32_t **tokens, size_t *count, struct trit_error *err)
{
    uint8_t *literal = special ? NULL : malloc(size + 1);
    if (!special && !literal)
        return fail_nomem(err);
    if (literal)
        memset(literal, 1, size);
    struct token_list list = {0};
    int rc = tokenizer_encode(model->tokenizer, (struct span){text, size}, literal, &list, err);
    free(literal);
    if (rc) {
        free(list.ids);
        return rc;
    }
    *tokens = list.ids;
    *count = list.count;
    return 0;
}

const char *trit_token_text(const struct trit_model *model, int32_t token, size_t *size)
{
    struct span text = tokenizer_text(model->tokenizer, token);
    *size = text.size;
    return text.data ? text.data : "";
}

const struct checkpoint *engine_checkpoint(const struct trit_model *model)
{
    return model->checkpoint;
}

const struct tokenizer *engine_tokenizer(const struct trit_model *model)
{
    return model->tokenizer;
}

struct model *engine_weights(const struct trit_model *model)
{
    return model->weights;
}

void engine_profile(struct trit_model *model, struct profile *profile)
{
    model->weights->backend->profile = profile;
}
