/* trit inspect: what a model is and what it needs, from its headers alone. */
#include <dirent.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>

#include "cli/json.h"
#include "cli/load.h"
#include "model/checkpoint.h"

struct report {
    const struct checkpoint *c;
    size_t context;
    uint64_t kv_bytes, state_bytes, total_bytes;
    json_t *sidecars; /* objects with "kind" and "file" */
};

static const char *const container_names[] = {
    [CONTAINER_GGUF] = "gguf", [CONTAINER_MLX] = "mlx", [CONTAINER_HF] = "safetensors"};

/* By content, never by name. NULL for anything else, a damaged file included. */
static const char *sidecar_kind(const char *path)
{
    struct gguf g = {0};
    const char *kind = NULL;
    if (!gguf_open(&g, path, NULL)) {
        struct span architecture = gguf_string(gguf_find(&g, "general.architecture"));
        if (span_equals(architecture, "clip"))
            kind = "projector";
        else if (span_equals(architecture, "dspark") || span_equals(architecture, "dflash"))
            kind = "drafter";
        else if (gguf_find(&g, "kv_mean_center.k_rot"))
            kind = "kv-bias";
    }
    gguf_close(&g);
    return kind;
}

static int named_gguf(const struct dirent *entry)
{
    const char *extension = strrchr(entry->d_name, '.');
    return extension && !strcasecmp(extension, ".gguf");
}

static bool add_if_sidecar(json_t *list, const char *folder, const char *name)
{
    char *path = path_join(folder, name);
    if (!path)
        return false;
    const char *kind = sidecar_kind(path);
    free(path);
    return !kind || !json_array_append_new(
                        list, json_pack("{s:s,s:o}", "kind", kind, "file", cli_json_string(name)));
}

/* NULL if memory ran out. A folder that cannot be listed has none. */
static json_t *find_sidecars(const struct checkpoint *c)
{
    const char *slash = strrchr(c->path, '/');
    char *folder = c->container != CONTAINER_GGUF ? strdup(c->path)
                   : slash                        ? strndup(c->path, (size_t)(slash + 1 - c->path))
                                                  : strdup(".");
    json_t *list = json_array();
    bool ok = folder && list;
    struct dirent **entries = NULL;
    int count = ok ? scandir(folder, &entries, named_gguf, alphasort) : 0;
    for (int i = 0; i < count; i++) {
        ok = ok && add_if_sidecar(list, folder, entries[i]->d_name);
        free(entries[i]);
    }
    free(entries);
    free(folder);
    if (ok)
        return list;
    json_decref(list);
    return NULL;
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
    return json_pack("{s:I,s:I,s:I,s:I,s:I}", "context", (json_int_t)r->context, "weights_bytes",
                     (json_int_t)r->c->memory_bytes, "kv_bytes", (json_int_t)r->kv_bytes,
                     "state_bytes", (json_int_t)r->state_bytes, "total_bytes",
                     (json_int_t)r->total_bytes);
}

static int print_json(const struct report *r, struct trit_error *err)
{
    const struct checkpoint *c = r->c;
    const struct hparams *hp = &c->hp;
    const struct json_field fields[] = {
        {"path", cli_json_string(c->path)},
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
        {"sidecars", json_incref(r->sidecars)},
        {"memory", memory_json(r)},
    };
    json_t *object = cli_json_object(fields, COUNT_OF(fields));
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
        printf(", and %zu for multi-token prediction (skipped)", hp->mtp_layers);
    printf("\nwidth         %zu, feed-forward %zu\n", hp->embd, hp->ff);
    printf("heads         %zu of size %zu, sharing %zu KV heads\n", hp->heads, hp->head_dim,
           hp->kv_heads);
    printf("vocabulary    %zu%s\n", hp->vocabulary, c->tied ? ", tied head" : "");
    printf("context       %zu\n", hp->context);
}

static void print_sidecars(const json_t *sidecars)
{
    if (!json_array_size(sidecars))
        puts("sidecars      none");
    for (size_t i = 0; i < json_array_size(sidecars); i++) {
        const json_t *sidecar = json_array_get(sidecars, i);
        const char *file = json_string_value(json_object_get(sidecar, "file"));
        printf("%-14s", i ? "" : "sidecars");
        cli_write(stdout, (struct span){file, strlen(file)}, false);
        printf(" (%s, not used)\n", json_string_value(json_object_get(sidecar, "kind")));
    }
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
    print_sidecars(r->sidecars);
    printf("memory        %s with %zu tokens in the context\n", human_bytes(r->total_bytes).text,
           r->context);
    printf("  weights     %s\n", human_bytes(c->memory_bytes).text);
    printf("  KV cache    %s, taken as the context fills (%s a token)\n",
           human_bytes(r->kv_bytes).text,
           human_bytes(hparams_kv_bytes_per_token(&c->hp, (struct kv_format){0})).text);
    if (r->state_bytes)
        printf("  state       %s\n", human_bytes(r->state_bytes).text);
}

static int describe(const struct checkpoint *c, const struct options *o, struct trit_error *err)
{
    struct report r = {.c = c, .context = o->context ? o->context : c->hp.context};
    r.kv_bytes = (uint64_t)r.context * hparams_kv_bytes_per_token(&c->hp, (struct kv_format){0});
    r.state_bytes = hparams_state_bytes(&c->hp);
    r.total_bytes = c->memory_bytes + r.kv_bytes + r.state_bytes;
    r.sidecars = find_sidecars(c);
    int rc = r.sidecars ? 0 : fail_nomem(err);
    if (!rc && o->json)
        rc = print_json(&r, err);
    else if (!rc)
        print_text(&r);
    json_decref(r.sidecars);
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
