/* trit inspect: what a model is and what it needs, from its headers alone. */
#include <stdlib.h>
#include <string.h>

#include "base/file.h"
#include "cli/load.h"
#include "model/draft/draft.h"

struct report {
    const struct checkpoint *c;
    size_t context;
    struct kv_format kv;
    uint64_t kv_bytes, state_bytes, total_bytes;
    uint64_t drafter_bytes, tower_bytes; /* not in the total, since they may never be loaded */
    struct sidecar_list sidecars;
    struct drafter_info drafter;
    bool own_tower, published_tower;
};

static const char *const kv_names[] = {
    [TRIT_KV_F16] = "f16", [TRIT_KV_Q8_0] = "q8_0", [TRIT_KV_Q4_0] = "q4_0"};

static const char *const container_names[] = {
    [CONTAINER_GGUF] = "gguf", [CONTAINER_MLX] = "mlx", [CONTAINER_HF] = "safetensors"};

static const char *const kind_names[] = {
    [SIDECAR_TOWER] = "projector", [SIDECAR_DRAFTER] = "drafter"};

static bool is_used(const struct report *r, const struct sidecar *s)
{
    return s == sidecars_best(&r->sidecars, s->kind, TRIT_SPEC_AUTO);
}

static json_t *sidecar_json(const struct report *r, const struct sidecar *s)
{
    const struct json_field fields[] = {
        {"kind", json_string(kind_names[s->kind])},
        {"file", json_c_string(path_base_name(s->path))},
        {"path", json_c_string(s->path)},
        {"used", json_boolean(is_used(r, s))},
        {"misfit", s->misfit.status ? json_c_string(s->misfit.message) : json_null()},
        {"memory_bytes", json_size(s->memory_bytes)},
    };
    return json_fields(fields, COUNT_OF(fields));
}

static json_t *sidecars_json(const struct report *r)
{
    json_t *list = json_array();
    for (size_t i = 0; i < r->sidecars.count; i++)
        list = json_push(list, sidecar_json(r, &r->sidecars.items[i]));
    return list;
}

static json_t *rotation_json(const struct checkpoint *c)
{
    if (!c->rotation_version)
        return json_null();
    return json_pack("{s:i,s:I}", "version", c->rotation_version, "block_size",
                     (json_int_t)c->rotation_block);
}

static json_t *memory_json(const struct report *r)
{
    return json_pack("{s:I,s:I,s:I,s:I,s:I,s:I,s:I}", "context", (json_int_t)r->context,
                     "weights_bytes", (json_int_t)r->c->memory_bytes, "kv_bytes",
                     (json_int_t)r->kv_bytes, "state_bytes", (json_int_t)r->state_bytes,
                     "total_bytes", (json_int_t)r->total_bytes, "drafter_bytes",
                     (json_int_t)r->drafter_bytes, "tower_bytes", (json_int_t)r->tower_bytes);
}

static int print_json(const struct report *r, struct trit_error *err)
{
    const struct checkpoint *c = r->c;
    const struct hparams *hp = &c->hp;
    const struct json_field fields[] = {
        {"path", json_c_string(c->path)},
        {"container", json_string(container_names[c->container])},
        {"file_bytes", json_size(c->file_bytes)},
        {"architecture", json_string(architecture_name(hp->arch))},
        {"parameters", json_size(c->parameters)},
        {"packing", json_string(packing_info(c->packing)->name)},
        {"rotation", rotation_json(c)},
        {"layers", json_size(hp->layers)},
        {"attention_layers", json_size(hparams_attention_layers(hp))},
        {"mtp_layers", json_size(hp->mtp_layers)},
        {"embedding_length", json_size(hp->embd)},
        {"feed_forward_length", json_size(hp->ff)},
        {"heads", json_size(hp->heads)},
        {"kv_heads", json_size(hp->kv_heads)},
        {"head_dim", json_size(hp->head_dim)},
        {"vocabulary", json_size(hp->vocabulary)},
        {"tied_head", json_boolean(c->tied)},
        {"context_length", json_size(hp->context)},
        {"mtp_head", json_boolean(!c->plan->mtp_fault.status)},
        {"drafter", r->drafter.name ? json_string(r->drafter.name) : json_null()},
        {"vision", json_boolean(r->tower_bytes || r->published_tower)},
        {"sidecars", sidecars_json(r)},
        {"memory", memory_json(r)},
    };
    json_t *object = json_fields(fields, COUNT_OF(fields));
    int rc = cli_print_json(object, err);
    json_decref(object);
    return rc;
}

static void print_shape(const struct checkpoint *c)
{
    const struct hparams *hp = &c->hp;
    size_t attention = hparams_attention_layers(hp);
    printf("architecture  %s, %s parameters\n", architecture_name(hp->arch),
           human_count(c->parameters).text);
    printf("layers        %zu", hp->layers);
    if (attention < hp->layers)
        printf(" (%zu attention, %zu Gated DeltaNet)", attention, hp->layers - attention);
    if (hp->mtp_layers)
        printf(", and %zu for multi-token prediction", hp->mtp_layers);
    printf("\nwidth         %zu, feed-forward %zu\n", hp->embd, hp->ff);
    printf("heads         %zu of size %zu, sharing %zu KV heads\n", hp->heads, hp->head_dim,
           hp->kv_heads);
    printf("vocabulary    %zu%s\n", hp->vocabulary, c->tied ? ", tied head" : "");
    printf("context       %zu\n", hp->context);
}

static void print_sidecar(const struct report *r, const struct sidecar *s)
{
    const char *why = s->misfit.message;
    if (!strncmp(why, s->path, strlen(s->path)) && why[strlen(s->path)])
        why += strlen(s->path) + 1;
    cli_write(stdout, span_of(path_base_name(s->path)), false);
    printf(" (%s, %s", kind_names[s->kind],
           s->misfit.status ? "does not fit:"
           : is_used(r, s)  ? "used"
                            : "not used");
    cli_write(stdout, span_of(why), false);
    puts(")");
}

static void print_sidecars(const struct report *r)
{
    const struct trit_error *fault = &r->c->plan->mtp_fault;
    if (r->own_tower || r->published_tower)
        printf("vision tower  %s\n",
               r->own_tower ? "its own" : "published, and downloaded with the first image");
    if (fault->status != TRIT_E_NOT_FOUND) {
        printf("MTP head      %s", fault->status ? "unusable: " : "its own");
        cli_write(stdout, span_of(fault->message), false);
        putchar('\n');
    }
    if (!r->sidecars.count)
        puts("sidecars      none");
    for (size_t i = 0; i < r->sidecars.count; i++) {
        printf("%-14s", i ? "" : "sidecars");
        print_sidecar(r, &r->sidecars.items[i]);
    }
}

static void print_memory(const struct report *r)
{
    printf("memory        %s with %zu tokens in the context\n", human_bytes(r->total_bytes).text,
           r->context);
    printf("  weights     %s\n", human_bytes(r->c->memory_bytes).text);
    printf("  KV cache    %s, taken as the context fills (%s a token, as %s and %s)\n",
           human_bytes(r->kv_bytes).text, human_bytes(r->kv_bytes / r->context).text,
           kv_names[r->kv.keys], kv_names[r->kv.values]);
    if (r->state_bytes)
        printf("  state       %s\n", human_bytes(r->state_bytes).text);
    if (r->drafter_bytes)
        printf("  and         %s for the %s drafter, unless --spec is off or ngram\n",
               human_bytes(r->drafter_bytes).text, r->drafter.name);
    if (r->tower_bytes)
        printf("  and         %s for the vision tower, from the first image on\n",
               human_bytes(r->tower_bytes).text);
}

static void print_text(const struct report *r)
{
    const struct checkpoint *c = r->c;
    fputs("model         ", stdout);
    cli_write(stdout, (struct span){c->path, strlen(c->path)}, false);
    printf("\ncontainer     %s, %s\n", container_names[c->container],
           human_bytes(c->file_bytes).text);
    print_shape(c);
    printf("packing       %s\n", packing_info(c->packing)->name);
    if (c->rotation_version)
        printf("rotation      Hadamard, version %d, blocks of %zu\n", c->rotation_version,
               c->rotation_block);
    else
        puts("rotation      none");
    print_sidecars(r);
    print_memory(r);
}

/* Fills in the options with the drafter and the tower that the model would run with. */
static int survey_sidecars(struct report *r, struct trit_model_options *options,
                           struct trit_error *err)
{
    const struct sidecar *tower = sidecars_best(&r->sidecars, SIDECAR_TOWER, TRIT_SPEC_AUTO);
    const struct sidecar *drafter = sidecars_best(&r->sidecars, SIDECAR_DRAFTER, TRIT_SPEC_AUTO);
    options->mmproj = tower ? tower->path : NULL;
    options->drafter = drafter ? drafter->path : NULL;
    return drafter_probe(&r->drafter, r->c, options->drafter, TRIT_SPEC_AUTO, err);
}

/* The figures are those of the model on the CPU. */
static void enter_plan(struct report *r, const struct trit_model_options *options)
{
    const struct memory_plan plan = memory_plan_of(r->c, options, 0);
    const struct footprint *f = &plan.on[MEMORY_HOST];
    r->kv_bytes = (uint64_t)r->context * f->per_token;
    r->state_bytes = f->state;
    r->total_bytes = f->weights - f->drafter + r->kv_bytes + r->state_bytes;
    r->drafter_bytes = f->drafter + footprint_draft(f, r->context);
    r->tower_bytes = f->tower;
    r->own_tower = f->tower && !options->mmproj;
    r->published_tower = !f->tower && sidecars_tower_is_published(r->c->path);
}

static int describe(const struct checkpoint *c, const struct options *o, struct trit_error *err)
{
    struct trit_model_options options = load_options(o);
    struct report r = {
        .c = c,
        .context = o->context ? o->context : c->hp.context,
        .kv = {options.key_type, options.value_type},
    };
    int rc = sidecars_list(&r.sidecars, c->path, err);
    if (!rc)
        rc = survey_sidecars(&r, &options, err);
    if (!rc)
        enter_plan(&r, &options);
    if (!rc && o->json)
        rc = print_json(&r, err);
    else if (!rc)
        print_text(&r);
    sidecar_list_free(&r.sidecars);
    return rc;
}

static int inspect_main(const struct options *o)
{
    struct trit_error err;
    struct hub_model source = {0};
    struct checkpoint *c = NULL;
    int rc = load_resolve(&source, o->model, &err);
    if (!rc)
        rc = checkpoint_open(&c, source.path, !o->no_quantize, &err);
    if (!rc) {
        rc = describe(c, o, &err);
        checkpoint_close(c);
    }
    free(source.path);
    return cli_exit(rc, &err);
}

const struct command command_inspect = {
    .name = "inspect",
    .arguments = "MODEL",
    .summary = "Describe a model and the memory that it needs, without loading it",
    .groups = TAKES_MODEL | TAKES_CONTEXT | TAKES_JSON,
    .main = inspect_main,
};
