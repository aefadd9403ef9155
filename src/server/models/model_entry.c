#include "server/models/model_entry.h"

#include <stdlib.h>
#include <string.h>

#include "model/lora/lora_size.h"
#include "model/vision/vision.h"
#include "server/models/model_list.h"

void model_entry_free(struct model_entry *m)
{
    chat_close(m->template);
    tokenizer_free(m->tokenizer);
    checkpoint_close(m->checkpoint);
    sidecars_free(&m->sidecars);
    modelfile_free(&m->modelfile);
    free((char *)m->adapter.path);
    free(m->path);
    free(m->id);
    free(m);
}

/* A model with no usable template of its own still completes raw prompts. */
static int open_template(struct model_entry *m, const struct server_settings *s,
                         struct trit_error *err)
{
    int rc = chat_open(&m->template, m->tokenizer, s->template_file, &m->no_template);
    if (!rc)
        return call_format_detect(m->template, s->defaults.variables, &m->call_format, err);
    if (s->template_file || rc == TRIT_E_NOMEM)
        return fail(err, rc, "%s", m->no_template.message);
    if (rc == TRIT_E_NOT_FOUND)
        error_set(&m->no_template, rc,
                  "%s: has no chat template; use /v1/completions, or start the server with "
                  "--chat-template-file",
                  m->id);
    return 0;
}

/* Sidecars */

static int probe_tower(const struct server_settings *s, struct model_entry *m,
                       struct trit_error *err)
{
    struct vision_info tower;
    int rc = vision_probe(&tower, m->checkpoint, m->sidecars.mmproj, !s->engine.no_quantize, err);
    if (rc)
        return rc;
    size_t most = s->image_max_tokens ? s->image_max_tokens : IMAGE_DEFAULT_TOKENS;
    m->tower_working = most * tower.bytes_per_token;
    m->image_limits = image_limits_of(tower.min_pixels, tower.max_pixels, s->image_min_tokens,
                                      s->image_max_tokens);
    return 0;
}

/* A model serves text whatever is wrong with its tower, unless the user named that tower. */
static int find_tower(const struct server_settings *s, struct model_entry *m, bool named,
                      struct trit_error *err)
{
    struct trit_error why = {.message = "the server was started with --no-mmproj"};
    int rc = s->no_vision ? TRIT_E_ARGUMENT : probe_tower(s, m, &why);
    if (!rc)
        return 0;
    if (named || rc == TRIT_E_NOMEM)
        return fail(err, rc, "%s", why.message);
    if (m->sidecars.remote_mmproj)
        error_set(&why, rc,
                  "its vision tower is not downloaded; run `trit pull %s`, and restart the server",
                  m->sidecars.remote_mmproj);
    error_set(&m->no_vision, rc, "%s: takes no images: %s", m->id, why.message);
    return 0;
}

static int find_sidecars(const struct server_settings *s, struct model_entry *m, bool first,
                         struct trit_error *err)
{
    struct trit_model_options *o = &m->options;
    if (!first) {
        o->mmproj = o->drafter = o->key_bias = NULL;
        o->loras = &m->adapter;
        o->n_loras = m->adapter.path != NULL;
    }
    if (s->no_vision)
        o->mmproj = NULL;
    int rc = lora_probe(&(struct lora_size){0}, m->checkpoint, o, err);
    if (!rc)
        rc = sidecars_find(&m->sidecars, m->path, o, !s->no_vision, err);
    if (!rc)
        rc = find_tower(s, m, o->mmproj, err);
    o->mmproj = m->no_vision.status ? NULL : m->sidecars.mmproj;
    o->drafter = m->sidecars.drafter;
    return rc;
}

/* Opening */

static int read_parts(const struct server_settings *s, struct model_entry *m, bool first,
                      struct trit_error *err)
{
    int rc = checkpoint_open(&m->checkpoint, m->path, !s->engine.no_quantize, err);
    if (rc)
        return rc;
    m->options.context = min_size(m->options.context, m->checkpoint->hp.context);
    rc = engine_read_tokenizer(&m->tokenizer, m->checkpoint, err);
    if (!rc)
        rc = sampling_from_checkpoint(&m->sampling, m->checkpoint, err);
    if (!rc)
        rc = modelfile_read(&m->modelfile, m->path, &m->layers, err);
    if (!rc)
        rc = open_template(m, s, err);
    return rc ? rc : find_sidecars(s, m, first, err);
}

int model_entry_open(struct model_entry **out, const struct server_settings *settings,
                     const struct stored_model *listed, bool first, struct trit_error *err)
{
    struct model_entry *m = calloc(1, sizeof *m);
    if (!m)
        return fail_nomem(err);
    m->id = model_name_of(listed->name);
    m->path = strdup(listed->path);
    m->adapter = (struct trit_lora){listed->adapter ? strdup(listed->adapter) : NULL, 1};
    m->layers = listed->layers;
    m->catalog = catalog_by_path(listed->path);
    m->sampling = sampling_defaults();
    m->options = settings->engine;
    const bool copied = m->id && m->path && !m->adapter.path == !listed->adapter;
    int rc = copied ? read_parts(settings, m, first, err) : fail_nomem(err);
    if (rc)
        model_entry_free(m);
    else
        *out = m;
    return rc;
}

bool model_entry_is_stale(const struct model_entry *m)
{
    const struct checkpoint *c = m->checkpoint;
    for (size_t i = 0; checkpoint_file(c, i); i++)
        if (file_check_unchanged(checkpoint_file(c, i), NULL))
            return true;
    return false;
}

struct chat_model model_entry_chat(const struct model_entry *m, size_t context)
{
    /* Text that could hardly fit is refused without the seconds that it would take to tokenize. */
    enum { ALWAYS_TOKENIZED = 1 << 20, HOPELESS_BYTES_PER_TOKEN = 16 };
    return (struct chat_model){
        .tokenizer = m->tokenizer,
        .template = m->template,
        .why_no_template = m->no_template.message,
        .call_format = m->call_format,
        .why_no_vision = m->no_vision.status ? m->no_vision.message : NULL,
        .vocabulary = m->checkpoint->hp.vocabulary,
        .context = context,
        .max_prompt_bytes = max_size(ALWAYS_TOKENIZED, HOPELESS_BYTES_PER_TOKEN * context),
        .sampling = m->sampling,
        .presets = catalog_presets(m->catalog),
        .defaults = m->modelfile.defaults,
    };
}
