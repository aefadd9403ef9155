#include "hub/modelfile.h"

#include <stdlib.h>

#include "base/file.h"
#include "base/utf8.h"
#include "hub/cache.h"

enum { SYSTEM_LIMIT = 16 << 20 };

static struct path blob_beside(const char *weights, const struct blob_name *digest)
{
    struct path path;
    snprintf(path.text, sizeof path.text, "%.*ssha256-%s", (int)(path_base_name(weights) - weights),
             weights, digest->hex);
    return path;
}

static int read_system(struct modelfile *m, const char *path, struct trit_error *err)
{
    int rc = file_read_text(path, SYSTEM_LIMIT, &m->system, err);
    if (!rc)
        rc = utf8_check(bytes_span(&m->system), path, err);
    m->defaults.system = m->system.size ? m->system.data : NULL;
    return rc;
}

static int read_number(struct number *out, const json_t *parameters, const char *name, double least,
                       double most, struct trit_error *err)
{
    const json_t *v = json_object_get(parameters, name);
    if (!v || json_is_null(v))
        return 0;
    *out = (struct number){true, json_number_value(v)};
    if (!strcmp(name, "top_k") && out->value < 0)
        out->value = 0; /* Ollama takes either for off. */
    if (json_is_number(v) && out->value >= least && out->value <= most)
        return 0;
    return fail(err, TRIT_E_FORMAT, "%s must be a number from %g to %g", name, least, most);
}

static int read_stops(struct modelfile *m, struct trit_error *err)
{
    const json_t *list = json_object_get(m->parameters, "stop");
    m->defaults.stop = m->stop = calloc(json_array_size(list) + 1, sizeof *m->stop);
    if (!m->stop)
        return fail_nomem(err);
    for (size_t i = 0; i < json_array_size(list); i++) {
        const char *text = json_string_value(json_array_get(list, i));
        if (text && *text)
            m->stop[m->defaults.n_stop++] = text;
    }
    return 0;
}

/* Ollama's samplers have the names of trit's. Its other parameters, such as num_ctx and num_gpu,
 * say how much of the machine to use, which trit decides for itself. */
static int read_parameters(struct modelfile *m, const char *path, struct trit_error *err)
{
    struct model_defaults *d = &m->defaults;
    int rc = file_read_json(path, &m->parameters, err);
#define X(name, member, kind, least, most, ...) \
    rc = rc ? rc : read_number(&d->sampling.name, m->parameters, #name, least, most, err);
    SAMPLING_SETTINGS(X)
#undef X
    if (!rc)
        rc = read_number(&d->sampling.seed, m->parameters, "seed", -0x1p62, 0x1p62, err);
    if (!rc)
        rc = read_number(&d->max_tokens, m->parameters, "num_predict", -0x1p62, 0x1p62, err);
    d->max_tokens.given = d->max_tokens.value >= 1; /* To Ollama, 0 is no limit either. */
    return rc ? rc : read_stops(m, err);
}

int modelfile_read(struct modelfile *out, const char *weights, const struct ollama_layers *layers,
                   struct trit_error *err)
{
    int rc = 0;
    if (*layers->system.hex &&
        (rc = read_system(out, blob_beside(weights, &layers->system).text, err)))
        error_prefix(err, "Ollama's system prompt for this model");
    if (!rc && *layers->parameters.hex &&
        (rc = read_parameters(out, blob_beside(weights, &layers->parameters).text, err)))
        error_prefix(err, "Ollama's parameters for this model");
    return rc;
}

void modelfile_free(struct modelfile *m)
{
    bytes_free(&m->system);
    json_decref(m->parameters);
    free(m->stop);
    *m = (struct modelfile){0};
}
