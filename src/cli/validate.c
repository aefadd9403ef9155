/* trit validate: whether a model's files are intact, and this machine computes them rightly. */
#include "cli/validate.h"

#include <math.h>
#include <stdlib.h>

#include "cli/load.h"
#include "engine/engine.h"
#include "engine/sample/sampler.h"
#include "hub/cache.h"
#include "hub/verify.h"
#include "model/vision/vision.h"

static void print_line(void *user, const char *line)
{
    (void)user;
    cli_write(stdout, span_of(line), false);
    putchar('\n');
    fflush(stdout);
}

static const struct trit_log passed = {.line = print_line};

#define report(check, format, ...) log_printf(&passed, "%-11s" format, check, __VA_ARGS__)

/* Checksums */

static int validate_checksum(const char *path, const char *expected, struct trit_error *err)
{
    struct progress_bar bar = {.label = "hashing", .unit = PROGRESS_BYTES};
    struct trit_progress progress = progress_bar_callback(&bar);
    struct verify_result verdict;
    int rc = verify_file(&verdict, path, expected, &progress, err);
    progress_bar_end(&bar);
    const char *slash = strrchr(path, '/'), *name = slash ? slash + 1 : path;
    if (!rc && verdict.witness)
        report("sha256", "%s  %s: matches %s checksum", verdict.sha256.text, name, verdict.witness);
    else if (!rc)
        report("sha256", "%s  %s: none is known to compare with", verdict.sha256.text, name);
    return rc;
}

static bool is_part_of_model(const char *name)
{
    return name_ends_with(name, ".safetensors") || name_ends_with(name, ".json") ||
           name_ends_with(name, ".jinja");
}

static int validate_checksums(const char *path, const char *expected, struct trit_error *err)
{
    if (!path_is_folder(path))
        return validate_checksum(path, expected, err);
    if (expected)
        return fail(err, TRIT_E_ARGUMENT, "--sha256: %s is a folder, not one file", path);
    struct listing names = {0};
    int rc = cache_read_folder(path, &names, err);
    for (size_t i = 0; !rc && i < names.count; i++) {
        char *file = path_join(path, names.files[i].path);
        if (!file)
            rc = fail_nomem(err);
        else if (is_part_of_model(file))
            rc = validate_checksum(file, NULL, err);
        free(file);
    }
    listing_free(&names);
    return rc;
}

/* Structure */

static int validate_weights(const char *path, struct trit_error *err)
{
    struct progress_bar bar = {.label = "reading", .unit = PROGRESS_BYTES};
    struct trit_progress progress = progress_bar_callback(&bar);
    struct checkpoint *c = NULL;
    int rc = checkpoint_open(&c, path, false, err);
    if (!rc)
        rc = sampling_from_checkpoint(&(struct sampling){0}, c, err);
    if (!rc)
        rc = plan_check_weights(c, &progress, err);
    progress_bar_end(&bar);
    if (!rc)
        report("structure", "%s in %zu tensors%s, all weights finite",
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

static int validate_text(const struct tokenizer *tokenizer, const char *template_file,
                         struct trit_error *err)
{
    struct chat *chat = NULL;
    bool templated = template_file || tokenizer_template(tokenizer).data;
    int rc = templated ? chat_open(&chat, tokenizer, template_file, err) : 0;
    if (chat)
        rc = render_greeting(chat, err);
    chat_close(chat);
    if (!rc)
        report("tokenizer", "%zu tokens, and %s", tokenizer_size(tokenizer),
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

static int validate_backend(struct backend *b, struct backend *scalar, const struct model *m,
                            const char *packings, struct trit_error *err)
{
    const struct model_kernels kernels = plan_kernels(m->checkpoint, m->kv);
    struct trit_error why = {0};
    double error = 0;
    if (!strcmp(b->kernels, scalar->kernels)) {
        report("kernels", "%s, which are the reference: nothing to compare", b->kernels);
        return 0;
    }
    const int rc = check_model_kernels(&kernels, b, scalar, &error, &why);
    if (rc)
        return fail(err, rc, "the %s kernels of the %s: %s%s", b->kernels, b->device, why.message,
                    rc == TRIT_E_UNSUPPORTED
                        ? "; try --device cpu or a lower TRIT_ISA, and report it"
                        : "");
    report("kernels", "%s on %s: within %.2g of the scalar ones, on %s", b->kernels, b->device,
           error, packings);
    return 0;
}

static int validate_kernels(struct trit_model *model, struct trit_error *err)
{
    const struct model *m = engine_weights(model);
    struct backend *scalar = NULL;
    struct bytes packings = {0};
    list_packings(&packings, m->checkpoint);
    int rc =
        packings.failed ? fail_nomem(err) : backend_open_cpu(&scalar, m->workers, "scalar", err);
    for (size_t i = 0; !rc && i < MAX_STAGES; i++)
        if (m->stages[i].backend)
            rc = validate_backend(m->stages[i].backend, scalar, m, bytes_span(&packings).data, err);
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

static int validate_forward(struct trit_model *model, const char *path, struct trit_error *err)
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
        report("forward", "finite logits, with speculation %s", info->speculation);
    return rc;
}

static int validate_sidecars(const struct sidecars *s, struct trit_error *err)
{
    const int rc = s->drafter ? validate_checksum(s->drafter, NULL, err) : 0;
    return rc || !s->mmproj ? rc : validate_checksum(s->mmproj, NULL, err);
}

int validate_model(const char *path, const struct options *o, struct trit_error *err)
{
    struct sidecars sidecars = {0};
    struct trit_model *model = NULL;
    int rc = validate_checksums(path, o->validate.sha256, err);
    if (!rc)
        rc = validate_weights(path, err);
    if (!rc)
        rc = load_sidecars(&sidecars, path, o, err);
    if (!rc)
        rc = validate_sidecars(&sidecars, err);
    if (!rc)
        rc = load_model_with(&model, path, &sidecars, o, err);
    if (!rc)
        rc = validate_tower(model, sidecars.mmproj, !o->no_quantize, err);
    if (!rc)
        rc = validate_text(engine_tokenizer(model), o->template_file, err);
    if (!rc)
        rc = validate_kernels(model, err);
    if (!rc)
        rc = validate_forward(model, path, err);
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
