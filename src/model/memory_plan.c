#include "model/memory_plan.h"

#include "compute/gpu/open.h"
#include "model/draft/draft.h"
#include "model/lora/lora_size.h"
#include "model/vision/vision.h"

enum {
    GPU_BATCH = 512,
    /* KV is taken as it fills, so without a stated context a model that fits with a short one goes
     * on the GPU whole. Where layers stay on the CPU anyway, they make room for a longer one. */
    WHOLE_CONTEXT = 4096,
    SPLIT_CONTEXT = 32768,
    SPLIT_MARGIN = 32, /* a split leaves one part in so many free, for the desktop */
};

/* All that a plan is made from. */
struct basis {
    const struct checkpoint *c;
    const struct trit_model_options *options;
    struct drafter_info drafter;
    struct vision_info tower;
    struct lora_size lora;
};

static struct basis basis_of(const struct checkpoint *c, const struct trit_model_options *options)
{
    struct basis b = {.c = c, .options = options};
    if (drafter_probe(&b.drafter, c, options->drafter, options->speculation, NULL))
        b.drafter = (struct drafter_info){0};
    if (vision_probe(&b.tower, c, options->mmproj, !options->no_quantize, NULL))
        b.tower = (struct vision_info){0};
    lora_probe(&b.lora, c, options, NULL);
    return b;
}

/* A pass cannot be interrupted, and on the CPU a large model runs as fast on fewer rows. */
static size_t batch_of(const struct basis *b, size_t gpu_layers)
{
    if (b->options->batch)
        return b->options->batch;
    if (gpu_layers == b->c->hp.layers)
        return GPU_BATCH;
    return b->c->parameters > (uint64_t)6e9 ? DEFAULT_BATCH / 4 : DEFAULT_BATCH;
}

static uint64_t weight_bytes(const struct weight_plan *w, enum memory_kind memory)
{
    return w->is_matrix && memory == MEMORY_GPU ? gpu_matrix_bytes(&w->source) : plan_bytes(w, 1);
}

/* Adds the layers from `first` to `end`, with the working memory of their stage. */
static void add_layers(struct memory_plan *plan, enum memory_kind memory, const struct basis *b,
                       size_t first, size_t end)
{
    const struct hparams *hp = &b->c->hp;
    const struct kv_format kv = {b->options->key_type, b->options->value_type};
    const struct workload workload = activations_workload(hp, plan->batch);
    const size_t attentions = hparams_attention_between(hp, first, end);
    struct footprint *f = &plan->on[memory];
    if (first == end)
        return;
    for (size_t i = first * ROLE_COUNT; i < end * ROLE_COUNT; i++)
        if (i % ROLE_COUNT >= ROLE_MIXER_NORM)
            f->weights += weight_bytes(&b->c->plan->weights[i], memory);
    for (size_t i = first; i < end; i++)
        f->weights += b->lora.layers[i];
    f->weights += b->lora.embedding;
    f->working += lora_lay_out(&(struct rows){0}, NULL, b->lora.rank, plan->batch);
    f->working +=
        activations_lay_out(&(struct activations){0}, NULL, hp, plan->batch, end == hp->layers);
    f->working +=
        memory == MEMORY_GPU ? gpu_working_bytes(&workload) : cpu_working_bytes(&workload);
    f->state = (end - first - attentions) * hparams_layer_state_bytes(hp);
    f->per_token = attentions * kv_layer_bytes(kv, hp->kv_heads, hp->head_dim) / KV_PAGE;
}

/* The embedding stays in its file. For the drafter and the tower their sizes on the CPU stand in,
 * which are no smaller than on a GPU. */
static void add_head(struct memory_plan *plan, enum memory_kind memory, const struct basis *b)
{
    const struct drafter_info *d = &b->drafter;
    struct footprint *f = &plan->on[memory];
    for (size_t role = ROLE_HEAD; role < ROLE_MIXER_NORM; role++)
        f->weights += weight_bytes(&b->c->plan->weights[role], memory);
    f->weights += b->lora.head;
    plan->on[MEMORY_HOST].weights += b->lora.table;
    f->tower = b->tower.memory_bytes;
    f->drafter = d->memory_bytes;
    f->weights += d->memory_bytes;
    f->working += d->working_bytes + plan->batch * d->row_bytes;
    f->per_sequence = d->carry_bytes;
    f->draft[0].per_token = d->bytes_per_token;
    f->draft[0].window = d->window;
    f->draft[1].per_token = d->near_bytes_per_token;
    f->draft[1].window = d->near_window;
}

static struct memory_plan plan_with(const struct basis *b, size_t gpu_layers)
{
    const size_t layers = b->c->hp.layers;
    struct memory_plan plan = {.gpu_layers = gpu_layers, .batch = batch_of(b, gpu_layers)};
    add_layers(&plan, MEMORY_HOST, b, 0, layers - gpu_layers);
    add_layers(&plan, MEMORY_GPU, b, layers - gpu_layers, layers);
    add_head(&plan, gpu_layers ? MEMORY_GPU : MEMORY_HOST, b);
    if (gpu_layers)
        plan.on[MEMORY_HOST].working += gpu_host_bytes();
    return plan;
}

struct memory_plan memory_plan_of(const struct checkpoint *c,
                                  const struct trit_model_options *options, size_t gpu_layers)
{
    const struct basis b = basis_of(c, options);
    return plan_with(&b, min_size(gpu_layers, c->hp.layers));
}

/* Placing the layers */

static size_t most_layers(const struct basis *b)
{
    return b->options->gpu_layers ? min_size(b->options->gpu_layers, b->c->hp.layers)
                                  : b->c->hp.layers;
}

/* The caller has named both a GPU and its number of layers. */
static bool is_fixed(const struct basis *b)
{
    return b->options->gpu_layers && device_is_named(b->options);
}

static struct device_needs needs_with(const struct basis *b, size_t gpu_layers)
{
    const bool short_of_room = gpu_layers < most_layers(b);
    const size_t usual = short_of_room ? SPLIT_CONTEXT : WHOLE_CONTEXT;
    const struct memory_plan plan = plan_with(b, gpu_layers);
    struct device_needs needs = {
        .tokens = b->options->context ? b->options->context : min_size(b->c->hp.context, usual),
        .one_layer = short_of_room && gpu_layers == 1,
    };
    needs.bytes = footprint_bytes(&plan.on[MEMORY_GPU], needs.tokens);
    needs.bytes += short_of_room ? needs.bytes / SPLIT_MARGIN : 0;
    return needs;
}

struct device_needs memory_plan_needs(const struct checkpoint *c,
                                      const struct trit_model_options *options)
{
    const struct basis b = basis_of(c, options);
    const struct device_needs whole = needs_with(&b, most_layers(&b)), one = needs_with(&b, 1);
    struct device_needs needs = is_fixed(&b) || whole.bytes <= one.bytes ? whole : one;
    needs.kernels = plan_kernels(c, (struct kv_format){options->key_type, options->value_type});
    if (b.lora.rank && !needs.kernels.products[PACK_F16].width) /* the adapters' A */
        needs.kernels.products[PACK_F16].width = c->hp.embd;
    return needs;
}

struct memory_plan memory_plan_place(const struct checkpoint *c,
                                     const struct trit_model_options *options,
                                     const struct gpu_memory *gpu)
{
    const struct basis b = basis_of(c, options);
    size_t layers = gpu->bytes ? most_layers(&b) : 0;
    while (layers && !is_fixed(&b) && needs_with(&b, layers).bytes > gpu->bytes)
        layers--;
    return plan_with(&b, !layers && gpu->bytes && gpu->named ? most_layers(&b) : layers);
}

/* Sums */

uint64_t memory_plan_sequence(const struct memory_plan *plan, size_t tokens)
{
    uint64_t bytes = 0;
    for (const struct footprint *f = plan->on; f < plan->on + MEMORY_KINDS; f++)
        bytes += f->state + (uint64_t)round_up(tokens, KV_PAGE) * f->per_token;
    return bytes;
}

/* A window may reach into a page at either end. */
uint64_t footprint_draft(const struct footprint *f, size_t tokens)
{
    uint64_t bytes = f->per_sequence;
    for (size_t i = 0; i < COUNT_OF(f->draft); i++) {
        const size_t window = f->draft[i].window;
        const size_t kept = window ? min_size(tokens, window + KV_PAGE) : tokens;
        bytes += (uint64_t)round_up(kept, KV_PAGE) * f->draft[i].per_token;
    }
    return bytes;
}

uint64_t footprint_sequence(const struct footprint *f, size_t tokens)
{
    return f->state + (uint64_t)round_up(tokens, KV_PAGE) * f->per_token +
           footprint_draft(f, tokens);
}

uint64_t footprint_bytes(const struct footprint *f, size_t tokens)
{
    return f->weights + f->tower + f->working + footprint_sequence(f, tokens);
}
