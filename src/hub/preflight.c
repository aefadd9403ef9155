#include "hub/preflight.h"

#include <stdlib.h>
#include <string.h>

#include "base/json.h"
#include "hub/api.h"
#include "model/checkpoint.h"
#include "text/tokenizer/tokenizer.h"

enum { SMALL_BYTES = 1 << 20, CONFIG_LIMIT = 32 << 20 };

/* These are the chosen files, as a gguf_reader sees them. */
struct remote {
    struct http *http;
    const struct cache *cache;
    const char *repo, *commit;
    const struct listing *files;
};

static int remote_size(void *user, const char *path, uint64_t *out, struct trit_error *err)
{
    const struct repo_file *file = listing_find(((struct remote *)user)->files, path);
    if (!file)
        return fail(err, TRIT_E_NOT_FOUND, "the repository lacks %s", path);
    *out = file->size;
    return 0;
}

static int remote_read(void *user, const char *path, uint64_t offset, void *out, size_t size,
                       struct trit_error *err)
{
    const struct remote *r = user;
    struct bytes url = {0};
    int rc = api_file_url(r->http, r->repo, r->commit, path, &url, err);
    if (!rc && size)
        rc = api_read_range(r->http, url.data, offset, out, size, err);
    if (rc)
        error_prefix(err, path);
    bytes_free(&url);
    return rc;
}

/* GGUF files */

/* Whether a sidecar fits depends on the model that it will be given to, so only the types of its
 * tensors are checked. */
static bool is_sidecar(const struct gguf *g)
{
    const struct span architecture = gguf_string(gguf_find(g, "general.architecture"));
    return span_equals(architecture, "clip") || span_equals(architecture, "dspark") ||
           span_equals(architecture, "dflash") || !architecture.data ||
           span_equals(gguf_string(gguf_find(g, "general.type")), "adapter");
}

static int check_gguf(struct remote *r, struct trit_error *err)
{
    const struct gguf_reader reader = {remote_size, remote_read, r};
    struct checkpoint *c = calloc(1, sizeof *c);
    struct tokenizer *tokenizer = NULL;
    const char *path = r->files->files[0].path;
    int rc = c && (c->path = strdup(path)) ? gguf_open_with(&c->gguf, path, &reader, err)
                                           : fail_nomem(err);
    if (!rc && !is_sidecar(&c->gguf) && !(rc = checkpoint_describe(c, false, err)))
        rc = tokenizer_from_gguf(&tokenizer, &c->gguf, err);
    tokenizer_free(tokenizer);
    checkpoint_close(c);
    return rc;
}

/* Folders */

/* It is read into memory, since in a snapshot it would say that the download is complete. */
static int check_config(struct remote *r, struct trit_error *err)
{
    static const char name[] = "config.json";
    const size_t size = (size_t)min_size(listing_find(r->files, name)->size, CONFIG_LIMIT);
    char *text = calloc(size + 1, 1);
    json_t *config = NULL;
    int rc = text ? remote_read(r, name, 0, text, size, err) : fail_nomem(err);
    const size_t mark = !rc && !strncmp(text, "\xef\xbb\xbf", 3) ? 3 : 0;
    if (!rc &&
        ((rc = json_parse((struct span){text + mark, size - mark}, JSON_ALLOW_NUL, &config, err)) ||
         (rc = hparams_from_config(&(struct hparams){0}, config, err))))
        error_prefix(err, name);
    json_decref(config);
    free(text);
    return rc;
}

static int check_tokenizer(struct remote *r, struct trit_error *err)
{
    const struct listing one = {
        .files = (struct repo_file *)listing_find(r->files, "tokenizer.json"), .count = 1};
    struct tokenizer *tokenizer = NULL;
    int rc = download_files(r->http, r->cache, r->repo, r->commit, &one, err);
    if (!rc)
        rc = tokenizer_from_folder(&tokenizer, cache_path(r->cache, "snapshots/%s", r->commit).text,
                                   err);
    tokenizer_free(tokenizer);
    return rc;
}

int preflight_check(struct http *http, const struct cache *cache, const char *repo,
                    const char *commit, const struct hub_choice *choice, struct trit_error *err)
{
    struct remote r = {http, cache, repo, commit, &choice->listing};
    const uint64_t arrived = cache_total_bytes(cache, commit, r.files);
    const uint64_t needed = listing_bytes(r.files) - arrived;
    /* A GGUF that is being resumed has been through this already. */
    if (choice->index_only || needed <= SMALL_BYTES || (arrived && !choice->folder))
        return 0;
    int rc = download_check_room(cache, needed, err);
    if (!rc)
        rc = (choice->folder ? check_config : check_gguf)(&r, err);
    return rc || !choice->folder ? rc : check_tokenizer(&r, err);
}
