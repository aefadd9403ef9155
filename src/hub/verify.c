#include "hub/verify.h"

#include <string.h>

#include "base/file.h"
#include "hub/checksum.h"

/* A link names its blob; where there are no links, the saved listing tells. */
static struct blob_name hub_digest(const char *path)
{
    struct cache_place place;
    struct cache cache;
    struct listing listing = {0};
    struct blob_name name = {""};
    if (!cache_place_of(&place, path))
        return name;
    name = cache_linked_digest(path);
    if (!*name.hex && !cache_init(&cache, place.repo, NULL) &&
        !cache_read_listing(&cache, place.commit.id, &listing, NULL) &&
        listing_find(&listing, place.file))
        memcpy(name.hex, listing_find(&listing, place.file)->digest, sizeof name.hex);
    listing_free(&listing);
    return name;
}

static const struct catalog_file *published_as(const char *path)
{
    const struct catalog_model *entry = catalog_by_path(path);
    for (size_t i = 0; entry && i < entry->n_files; i++)
        if (!strcasecmp(entry->files[i].name, path_base_name(path)))
            return &entry->files[i];
    return catalog_sidecar_by_path(path);
}

int verify_file(struct verify_result *out, const char *path, const char *expected,
                const struct trit_progress *progress, struct trit_error *err)
{
    struct blob_name hub = hub_digest(path), git = {""};
    const struct catalog_file *published = published_as(path);
    const char *advice = "download it again", *blob = path_base_name(path);
    *out = (struct verify_result){0};
    if (expected) {
        out->witness = "the given";
    } else if (*hub.hex) {
        out->witness = "the hub's";
        expected = hub.hex;
        advice = "`trit rm` it and pull it again";
    } else if (!strncmp(blob, "sha256-", 7) && is_digest(blob + 7)) {
        out->witness = "Ollama's";
        expected = blob + 7;
        advice = "pull it again with Ollama";
    } else if (published) {
        out->witness = "the catalog's";
        expected = published->sha256;
    }

    struct digest digest;
    bool by_git = expected && strlen(expected) == SHA1_DIGITS;
    int rc = digest_file(&digest, path, progress, err);
    if (!rc && by_git)
        rc = checksum_file(&git, path, expected, NULL, err);
    if (rc)
        return rc;
    out->sha256 = digest_hex(&digest);
    const char *actual = by_git ? git.hex : out->sha256.text;
    if (expected && strcasecmp(actual, expected) != 0)
        return fail(err, TRIT_E_FORMAT,
                    "%s: damaged or replaced: its checksum is %s, not %s %s; %s", path, actual,
                    out->witness, expected, advice);
    return 0;
}
