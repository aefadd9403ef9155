#include "hub/shared_blobs.h"

#include <stdlib.h>

#include "base/file.h"

enum { REFS_LIMIT = 16 << 20 };

static struct path shared_path(const struct cache *cache, const char *hash, const char *suffix)
{
    struct path path;
    snprintf(path.text, sizeof path.text, "%s/blobs/%.2s/%s%s", cache->root, hash, hash, suffix);
    return path;
}

static bool has_known_layout(const struct cache *cache)
{
    struct path marker;
    struct bytes text = {0};
    snprintf(marker.text, sizeof marker.text, "%s/blobs/.huggingface-shared-blobs", cache->root);
    const bool known = !file_read_text(marker.text, 16, &text, NULL) && !strcmp(text.data, "1\n");
    bytes_free(&text);
    return known;
}

/* A link that cannot be looked at, such as another user's, may still lead to the bytes. */
static bool may_lead_to(const struct cache *cache, const char *link, const struct os_info *bytes)
{
    struct os_info found;
    char *path = path_join(cache->root, link);
    const int cause = path ? os_path_info(path, &found) : ENOMEM;
    free(path);
    return cause ? cause != ENOENT : os_same_file(&found, bytes);
}

static bool is_unused(const struct cache *cache, const char *hash, const struct os_info *bytes)
{
    struct bytes refs = {0};
    bool unused = !file_read_text(shared_path(cache, hash, ".refs").text, REFS_LIMIT, &refs, NULL);
    for (char *rest = refs.data; unused && rest;)
        unused = !may_lead_to(cache, strsep(&rest, "\r\n"), bytes);
    bytes_free(&refs);
    return unused;
}

uint64_t shared_blob_release(const struct cache *cache, const char *hash)
{
    const struct path path = shared_path(cache, hash, "");
    struct os_info bytes = {0};
    int lock = OS_NO_FILE;
    const bool removed =
        has_known_layout(cache) &&
        !os_open(&lock, shared_path(cache, hash, ".lock").text, OS_WRITE | OS_CREATE) &&
        !os_lock(lock, OS_LOCK_FILE) && !os_link_info(path.text, &bytes) && bytes.kind == OS_FILE &&
        is_unused(cache, hash, &bytes) && !os_remove(path.text);
    if (removed)
        os_remove(shared_path(cache, hash, ".refs").text);
    os_close(lock);
    return removed ? bytes.size : 0;
}
