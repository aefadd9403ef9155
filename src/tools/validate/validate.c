#include "tools/validate/validate.h"

#include <math.h>
#include <stdlib.h>

#include "engine/engine.h"
#include "engine/sample/sampler.h"
#include "hub/cache.h"
#include "hub/verify.h"
#include "model/vision/vision.h"

#define report(console, check, format, ...) \
    log_printf(&(console)->results, "%-11s" format, check, __VA_ARGS__)

/* Checksums */

static int validate_checksum(const struct console *console, const char *path, const char *expected,
                             struct trit_error *err)
{
    const struct trit_progress *progress = console_begin(console, "hashing", PROGRESS_BYTES);
    struct verify_result verdict;
    int rc = verify_file(&verdict, path, expected, progress, err);
    console_end(console);
    const char *name = path_base_name(path);
    if (!rc && verdict.witness)
        report(console, "sha256", "%s  %s: matches %s checksum", verdict.sha256.text, name,
               verdict.witness);
    else if (!rc)
        report(console, "sha256", "%s  %s: none is known to compare with", verdict.sha256.text,
               name);
    return rc;
}

/* The first part of a split GGUF stands for all. */
static int validate_parts(const struct console *console, const char *path, const char *expected,
                          struct trit_error *err)
{
    const struct gguf_part_name name = gguf_part_name(path);
    const size_t count = name.number == 1 ? name.count : 1;
    if (expected && count > 1)
        return fail(err, TRIT_E_ARGUMENT, "--sha256: %s is in %zu parts, not one file", path,
                    count);
    int rc = validate_checksum(console, path, expected, err);
    for (size_t number = 2; !rc && number <= count; number++) {
        char *part = gguf_part_path(path, number);
        rc = part ? validate_checksum(console, part, NULL, err) : fail_nomem(err);
        free(part);
    }
    return rc;
}

static bool is_part_of_model(const char *name)
{
    return name_ends_with(name, ".safetensors") || name_ends_with(name, ".json") ||
           name_ends_with(name, ".jinja");
}

static int validate_checksums(const struct console *console, const char *path, const char *expected,
                              struct trit_error *err)
{
    if (!path_is_folder(path))
        return validate_parts(console, path, expected, err);
    if (expected)
        return fail(err, TRIT_E_ARGUMENT, "--sha256: %s is a folder, not one file", path);
    struct listing names = {0};
    int rc = cache_read_folder(path, &names, err);
    for (size_t i = 0; !rc && i < names.count; i++) {
        char *file = path_join(path, names.files[i].path);
        if (!file)
            rc = fail_nomem(err);
        else if (is_part_of_model(file))
            rc = validate_checksum(console, file, NULL, err);
        free(file);
    }
    listing_free(&names);
    return rc;
}

/* Structure */

static int validate_weights(const struct console *console, const char *path, struct trit_error *err)
{
    const struct trit_progress *progress = console_begin(console, "reading", PROGRESS_BYTES);
    struct checkpoint *c = NULL;
    int rc = checkpoint_open(&c, path, false, err);
    if (!rc)
        rc = sampling_from_checkpoint(&(struct sampling){0}, c, err);
    if (!rc)
        rc = plan_check_weights(c, progress, err);
    console_end(console);
    if (!rc)
        report(console, "structure", "%s in %zu tensors%s, all weights finite",
               architecture_name(c->hp.arch), c->plan->tensors->count,
               c->rotation_version ? ", rotated" : "");
    checkpoint_close(c);
    return rc;
}

static int render_greeting(const struct chat *chat, struct trit_error *err)
{
    struct chat_prompt prompt = {0};
    struct template_input request = {
        .messages = json_pack("[{ss ss}]", "role", "user", "content", "Hello"),
        .add_generation_prompt = true,
    };
    int rc = request.messages ? chat_render(chat, &request, &prompt, err) : fail_nomem(err);
    chat_prompt_free(&prompt);
    json_decref(request.messages);
    return rc;
}

static int validate_text(const struct console *console, const struct tokenizer *tokenizer,
                         const char *template_file, struct trit_error *err)
{
    struct chat *chat = NULL;
    bool templated = template_file || tokenizer_template(tokenizer).data;
    int rc = templated ? chat_open(&chat, tokenizer, template_file, err) : 0;
    if (chat)
        rc = render_greeting(chat, err);
    chat_close(chat);
    if (!rc)
        report(console, "tokenizer", "%zu tokens, and %s", tokenizer_size(tokenizer),
               templated ? "a chat template that renders" : "no chat template");
    return rc;
}

/* Computing */

/* Lists the packings of the matrices as the file has them, or for a float folder as they run. */
static void list_packings(struct bytes *out, const struct checkpoint *c)
{
    bool present[PACK_COUNT] = {false};
    for (const struct weight_plan *w = c->plan->weights; w < c->plan->weights + c->plan->n_weights;
         w++)
        present[c->container == CONTAINER_HF ? w->source.plain : w->source.stored] |= w->is_matrix;
    for (enum packing p = 0; p < PACK_COUNT; p++)
        if (present[p])
            bytes_printf(out, "%s%s", out->size ? ", " : "", packing_info(p)->name);
}

static int validate_backend(const struct console *console, struct backend *b,
                            struct backend *scalar, const struct model *m, const char *packings,
                            struct trit_error *err)
{
    const struct model_kernels kernels = plan_kernels(m->checkpoint, m->kv);
    struct trit_error why = {0};
    double error = 0;
    if (!strcmp(b->kernels, scalar->kernels)) {
        report(console, "kernels", "%s, which are the reference: nothing to compare", b->kernels);
        return 0;
    }
    const int rc = check_model_kernels(&kernels, b, scalar, &error, &why);
    if (rc)
        return fail(err, rc, "the %s kernels of the %s: %s%s", b->kernels, b->device, why.message,
                    rc == TRIT_E_UNSUPPORTED
                        ? "; try --device cpu or a lower TRIT_ISA, and report it"
                        : "");
    report(console, "kernels", "%s on %s: within %.2g of the scalar ones, on %s", b->kernels,
           b->device, error, packings);
    return 0;
}

static int validate_kernels(const struct console *console, struct trit_model *model,
                            struct trit_error *err)
{
    const struct model *m = engine_weights(model);
    struct backend *scalar = NULL;
    struct bytes packings = {0};
    list_packings(&packings, m->checkpoint);
    int rc =
        packings.failed ? fail_nomem(err) : backend_open_cpu(&scalar, m->workers, "scalar", err);
    for (size_t i = 0; !rc && i < MAX_STAGES; i++)
        if (m->stages[i].backend)
            rc = validate_backend(console, m->stages[i].backend, scalar, m,
                                  bytes_span(&packings).data, err);
    if (scalar)
        scalar->free(scalar);
    bytes_free(&packings);
    return rc;
}

/* Planning a tower reads its weights. */
static int validate_tower(struct trit_model *model, const char *mmproj, bool quantize,
                          struct trit_error *err)
{
    struct tower *tower = NULL;
    if (!mmproj && engine_vision(model, &(struct vision_info){0}, NULL))
        return 0;
    const int rc = tower_new(&tower, engine_weights(model), mmproj, quantize, err);
    tower_free(tower);
    return rc;
}

static int validate_forward(const struct console *console, struct trit_model *model,
                            const char *path, struct trit_error *err)
{
    const struct trit_model_info *info = trit_model_info(model);
    struct trit_session *session = NULL;
    int32_t tokens[] = {0, (int32_t)(info->vocabulary / 3), (int32_t)(info->vocabulary / 2)};
    int rc = trit_session_new(&session, model, err);
    if (!rc)
        rc = trit_session_append(session, tokens, min_size(COUNT_OF(tokens), info->context), NULL,
                                 err);
    const float *logits = rc ? NULL : trit_session_logits(session);
    for (size_t i = 0; !rc && i < info->vocabulary; i++)
        if (!isfinite(logits[i]))
            rc = fail(err, TRIT_E_FORMAT, "%s: damaged: its logits are not finite", path);
    trit_session_free(session);
    if (!rc)
        report(console, "forward", "finite logits, with speculation %s", info->speculation);
    return rc;
}

int validate_sidecars(const struct console *console, const struct sidecars *s,
                      struct trit_error *err)
{
    const int rc = s->drafter ? validate_parts(console, s->drafter, NULL, err) : 0;
    return rc || !s->mmproj ? rc : validate_parts(console, s->mmproj, NULL, err);
}

int validate_files(const struct console *console, const char *path, const char *sha256,
                   struct trit_error *err)
{
    const int rc = validate_checksums(console, path, sha256, err);
    return rc ? rc : validate_weights(console, path, err);
}

int validate_loaded(const struct console *console, const struct loaded_model *m,
                    struct trit_error *err)
{
    int rc = validate_tower(m->model, m->mmproj, m->quantized, err);
    if (!rc)
        rc = validate_text(console, engine_tokenizer(m->model), m->template_file, err);
    if (!rc)
        rc = validate_kernels(console, m->model, err);
    return rc ? rc : validate_forward(console, m->model, m->path, err);
}
