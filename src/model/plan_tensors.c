/* GGUF writers disagree on how tensors are named and joined. A plan works from a table of its own,
 * in which each weight is one tensor under its usual name. */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "model/planner.h"

enum { NAME_SIZE = 320, MAX_PIECES = 3 };

/* A fused tensor stacks the rows of its pieces. A piece without rows ends the list. */
struct fusion {
    const char *stem;
    struct {
        const char *stem;
        size_t rows;
    } pieces[MAX_PIECES];
};

/* Splits "blk.N.STEM.SUFFIX". A name of another form gives an empty stem. */
struct layer_name {
    size_t layer;
    struct span stem;
    const char *suffix; /* This starts with its dot, or is empty. */
};

static struct layer_name parse_name(const char *name)
{
    const size_t digits = strncmp(name, "blk.", 4) ? 0 : strspn(name + 4, "0123456789");
    if (!digits || name[4 + digits] != '.')
        return (struct layer_name){.stem = span_of(""), .suffix = ""};
    const char *stem = name + 4 + digits + 1;
    const size_t size = strcspn(stem, ".");
    return (struct layer_name){strtoul(name + 4, NULL, 10), {stem, size}, stem + size};
}

/* In a recurrent layer attn_qkv is one weight. The layers after the last are MTP blocks. */
static struct fusion fusion_of(const struct hparams *hp, struct layer_name name)
{
    const bool recurrent = name.layer < hp->layers && hp->recurrent[name.layer];
    const size_t q = hp->heads * hp->head_dim * (hp->arch == ARCH_QWEN35 ? 2 : 1);
    const size_t kv = hp->kv_heads * hp->head_dim, heads = hp->gdn_value_heads;
    const struct fusion attention = {"attn_qkv", {{"attn_q", q}, {"attn_k", kv}, {"attn_v", kv}}};
    const struct fusion inputs = {
        "attn_qkv_gate",
        {{"attn_qkv", hparams_gdn_channels(hp)}, {"attn_gate", heads * hp->gdn_dim}}};
    const struct fusion gates = {"ssm_beta_alpha", {{"ssm_beta", heads}, {"ssm_alpha", heads}}};
    const struct fusion f = !recurrent                           ? attention
                            : span_equals(name.stem, gates.stem) ? gates
                                                                 : inputs;
    const bool has_rows = !strcmp(name.suffix, ".weight") || !strcmp(name.suffix, ".bias");
    return has_rows && span_equals(name.stem, f.stem) ? f : (struct fusion){0};
}

/* The table has room. */
static int add(struct tensor_table *table, struct tensor t, const char *name,
               struct trit_error *err)
{
    t.name = strdup(name);
    if (!t.name)
        return fail_nomem(err);
    table->items[table->count++] = t;
    return 0;
}

/* A bias is one row with a value for each of its matrix's rows. */
static int add_pieces(struct tensor_table *table, const struct tensor *t, const struct fusion *f,
                      struct layer_name name, struct trit_error *err)
{
    const bool bias = t->rows == 1 && packing_is_float(t->packing);
    const size_t width = bias ? 1 : t->width, rows = bias ? t->width : t->rows;
    const size_t due = f->pieces[0].rows + f->pieces[1].rows + f->pieces[2].rows;
    if (rows != due)
        return fail(err, TRIT_E_FORMAT,
                    "damaged: tensor %s has %zu rows, but the settings call for %zu", t->name, rows,
                    due);
    struct tensor piece = *t;
    int rc = 0;
    for (size_t i = 0; !rc && i < MAX_PIECES && f->pieces[i].rows; i++) {
        char text[NAME_SIZE];
        snprintf(text, sizeof text, "blk.%zu.%s%s", name.layer, f->pieces[i].stem, name.suffix);
        tensor_set_shape(&piece, (uint64_t[]){width, f->pieces[i].rows}, 2);
        rc = add(table, piece, text, err);
        piece.offset += tensor_bytes(&piece);
    }
    return rc;
}

/* Ollama's names */

/* Its files may hold the vision tower too, which trit does not read from there. */
static bool is_of_tower(const char *name)
{
    return !strncmp(name, "v.", 2) || !strncmp(name, "mm.", 3);
}

/* Its MTP head is not counted among the blocks, and keeps the checkpoint's names outside its layer.
 */
static void rename_mtp(char out[NAME_SIZE], const struct hparams *hp, const char *name)
{
    static const char layer[] = "mtp.layers.0.";
    if (!strncmp(name, layer, strlen(layer)))
        snprintf(out, NAME_SIZE, "blk.%zu.%s", hp->layers, name + strlen(layer));
    for (size_t role = 0; role < MTP_ROLE_COUNT; role++) {
        char theirs[NAME_SIZE];
        snprintf(theirs, sizeof theirs, "mtp.%s.weight", plan_folder_stem(role, true));
        if ((role < ROLE_MIXER_NORM || role >= ROLE_COUNT) && !strcmp(name, theirs))
            snprintf(out, NAME_SIZE, "blk.%zu.%s.weight", hp->layers,
                     plan_gguf_stem(hp, role, true));
    }
}

/* Leaves `out` empty for a tensor that is not the decoder's or its first MTP head's. */
static void usual_name(char out[NAME_SIZE], const struct hparams *hp, const char *name)
{
    const struct layer_name parts = parse_name(name);
    const bool bare_bias = span_equals(parts.stem, "ssm_dt") && !*parts.suffix;
    const bool hybrid = hp->arch == ARCH_QWEN35;
    out[0] = '\0';
    if (hybrid && !strncmp(name, "mtp.", 4))
        rename_mtp(out, hp, name);
    else if (!hybrid || !is_of_tower(name))
        snprintf(out, NAME_SIZE, "%s%s", name, bare_bias ? ".bias" : "");
}

int plan_separate_tensors(struct tensor_table *out, const struct tensor_table *stored,
                          const struct hparams *hp, struct trit_error *err)
{
    out->items = calloc(MAX_PIECES * stored->count + 1, sizeof *out->items);
    int rc = out->items ? 0 : fail_nomem(err);
    for (size_t i = 0; !rc && i < stored->count; i++) {
        const struct tensor *t = &stored->items[i];
        char name[NAME_SIZE];
        usual_name(name, hp, t->name);
        const struct fusion f = fusion_of(hp, parse_name(name));
        if (f.stem)
            rc = add_pieces(out, t, &f, parse_name(name), err);
        else if (*name)
            rc = add(out, *t, name, err);
    }
    return rc ? rc : tensor_table_sort(out, err);
}
