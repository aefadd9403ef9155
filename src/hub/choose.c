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
    if (!is_portable_path(file->path))
        return fail(err, TRIT_E_UNSUPPORTED,
                    "%s: a file cannot have this name on every system; choose another", file->path);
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

bool choose_is_mtp_file(const struct hub_choice *choice, const char *path)
{
    return choice->folder && !strncmp(path, "mtp/", 4) && name_ends_with(path, ".safetensors");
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
    for (size_t i = 0; i < listing->count && !rc; i++)
        if (choose_is_mtp_file(out, listing->files[i].path))
            rc = add_required(out, listing, listing->files[i].path, err);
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

/* Adds the file, or all the parts of the split file that it belongs to. */
static int add_gguf(struct hub_choice *out, const struct listing *listing, const char *path,
                    struct trit_error *err)
{
    const size_t count = gguf_part_name(path).count;
    int rc = count ? 0 : add_required(out, listing, path, err);
    for (size_t number = 1; !rc && number <= count; number++) {
        char *part = gguf_part_path(path, number);
        rc = part ? add_required(out, listing, part, err) : fail_nomem(err);
        free(part);
    }
    return rc;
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
                return add_gguf(out, listing, file->path, err);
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

/* Returns the text from its first word that is a type, or an empty span at its end. */
static struct span from_type(const char *start, const char *end)
{
    for (const char *c = start; c < end; c++)
        if ((c == start || strchr("-._", c[-1])) && choose_starts_with_type(c))
            return (struct span){c, (size_t)(end - c)};
    return (struct span){end, 0};
}

/* A tag is the stem of a file's name from the first word that is a type. So PQ2_0 is not taken for
 * Q2_0, nor "PQ2_0-MTP-Q8_0" for Q8_0. A file without such a word has the tag of its folder. */
static struct span tag_of(const char *path)
{
    const char *name = path_base_name(path);
    const struct span tag = from_type(name, path + choose_stem_size(path));
    return tag.size || name == path ? tag : from_type(path, path + strcspn(path, "/"));
}

static int fold(char c)
{
    return c == '-' ? '_' : tolower((unsigned char)c);
}

static bool is_spelt(const char *text, struct span packing)
{
    for (size_t i = 0; i < packing.size; i++)
        if (fold(text[i]) != fold(packing.data[i]))
            return false;
    return true;
}

/* A packing may bring the words before a tag along, as "UD-Q4_K_XL" and "i1-Q4_K_M" do. */
static bool ends_in_tag(const char *path, struct span tag, struct span packing)
{
    const size_t end = (size_t)(tag.data - path) + tag.size;
    const char *start = path + end - min_size(end, packing.size);
    return tag.size && packing.size <= end && is_spelt(start, packing) &&
           (start == path || strchr("-._/", start[-1]));
}

static bool is_unsloths(const char *path, struct span tag)
{
    return tag.size && tag.data - path >= 3 && !strncasecmp(tag.data - 3, "UD-", 3);
}

/* Beside X-Q4_K_M.gguf there may be Unsloth's own mix of that name, or an MTP head on its own. */
static bool is_variant(const char *path, struct span tag)
{
    return is_unsloths(path, tag) || !strncasecmp(path_base_name(path), "mtp-", 4);
}

enum match { MATCH_NONE, MATCH_START_OF_TAG, MATCH_VARIANT, MATCH_TAG, MATCH_NAME, MATCH_PATH };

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
    const struct span tag = tag_of(path);
    if (!packing.size)
        return MATCH_TAG;
    if (tag.size < packing.size)
        return ends_in_tag(path, tag, packing) ? MATCH_TAG : MATCH_NONE;
    if (!is_spelt(tag.data, packing))
        return MATCH_NONE;
    if (tag.size == packing.size)
        return is_variant(path, tag) ? MATCH_VARIANT : MATCH_TAG;
    return strchr("-.", tag.data[packing.size]) ? MATCH_START_OF_TAG : MATCH_NONE;
}

/* How many files match best; *first is one of them. A loose match counts only in a whole listing,
 * since a part may lack the better one. */
static size_t best_matches(const struct listing *listing, struct span packing,
                           const struct repo_file **first)
{
    enum match best = listing->whole ? MATCH_START_OF_TAG : MATCH_VARIANT;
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
    if (is_unsloths(file->path, tag))
        tag = (struct span){tag.data - 3, tag.size + 3};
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
    if (count > 1 && !*packing && name->as_in_ollama &&
        best_matches(listing, span_of("Q4_K_M"), &file) == 1)
        count = 1;
    if (count > 1)
        return fail_with_choices(listing, TRIT_E_ARGUMENT, "several files would do", err);
    return add_gguf(out, listing, file->path, err);
}
