#include "hub/cache.h"

#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "base/file.h"
#include "base/json.h"
#include "base/os/os.h"
#include "hub/settings.h"

int cache_other_spellings(const struct cache *cache, struct listing *out, struct trit_error *err)
{
    struct os_names names;
    int rc = os_list_folder(&names, cache->root) == ENOMEM ? fail_nomem(err) : 0;
    for (size_t i = 0; !rc && i < names.count; i++)
        if (!strcasecmp(names.items[i], cache->folder) &&
            strcmp(names.items[i], cache->folder) != 0)
            rc = listing_add(out, names.items[i], 0, NULL, err);
    os_names_free(&names);
    return rc;
}

static int adopt_spelling(struct cache *cache, struct trit_error *err)
{
    struct listing others = {0};
    const int rc = cache_other_spellings(cache, &others, err);
    if (!rc && others.count)
        memcpy(cache->folder, others.files[0].path, strlen(cache->folder));
    listing_free(&others);
    return rc;
}

int cache_init(struct cache *cache, const char *repo, struct trit_error *err)
{
    struct bytes root = {0};
    int rc = settings_cache_root(&root, err);
    if (!rc && root.size >= sizeof cache->root)
        rc = fail(err, TRIT_E_IO, "the model cache's path is too long; set HF_HUB_CACHE");
    if (!rc) {
        int owner = (int)strcspn(repo, "/");
        snprintf(cache->root, sizeof cache->root, "%s", root.data);
        snprintf(cache->folder, sizeof cache->folder, "models--%.*s--%s", owner, repo,
                 repo + owner + (repo[owner] == '/'));
    }
    bytes_free(&root);
    return rc || path_is_folder(cache_path(cache, ".").text) ? rc : adopt_spelling(cache, err);
}

struct path cache_path(const struct cache *cache, const char *format, ...)
{
    struct path path;
    int size = snprintf(path.text, sizeof path.text, "%s/%s/", cache->root, cache->folder);
    va_list args;
    va_start(args, format);
    vsnprintf(path.text + size, sizeof path.text - (size_t)size, format, args);
    va_end(args);
    return path;
}

bool cache_place_of(struct cache_place *out, const char *path)
{
    static const char prefix[] = "models--", middle[] = "snapshots";
    for (const char *at = path; (at = strstr(at, prefix)); at++) {
        const char *owner = at + strlen(prefix), *end = owner + strcspn(owner, OS_SEPARATORS);
        const char *dashes = strstr(owner, "--");
        if (!dashes || dashes > end || end - owner >= REPO_LIMIT || !*end ||
            strncmp(end + 1, middle, strlen(middle)) != 0 ||
            !path_is_separator(end[1 + strlen(middle)]))
            continue;
        const char *commit = end + strlen(middle) + 2;
        size_t size = strcspn(commit, OS_SEPARATORS);
        snprintf(out->repo, sizeof out->repo, "%.*s/%.*s", (int)(dashes - owner), owner,
                 (int)(end - dashes - 2), dashes + 2);
        snprintf(out->commit.id, sizeof out->commit.id, "%s", commit);
        out->file = commit + size + strspn(commit + size, OS_SEPARATORS);
        return size == SHA1_DIGITS && is_commit(out->commit.id);
    }
    return false;
}

/* Reading */

int cache_read_folder(const char *folder, struct listing *out, struct trit_error *err)
{
    struct os_names names;
    const int cause = os_list_folder(&names, folder);
    int rc = cause && cause != ENOENT && cause != ENOTDIR ? os_fail(err, cause, "%s", folder) : 0;
    for (size_t i = 0; !rc && i < names.count; i++)
        rc = listing_add(out, names.items[i], 0, NULL, err);
    os_names_free(&names);
    return rc;
}

bool cache_read_main(const struct cache *cache, struct commit *out)
{
    struct bytes text = {0};
    bool found = !file_read_text(cache_path(cache, "refs/main").text, 256, &text, NULL);
    if (found) {
        bytes_truncate(&text, strcspn(text.data, " \r\n"));
        found = is_commit(text.data);
    }
    if (found)
        memcpy(out->id, text.data, sizeof out->id);
    bytes_free(&text);
    return found;
}

struct blob_name cache_linked_digest(const char *path)
{
    struct blob_name digest = {""};
    struct path target;
    os_read_link(path, target.text, sizeof target.text);
    const char *name = path_base_name(target.text);
    if (name != target.text && is_digest(name))
        memcpy(digest.hex, name, strlen(name) + 1);
    return digest;
}

/* Adds a file to `files`, or a folder to `folders`. Links to folders are not followed. */
static int scan_entry(const char *snapshot, const char *path, struct listing *files,
                      struct listing *folders, struct trit_error *err)
{
    struct os_info info;
    const char *relative = path + strlen(snapshot) + 1;
    if (!os_link_info(path, &info) && info.kind == OS_FOLDER)
        return listing_add(folders, relative, 0, NULL, err);
    if (os_path_info(path, &info) || info.kind != OS_FILE)
        return 0;
    return listing_add(files, relative, info.size, cache_linked_digest(path).hex, err);
}

static int scan_folder(const char *snapshot, const char *folder, struct listing *files,
                       struct listing *folders, struct trit_error *err)
{
    struct listing names = {0};
    int rc = cache_read_folder(folder, &names, err);
    for (size_t i = 0; i < names.count && !rc; i++) {
        char *path = path_join(folder, names.files[i].path);
        rc = path ? scan_entry(snapshot, path, files, folders, err) : fail_nomem(err);
        free(path);
    }
    listing_free(&names);
    return rc;
}

int cache_scan_folder(const char *folder, struct listing *out, struct trit_error *err)
{
    struct listing folders = {0}; /* It grows as it is walked. */
    int rc = scan_folder(folder, folder, out, &folders, err);
    for (size_t i = 0; i < folders.count && !rc; i++) {
        char *inner = path_join(folder, folders.files[i].path);
        rc = inner ? scan_folder(folder, inner, out, &folders, err) : fail_nomem(err);
        free(inner);
    }
    listing_free(&folders);
    return rc;
}

int cache_scan(const struct cache *cache, const char *commit, struct listing *out,
               struct trit_error *err)
{
    return cache_scan_folder(cache_path(cache, "snapshots/%s", commit).text, out, err);
}

int cache_read_listing(const struct cache *cache, const char *commit, struct listing *out,
                       struct trit_error *err)
{
    /* Recent versions of huggingface_hub save a listing too, in the form that ours follows. */
    json_t *saved = NULL;
    if (file_read_json(cache_path(cache, "trit/%s.json", commit).text, &saved, NULL))
        file_read_json(cache_path(cache, "trees/%s.json", commit).text, &saved, NULL);

    int rc = 0;
    json_t *files = json_object_get(saved, "files");
    out->whole = json_integer_value(json_object_get(saved, "format_version")) == 1;
    for (void *at = json_object_iter(files); at && out->whole && !rc;
         at = json_object_iter_next(files, at)) {
        const json_t *file = json_object_iter_value(at);
        const json_t *sha256 = json_object_get(file, "lfs_sha256");
        rc =
            listing_add(out, json_object_iter_key(at),
                        (uint64_t)json_integer_value(json_object_get(file, "size")),
                        json_string_value(sha256 ? sha256 : json_object_get(file, "blob_id")), err);
    }
    json_decref(saved);
    return out->whole ? rc : cache_scan(cache, commit, out, err);
}

int cache_blob_is_linked(const struct cache *cache, const char *digest, bool *linked,
                         struct trit_error *err)
{
    struct listing commits = {0}, held = {0};
    int rc = cache_read_folder(cache_path(cache, "snapshots").text, &commits, err);
    for (size_t i = 0; i < commits.count && !rc; i++)
        rc = cache_scan(cache, commits.files[i].path, &held, err);
    *linked = false;
    for (size_t i = 0; i < held.count; i++)
        *linked |= !strcmp(held.files[i].digest, digest);
    listing_free(&commits);
    listing_free(&held);
    return rc;
}

bool cache_holds(const struct cache *cache, const char *commit, const struct repo_file *file)
{
    struct path path = cache_path(cache, "snapshots/%s/%s", commit, file->path);
    struct blob_name linked = cache_linked_digest(path.text);
    struct os_info info;
    return !os_path_info(path.text, &info) && info.kind == OS_FILE && info.size == file->size &&
           (!*linked.hex || !*file->digest || !strcmp(linked.hex, file->digest));
}

uint64_t cache_bytes(const struct cache *cache, const char *commit, const struct repo_file *file)
{
    struct os_info info;
    if (cache_holds(cache, commit, file))
        return file->size;
    if (os_path_info(cache_path(cache, "blobs/%s.incomplete", file->digest).text, &info))
        return 0;
    return info.size <= file->size ? info.size : 0;
}

uint64_t cache_total_bytes(const struct cache *cache, const char *commit,
                           const struct listing *files)
{
    uint64_t bytes = 0;
    for (size_t i = 0; i < files->count; i++)
        bytes += cache_bytes(cache, commit, &files->files[i]);
    return bytes;
}
