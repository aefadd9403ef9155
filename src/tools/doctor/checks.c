/* The stages that check a device: its kernels against the CPU's scalar ones, and whole models
 * against stored logits and against themselves. */
#include <math.h>
#include <stdlib.h>

#include "model/sequence.h"
#include "tools/doctor/shapes.h"
#include "tools/doctor/stages.h"

enum { BRIEF_FIXTURE_BYTES = 8 << 20 }; /* A slow device gets none larger in a quick report. */
enum { MOST_VARIANTS = 8, MOST_TOKENS = 100, FEW_TOKENS = 3, MOST_FILE_BYTES = 16 << 20 };

/* tests/data/fixtures/README.md explains this bound. */
static const double FIXTURE_BOUND = 0.06;

/* Kernels */

struct variants {
    struct backend *backends[MOST_VARIANTS], *scalar;
    const char *names[MOST_VARIANTS];
    size_t count;
};

/* A GPU's variants must give the same bits, so once the first is right it is the reference for the
 * others. A failure that is not a wrong result ends the stage. */
static int check_variants(const struct exam *e, const struct variants *v, const struct check *c,
                          struct trit_error *err)
{
    struct backend *reference = v->scalar;
    struct json_field fields[MOST_VARIANTS + 2] = {{"check", json_string(c->name)}};
    struct trit_error first = {0};
    for (size_t i = 0; i < v->count; i++) {
        struct trit_error why = {0};
        double error = NAN;
        int rc = check_run(c, v->backends[i], reference, &error, &why);
        if (!rc && reference != v->scalar && error != 0)
            rc = fail(&why, TRIT_E_UNSUPPORTED, "it gives other bits than the chosen variant");
        if (rc && !first.status)
            error_set(&first, rc, "%s: %s", v->names[i], why.message);
        if (!rc && !exam_is_of_cpu(e))
            reference = v->backends[i];
        fields[1 + i] = (struct json_field){v->names[i], exam_figure(error)};
    }
    fields[1 + v->count] = (struct json_field){"result", exam_result(first.status, &first)};
    const int rc = exam_row(e, "kernels", fields, v->count + 2, err);
    return rc || first.status == TRIT_OK || first.status == TRIT_E_UNSUPPORTED
               ? rc
               : fail(err, first.status, "%s", first.message);
}

static int open_variants(struct variants *v, const struct exam *e, struct trit_error *err)
{
    int rc = backend_open_cpu(&v->scalar, e->workers, "scalar", err);
    for (; !rc && v->count < MOST_VARIANTS; v->count++) {
        rc = exam_open(&v->backends[v->count], &v->names[v->count], e, v->count, err);
        if (!v->backends[v->count])
            break;
    }
    return rc;
}

/* A quick report has only the first check of each kind for a slow device. */
int examine_kernels(const struct exam *e, struct trit_error *err)
{
    struct variants v = {0};
    struct capacity capacity = {0};
    size_t count = 0;
    const struct check *checks = check_list(&count);
    int rc = e->quick ? exam_capacity(&capacity, e, err) : 0;
    if (!rc)
        rc = open_variants(&v, e, err);
    if (!rc)
        rc = exam_note(e, err, "A figure is the relative error from the scalar kernels%s.",
                       exam_is_of_cpu(e) ? "" : ", or for the plain variant from the chosen one");
    if (!rc && v.count && v.backends[0]->notice)
        rc = exam_note(e, err, "Note that %s.", v.backends[0]->notice);
    for (size_t i = 0; !rc && i < count; i++)
        if (!capacity.slow || !i || checks[i].kind != checks[i - 1].kind)
            rc = check_variants(e, &v, &checks[i], err);
    for (size_t i = 0; i < v.count; i++)
        v.backends[i]->free(v.backends[i]);
    if (v.scalar)
        v.scalar->free(v.scalar);
    return rc;
}

/* Models */

struct text {
    int32_t tokens[MOST_TOKENS];
    size_t count;
};

static int run_chunk(struct model *m, struct sequence *s, const struct text *text, size_t count,
                     float *logits, struct trit_error *err)
{
    struct input_row inputs[MOST_TOKENS];
    struct output outputs[MOST_TOKENS];
    const int rc = sequence_reserve(m, s, count, err);
    if (rc)
        return rc;
    const struct segment segment = sequence_segment(s, 0, count);
    for (size_t i = 0; i < count; i++, s->length++) {
        inputs[i] =
            (struct input_row){.token = text->tokens[s->length], .place = text_place(s->length)};
        outputs[i] =
            (struct output){i, .logits = logits + s->length * m->checkpoint->hp.vocabulary};
    }
    return model_forward(
        m, &(struct pass){{&segment, 1, count}, inputs, outputs, .n_outputs = count}, err);
}

static int run_text(struct model *m, const struct text *text, size_t chunk, float *logits,
                    struct trit_error *err)
{
    struct sequence s = {0};
    int rc = 0;
    while (!rc && s.length < text->count)
        rc = run_chunk(m, &s, text, min_size(chunk, text->count - s.length), logits, err);
    sequence_free(m, &s);
    return rc;
}

/* Gives the logits of the whole text as one batch, for the caller to free. It fails if
 * single tokens or small batches give other bits. */
static int logits_on(float **out, const char *device, const struct checkpoint *c,
                     const struct text *text, struct trit_error *err)
{
    static const size_t chunks[] = {1, 7};
    const struct trit_model_options options = {.device = device,
                                               .batch = MOST_TOKENS,
                                               .context = MOST_TOKENS,
                                               .speculation = TRIT_SPEC_OFF,
                                               .gpu_layers = c->hp.layers};
    const size_t bytes = text->count * c->hp.vocabulary * sizeof(float);
    struct model *m = NULL;
    float *cut = malloc(bytes);
    *out = malloc(bytes);
    int rc = *out && cut ? model_load(&m, c, &options, err) : fail_nomem(err);
    if (!rc)
        rc = run_text(m, text, text->count, *out, err);
    for (size_t i = 0; !rc && i < COUNT_OF(chunks) && chunks[i] < text->count; i++) {
        rc = run_text(m, text, chunks[i], cut, err);
        if (!rc && memcmp((void *)cut, (void *)*out, bytes) != 0)
            rc = fail(err, TRIT_E_UNSUPPORTED, "it gives other bits in batches of %zu", chunks[i]);
    }
    model_free(m);
    free(cut);
    return rc;
}

static double relative_error(const float *got, const float *want, size_t count)
{
    double error = 0, size = 0;
    for (size_t i = 0; i < count; i++) {
        error += ((double)got[i] - want[i]) * ((double)got[i] - want[i]);
        size += (double)want[i] * want[i];
    }
    return sqrt(error / size);
}

/* `want` is NULL if there are no logits to compare with. */
static int check_model(const struct exam *e, const char *name, const struct checkpoint *c,
                       const struct text *text, const float *want, struct trit_error *err)
{
    struct trit_error why = {0};
    float *got = NULL;
    int rc = logits_on(&got, e->device, c, text, &why);
    const double error =
        rc ? NAN : relative_error(got, want ? want : got, text->count * c->hp.vocabulary);
    if (!rc && !(error < FIXTURE_BOUND))
        rc = fail(&why, TRIT_E_UNSUPPORTED, "the error is not under %g", FIXTURE_BOUND);
    free(got);
    const struct json_field fields[] = {{"model", json_c_string(name)},
                                        {"tokens", json_size(text->count)},
                                        {"error", exam_figure(want ? error : NAN)},
                                        {"result", exam_result(rc, &why)}};
    return exam_row(e, "models", fields, COUNT_OF(fields), err);
}

static int check_random_model(const struct exam *e, size_t count, struct trit_error *err)
{
    const struct model_shape shape = known_shape(SHAPE_SMALL, PACK_PQ2_0);
    struct checkpoint *c = NULL;
    struct text text = {.count = count};
    for (size_t i = 0; i < count; i++)
        text.tokens[i] = (int32_t)(i * 37 % shape.vocabulary);
    int rc = random_model_open(&c, &shape, err);
    if (!rc)
        rc = check_model(e, "random", c, &text, NULL, err);
    random_model_close(c);
    return rc;
}

/* Fixtures */

static int read_part(struct bytes *out, const char *stem, const char *suffix,
                     struct trit_error *err)
{
    struct bytes path = {0};
    bytes_printf(&path, "%s%s", stem, suffix);
    const int rc = path.failed ? fail_nomem(err) : file_read(path.data, MOST_FILE_BYTES, out, err);
    bytes_free(&path);
    return rc;
}

/* The ids stand between commas. */
static bool parse_tokens(struct text *out, const char *at, size_t count, size_t vocabulary)
{
    for (out->count = 0; out->count < count; out->count++) {
        char *end;
        const unsigned long token = strtoul(at, &end, 10);
        if (end == at || token >= vocabulary)
            return false;
        out->tokens[out->count] = (int32_t)token;
        at = end + (*end == ',');
    }
    return true;
}

static int check_fixture(const struct exam *e, char *path, size_t count, struct trit_error *err)
{
    struct os_info file;
    if (e->quick && count == FEW_TOKENS && !os_path_info(path, &file) &&
        file.size > BRIEF_FIXTURE_BYTES)
        return exam_note(e, err, "%s is left out for its size.", path_base_name(path));

    struct checkpoint *c = NULL;
    struct bytes tokens = {0}, logits = {0};
    struct text text;
    int rc = checkpoint_open(&c, path, true, err);
    *strrchr(path, '.') = 0;
    if (!rc)
        rc = read_part(&tokens, path, ".tokens", err);
    if (!rc)
        rc = read_part(&logits, path, ".logits", err);
    if (!rc && (!parse_tokens(&text, bytes_span(&tokens).data, count, c->hp.vocabulary) ||
                logits.size < count * c->hp.vocabulary * sizeof(float)))
        rc = fail(err, TRIT_E_FORMAT, "%s: damaged: it lacks the ids or the logits of %zu tokens",
                  path, count);
    if (!rc)
        rc = check_model(e, path_base_name(path), c, &text, (const float *)logits.data, err);
    bytes_free(&tokens);
    bytes_free(&logits);
    checkpoint_close(c);
    return rc;
}

static int check_fixtures(const struct exam *e, size_t count, struct trit_error *err)
{
    struct os_names names;
    size_t found = 0;
    const int cause = os_list_folder(&names, e->argument);
    int rc = cause ? os_fail(err, cause, "%s", e->argument) : 0;
    for (size_t i = 0; !rc && i < names.count; i++) {
        const char *suffix = strrchr(names.items[i], '.');
        if (!suffix || strcasecmp(suffix, ".gguf") != 0)
            continue;
        char *path = path_join(e->argument, names.items[i]);
        rc = path ? check_fixture(e, path, count, err) : fail_nomem(err);
        free(path);
        found++;
    }
    os_names_free(&names);
    return rc || found ? rc : fail(err, TRIT_E_NOT_FOUND, "%s: it holds no fixture", e->argument);
}

int examine_models(const struct exam *e, struct trit_error *err)
{
    struct capacity capacity;
    int rc = exam_capacity(&capacity, e, err);
    const size_t count = capacity.slow ? FEW_TOKENS : MOST_TOKENS;
    if (!rc)
        rc = exam_note(e, err, "A model must give the same bits in batches of any size. %s",
                       *e->argument ? "The error of a fixture is from the logits of transformers."
                                    : "There are no fixtures without --fixtures.");
    if (!rc)
        rc = check_random_model(e, count, err);
    return rc || !*e->argument ? rc : check_fixtures(e, count, err);
}
