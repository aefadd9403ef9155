/* Fields: a MODEL argument; a repository's files, one to a line; one of Ollama's manifests.
 *
 * Whatever is chosen must be in the listing, and whatever becomes a file's name must be safe. */
#include "fuzz.h"

#include "hub/choose.h"
#include "hub/ollama_manifest.h"
#include "hub/store.h"

static void check_choice(const struct listing *files, const char *text)
{
    struct model_name name;
    struct hub_choice choice = {0};
    struct trit_error err;
    if (accepted(name_parse_remote(&name, text, &err), &err) &&
        accepted(choose_files(&choice, files, &name, scratch_folder(), &err), &err)) {
        CHECK(choice.listing.count);
        for (size_t i = 0; i < choice.listing.count; i++) {
            const char *path = choice.listing.files[i].path;
            CHECK(listing_find(files, path) && !strpbrk(path, ":\\") && !strstr(path, "/../"));
        }
    }
    listing_free(&choice.listing);
}

/* Each file is listed under the packing that would choose it. */
static void check_names(const struct listing *files, const char *text)
{
    struct store store = {0};
    const struct stored_model *found;
    struct trit_error err;
    for (size_t i = 0; i < files->count; i++) {
        struct bytes name = {0};
        bytes_puts(&name, "o/n:");
        choose_packing_of(files, &files->files[i], &name);
        CHECK(!store_add(&store, &(struct stored_model){.name = name.data, .path = ""}, NULL));
        bytes_free(&name);
    }
    if (accepted(store_find(&found, &store, text, &err), &err))
        CHECK(found >= store.models && found < store.models + store.count);
    store_free(&store);
}

static void check_manifest(json_t *root)
{
    const struct manifest m = manifest_read(root);
    CHECK(m.fault || is_digest(m.weights.hex));
    CHECK(!*m.tower.hex || is_digest(m.tower.hex));
    CHECK(!*m.layers.adapter.hex || is_digest(m.layers.adapter.hex));
    CHECK(!*m.layers.system.hex || is_digest(m.layers.system.hex));
    CHECK(!*m.layers.parameters.hex || is_digest(m.layers.parameters.hex));
    json_decref(root);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    struct span input = {(const char *)data, size};
    const struct span name = split_field(&input), lines = split_field(&input);
    char *text = strndup(name.data, name.size), *paths = strndup(lines.data, lines.size);
    struct listing files = {.whole = size % 2};
    CHECK(text && paths);
    for (char *rest = paths; rest && files.count < 64;)
        CHECK(!listing_add(&files, strsep(&rest, "\n"), 1, NULL, NULL));
    check_choice(&files, text);
    check_names(&files, text);
    check_manifest(take_json(&input, JSON_ALLOW_NUL));
    listing_free(&files);
    free(paths);
    free(text);
    return 0;
}
