#include "model/lora/names.h"

struct ending {
    const char *text;
    enum lora_part part;
};

static const struct ending GGUF_ENDINGS[] = {
    {".weight.lora_a", LORA_A}, {".weight.lora_b", LORA_B}, {0}};

/* Some trainers keep the adapter's name, "default", which PEFT itself drops on saving. */
static const struct ending PEFT_ENDINGS[] = {
    {".lora_A.weight", LORA_A},         {".lora_B.weight", LORA_B},
    {".lora_A.default.weight", LORA_A}, {".lora_B.default.weight", LORA_B},
    {".lora_embedding_A", LORA_A},      {".lora_embedding_B", LORA_B},
    {".base_layer.weight", LORA_COPY},  {0},
};

static bool take_prefix(struct span *name, const char *prefix)
{
    const size_t size = strlen(prefix);
    if (name->size < size || memcmp(name->data, prefix, size) != 0)
        return false;
    *name = (struct span){name->data + size, name->size - size};
    return true;
}

static enum lora_part take_ending(struct span *name, const struct ending *e)
{
    for (; e->text; e++) {
        const size_t size = strlen(e->text);
        if (name->size > size && !memcmp(name->data + name->size - size, e->text, size)) {
            name->size -= size;
            break;
        }
    }
    return e->part;
}

/* Takes a number and the dot after it. Returns SIZE_MAX if there is none. */
static size_t take_layer(struct span *name)
{
    size_t layer = 0, digits = 0;
    for (;
         digits < min_size(name->size, 4) && name->data[digits] >= '0' && name->data[digits] <= '9';
         digits++)
        layer = 10 * layer + (size_t)(name->data[digits] - '0');
    *name = (struct span){name->data + digits, name->size - digits};
    return digits && take_prefix(name, ".") ? layer : SIZE_MAX;
}

struct span lora_name_module(const char *name)
{
    struct span module = span_of(name);
    take_prefix(&module, "base_model.model.");
    take_ending(&module, PEFT_ENDINGS);
    return module;
}

static void find_weight(struct lora_name *out, const struct checkpoint *c, struct span name,
                        bool peft)
{
    const bool in_layer = take_prefix(&name, peft ? "layers." : "blk.");
    const size_t layer = in_layer ? take_layer(&name) : 0;
    if (layer >= c->hp.layers) {
        out->place = layer - c->hp.layers < c->hp.mtp_layers ? LORA_DRAFTER : LORA_NOWHERE;
        return;
    }
    const size_t end = in_layer ? ROLE_COUNT : ROLE_MIXER_NORM;
    for (size_t role = in_layer ? ROLE_MIXER_NORM : 0; role < end; role++) {
        const char *stem =
            peft ? plan_folder_stem(role, false) : plan_gguf_stem(&c->hp, role, false);
        out->weight = layer * ROLE_COUNT + role;
        if (c->plan->weights[out->weight].is_matrix && span_equals(name, stem)) {
            out->place = LORA_MODEL;
            return;
        }
    }
}

struct lora_name lora_name_parse(const struct checkpoint *c, const char *name, bool peft)
{
    struct span rest = span_of(name);
    struct lora_name out = {.part = take_ending(&rest, peft ? PEFT_ENDINGS : GGUF_ENDINGS)};
    /* How deep the decoder lies depends on the class that was trained. */
    while (peft && (take_prefix(&rest, "base_model.") || take_prefix(&rest, "model.") ||
                    take_prefix(&rest, "language_model.")))
        continue;
    if (take_prefix(&rest, peft ? "visual." : "v."))
        out.place = LORA_TOWER;
    else if (take_prefix(&rest, "mtp."))
        out.place = LORA_DRAFTER;
    else
        find_weight(&out, c, rest, peft);
    return out;
}
