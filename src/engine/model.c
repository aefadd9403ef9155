/* The public model: a checkpoint, its weights, its tokenizer and its engine. */
#include "engine/model.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "base/system.h"
#include "engine/key_means.h"
#include "model/placement/choice.h"

struct trit_model {
    const struct checkpoint *checkpoint;
    const struct tokenizer *tokenizer;
    struct checkpoint *own_checkpoint; /* These two are NULL if the two above are borrowed. */
    struct tokenizer *own_tokenizer;
    struct model *weights;
    struct loop loop;
    struct trit_model_info info;
    char notice[2304];
    struct monitor indexing;
    struct token_index *index; /* It is NULL until a reply is constrained. */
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

static int load(struct trit_model *m, const struct trit_model_options *options,
                const struct device_choice *choice, struct trit_error *err)
{
    const struct hparams *hp = &m->checkpoint->hp;
    if (options->context > hp->context)
        return fail(err, TRIT_E_ARGUMENT, "context size %zu: the model's limit is %zu tokens",
                    options->context, hp->context);
    if (tokenizer_size(m->tokenizer) > hp->vocabulary)
        return fail(err, TRIT_E_FORMAT,
                    "%s: damaged: it has %zu tokens but embeddings for only %zu",
                    m->checkpoint->path, tokenizer_size(m->tokenizer), hp->vocabulary);
    /* Threads that have to take turns on a CPU only keep each other waiting. */
    struct trit_model_options fitted = *options;
    fitted.threads = min_size(options->threads, usable_cpus());
    int rc = key_means_check(hp, options, err);
    if (!rc)
        rc = device_load_model(&m->weights, m->checkpoint, &fitted, choice, err);
    if (!rc)
        rc = key_means_load(m->weights, m->tokenizer, options, err);
    return rc ? rc : loop_open(&m->loop, m->weights, options, err);
}

static const char *notice_of(struct trit_model *m, size_t threads)
{
    const char *slower = m->weights->notice;
    size_t running = pool_size(m->weights->workers);
    if (threads <= running)
        return slower;
    snprintf(m->notice, sizeof m->notice,
             "%s%sof the %zu threads, only %zu can run on the CPUs at hand", slower ? slower : "",
             slower ? "; " : "", threads, running);
    return m->notice;
}

int engine_open_with(struct trit_model **out, const struct checkpoint *c,
                     const struct tokenizer *tokenizer, const struct trit_model_options *options,
                     const struct device_choice *choice, struct trit_error *err)
{
    struct trit_model *m = calloc(1, sizeof *m);
    if (!m)
        return fail_nomem(err);
    m->indexing = MONITOR_INIT;
    m->checkpoint = c;
    m->tokenizer = tokenizer;
    int rc = load(m, options, choice, err);
    if (rc) {
        trit_model_close(m);
        return rc;
    }
    m->info = (struct trit_model_info){
        .architecture = architecture_name(c->hp.arch),
        .packing = packing_info(c->packing)->name,
        .kernels = m->weights->backend->kernels,
        .notice = notice_of(m, options->threads),
        .vocabulary = c->hp.vocabulary,
        .context = m->loop.engine.context,
        .threads = max_size(options->threads, pool_size(m->weights->workers)),
        .batch = m->weights->batch,
        .parameters = c->parameters,
        .device = m->weights->backend->device,
        .speculation = m->loop.engine.speculation.name,
        .embedding = c->hp.embd,
    };
    *out = m;
    return 0;
}

int trit_model_open(struct trit_model **out, const char *path,
                    const struct trit_model_options *options, struct trit_error *err)
{
    const struct trit_model_options defaults = {0};
    struct checkpoint *checkpoint = NULL;
    struct tokenizer *tokenizer = NULL;
    if (!options)
        options = &defaults;
    int rc = checkpoint_open(&checkpoint, path, !options->no_quantize, err);
    if (!rc)
        rc = engine_read_tokenizer(&tokenizer, checkpoint, err);
    if (!rc)
        rc = engine_open_with(out, checkpoint, tokenizer, options, NULL, err);
    if (rc) {
        tokenizer_free(tokenizer);
        checkpoint_close(checkpoint);
        return rc;
    }
    (*out)->own_checkpoint = checkpoint;
    (*out)->own_tokenizer = tokenizer;
    return 0;
}

void trit_model_close(struct trit_model *model)
{
    if (!model)
        return;
    loop_close(&model->loop);
    model_free(model->weights);
    token_index_free(model->index);
    monitor_destroy(&model->indexing);
    tokenizer_free(model->own_tokenizer);
    checkpoint_close(model->own_checkpoint);
    free(model);
}

const struct trit_model_info *trit_model_info(const struct trit_model *model)
{
    return &model->info;
}

int trit_tokenize(const struct trit_model *model, const char *text, size_t size, bool special,
                  int32_t **tokens, size_t *count, struct trit_error *err)
{
    struct token_list list = {0};
    int rc = tokenizer_split(model->tokenizer, (struct span){text, size}, special, &list, err);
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

const char *engine_device_phrase(const struct trit_model *model)
{
    return model->weights->plan.gpu_layers ? model->info.device : "the CPU";
}

int engine_vision(const struct trit_model *model, struct vision_info *out, struct trit_error *err)
{
    *out = model->loop.engine.vision_encoder.info;
    return vision_encoder_check(&model->loop.engine.vision_encoder, err);
}

int engine_check_images(const struct trit_model *model, const struct trit_image *images,
                        size_t count, struct trit_error *err)
{
    int rc = 0;
    for (size_t i = 0; !rc && i < count; i++)
        rc = image_check(&model->loop.engine.vision_encoder, &images[i], i, err);
    return rc;
}

int engine_check_tokens(const struct trit_model *model, size_t held, const int32_t *tokens,
                        size_t count, struct trit_error *err)
{
    const struct trit_model_info *info = &model->info;
    if (!count)
        return fail(err, TRIT_E_ARGUMENT, "the prompt is empty");
    if (count > info->context - held)
        return fail(err, TRIT_E_CONTEXT,
                    "the prompt has %zu tokens, but the context holds only %zu", held + count,
                    info->context);
    for (size_t i = 0; tokens && i < count; i++)
        if (tokens[i] < 0 || (size_t)tokens[i] >= info->vocabulary)
            return fail(err, TRIT_E_ARGUMENT, "token %d: outside the vocabulary of %zu", tokens[i],
                        info->vocabulary);
    return 0;
}

int engine_check_prompt(const struct trit_model *model, const struct trit_prompt *prompt,
                        struct trit_error *err)
{
    const int rc = engine_check_tokens(model, 0, prompt->tokens, prompt->count, err);
    return rc ? rc
              : images_check(&model->loop.engine.vision_encoder, prompt->images, prompt->n_images,
                             prompt->count, err);
}

int engine_token_index(struct trit_model *model, const struct token_index **out,
                       struct trit_error *err)
{
    int rc = 0;
    monitor_enter(&model->indexing);
    if (!model->index)
        rc = token_index_new(&model->index, model->tokenizer, model->info.vocabulary, err);
    *out = model->index;
    monitor_leave(&model->indexing);
    return rc;
}

struct loop *engine_loop(struct trit_model *model)
{
    return &model->loop;
}
