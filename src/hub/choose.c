#include "hub/choose.h"

#include <ctype.h>
#include <stdlib.h>
#include <string.h>

#include "base/file.h"
#include "format/gguf.h"

#define WEIGHTS "model.safetensors"
#define INDEX "model.safetensors.index.json"

static int add(struct hub_choice *out, const struct repo_file *file, struct trit_error *err)
{
    return listing_add(&out->listing, file->path, file->size, file->digest, err);
}

/* Safetensors checkpoints */

static bool has_checkpoint(const struct listing *listing)
{
    return listing_find(listing, WEIGHTS) || listing_find(listing, INDEX);
}

static int add_required(struct hub_choice *out, const struct listing *listing, const char *path,
                        struct trit_error *err)
{
    const struct repo_file *file = listing_find(listing, path);
    if (!file)
        return fail(err, TRIT_E_NOT_FOUND, "the repository lacks %s, which the model needs", path);
    return listing_find(&out->listing, path) ? 0 : add(out, file, err);
}

static int add_shards(struct hub_choice *out, const struct listing *listing, const char *snapshot,
                      struct trit_error *err)
{
    char *path = path_join(snapshot, INDEX);
    json_t *index = NULL;
    int rc = path ? file_read_json(path, &index, err) : fail_nomem(err);
    free(path);
    out->index_only = rc == TRIT_E_NOT_FOUND;
    if (rc && !out->index_only)
        return rc;

    rc = 0;
    json_t *map = json_object_get(index, "weight_map");
    for (void *at = json_object_iter(map); at && !rc; at = json_object_iter_next(map, at)) {
        const char *shard = json_string_value(json_object_iter_value(at));
        rc = shard ? add_required(out, listing, shard, err)
                   : fail(err, TRIT_E_FORMAT, INDEX " names a shard that is not a string");
    }
    if (!rc && index && !out->listing.count)
        rc = fail(err, TRIT_E_FORMAT, INDEX " names no shards");
    json_decref(index);
    return rc ? rc : add_required(out, listing, INDEX, err);
}

static int choose_folder(struct hub_choice *out, const struct listing *listing,
                         const char *snapshot, struct trit_error *err)
{
    static const char *const optional[] = {
        "generation_config.json",   "tokenizer_config.json", "special_tokens_map.json",
        "chat_template.jinja",      "chat_template.json",    "hadamard.json",
        "preprocessor_config.json", "processor_config.json", "hadamard_packing.json",
    };
    out->folder = true;
    int rc = listing_find(listing, WEIGHTS) || !listing_find(listing, INDEX)
                 ? add_required(out, listing, WEIGHTS, err)
                 : add_shards(out, listing, snapshot, err);
    if (rc || out->index_only)
        return rc;
    /* With no listing to say otherwise, a folder that lacks this one was cut short. */
    if (!listing->whole)
        rc = add_required(out, listing, "tokenizer_config.json", err);
    for (size_t i = 0; i < COUNT_OF(optional) && !rc; i++)
        if (listing_find(listing, optional[i]))
            rc = add_required(out, listing, optional[i], err);
    if (!rc)
        rc = add_required(out, listing, "tokenizer.json", err);
    return rc ? rc : add_required(out, listing, "config.json", err);
}

/* GGUF files */

size_t choose_stem_size(const char *path)
{
    const struct gguf_part_name part = gguf_part_name(path);
    return part.count ? part.stem
                      : strlen(path) - (name_ends_with(path, ".gguf") ? strlen(".gguf") : 0);
}

/* The first part of a split file stands for all of them. */
static bool starts_a_gguf(const char *path)
{
    return name_ends_with(path, ".gguf") && gguf_part_name(path).number <= 1;
}

const char *choose_sidecar_kind(const char *path)
{
    const char *name = path_base_name(path);
    if (!starts_a_gguf(name))
        return NULL;
    if (strcasestr(name, "mmproj"))
        return TOWER_PACKING;
    return strcasestr(name, "dspark") || strcasestr(name, "dflash") ? DRAFTER_PACKING : NULL;
}

bool choose_is_model(const char *path)
{
    return starts_a_gguf(path) && !choose_sidecar_kind(path) &&
           !name_ends_with(path, "imatrix.gguf");
}

/* Sidecars of one kind differ only in precision, so the first type that trit runs well will do. */
static int choose_sidecar(struct hub_choice *out, const struct listing *listing, const char *kind,
                          struct trit_error *err)
{
    static const char *const types[] = {"Q8_0", "Q4_1", "Q4_0", "F16", ""};
    for (size_t t = 0; t < COUNT_OF(types); t++) {
        for (size_t i = 0; i < listing->count; i++) {
            const struct repo_file *file = &listing->files[i];
            const char *its = choose_sidecar_kind(file->path);
            if (its && !strcasecmp(its, kind) && strcasestr(path_base_name(file->path), types[t]))
                return add(out, file, err);
        }
    }
    return fail(err, TRIT_E_NOT_FOUND, "the repository has no %s file", kind);
}

bool choose_starts_with_type(const char *word)
{
    static const char *const families[] = {"Q", "IQ", "TQ", "PQ", "PTQ", "F", "FP", "BF", "MXFP"};
    size_t letters = 0;
    while (isalpha((unsigned char)word[letters]))
        letters++;
    for (size_t i = 0; i < COUNT_OF(families); i++)
        if (letters == strlen(families[i]) && !strncasecmp(word, families[i], letters))
            return isdigit((unsigned char)word[letters]);
    return false;
}

/* A model file's name from the first word that is a type, without ".gguf". So PQ2_0 is not taken
 * for Q2_0, nor "PQ2_0-MTP-Q8_0" for Q8_0. Empty if there is no such word. */
static struct span tag_of(const char *path)
{
    const char *name = path_base_name(path), *end = name + strlen(name) - strlen(".gguf");
    for (const char *c = name; c < end; c++)
        if ((c == name || strchr("-._", c[-1])) && choose_starts_with_type(c))
            return (struct span){c, (size_t)(end - c)};
    return (struct span){end, 0};
}

static int fold(char c)
{
    return c == '-' ? '_' : tolower((unsigned char)c);
}

enum match { MATCH_NONE, MATCH_START_OF_TAG, MATCH_TAG, MATCH_NAME, MATCH_PATH };

/* An empty packing matches every model file. */
static enum match match_of(const char *path, struct span packing)
{
    if (!name_ends_with(path, ".gguf"))
        return MATCH_NONE;
    if (span_equals(packing, path))
        return MATCH_PATH;
    if (strlen(path_base_name(path)) == packing.size &&
        !strncasecmp(path_base_name(path), packing.data, packing.size))
        return MATCH_NAME;
    if (!choose_is_model(path))
        return MATCH_NONE;
    struct span tag = tag_of(path);
    if (tag.size < packing.size)
        return MATCH_NONE;
    for (size_t i = 0; i < packing.size; i++)
        if (fold(tag.data[i]) != fold(packing.data[i]))
            return MATCH_NONE;
    if (tag.size == packing.size || !packing.size)
        return MATCH_TAG;
    return strchr("-.", tag.data[packing.size]) ? MATCH_START_OF_TAG : MATCH_NONE;
}

/* How many files match best; *first is one of them. A loose match counts only in a whole listing,
 * since a part may lack the better one. */
static size_t best_matches(const struct listing *listing, struct span packing,
                           const struct repo_file **first)
{
    enum match best = listing->whole ? MATCH_START_OF_TAG : MATCH_TAG;
    size_t count = 0;
    for (size_t i = 0; i < listing->count; i++) {
        enum match match = match_of(listing->files[i].path, packing);
        if (match > best) {
            best = match;
            count = 0;
        }
        if (match == best && count++ == 0)
            *first = &listing->files[i];
    }
    return count;
}

void choose_packing_of(const struct listing *listing, const struct repo_file *file,
                       struct bytes *out)
{
    const struct repo_file *first = NULL;
    struct span tag = tag_of(file->path);
    if (tag.size && best_matches(listing, tag, &first) == 1 && first == file)
        bytes_append(out, tag.data, tag.size);
    else
        bytes_puts(out, file->path);
}

static int fail_with_choices(const struct listing *listing, enum trit_status status,
                             const char *why, struct trit_error *err)
{
    struct bytes list = {0};
    if (has_checkpoint(listing))
        bytes_puts(&list, FOLDER_PACKING);
    for (size_t i = 0; i < listing->count && list.size < sizeof err->message; i++) {
        if (choose_is_model(listing->files[i].path)) {
            bytes_puts(&list, list.size ? ", " : "");
            choose_packing_of(listing, &listing->files[i], &list);
        }
    }
    if (list.size)
        error_set(err, status, "%s; after a colon, give one of %s", why, list.data);
    else
        error_set(err, status, "the repository has no GGUF model and no safetensors checkpoint");
    bytes_free(&list);
    return status;
}

static bool is_split(const char *path)
{
    const char *of = strstr(path_base_name(path), "-of-");
    return of && strspn(of + 4, "0123456789") == 5;
}

int choose_files(struct hub_choice *out, const struct listing *listing,
                 const struct model_name *name, const char *snapshot, struct trit_error *err)
{
    const char *packing = name->packing ? name->packing : "";
    if (!strcasecmp(packing, FOLDER_PACKING))
        return choose_folder(out, listing, snapshot, err);

    const struct repo_file *file = name->file ? listing_find(listing, name->file->name) : NULL;
    if (file)
        return add(out, file, err);
    if (name->file)
        return fail_with_choices(listing, TRIT_E_NOT_FOUND, "the usual file is not there", err);

    if (!strcasecmp(packing, TOWER_PACKING) || !strcasecmp(packing, DRAFTER_PACKING))
        return choose_sidecar(out, listing, packing, err);

    size_t count = best_matches(listing, (struct span){packing, strlen(packing)}, &file);
    if (!count && !*packing && has_checkpoint(listing))
        return choose_folder(out, listing, snapshot, err);
    if (!count)
        return fail_with_choices(listing, TRIT_E_NOT_FOUND, "no file has that packing", err);
    if (is_split(file->path) && (*packing || count == 1))
        return fail(err, TRIT_E_UNSUPPORTED, "%s is part of a split GGUF, which trit cannot read",
                    file->path);
    if (count > 1)
        return fail_with_choices(listing, TRIT_E_ARGUMENT, "several files would do", err);
    return add(out, file, err);
}
