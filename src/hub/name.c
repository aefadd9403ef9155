#include "hub/name.h"

#include <stdio.h>
#include <string.h>

#include "base/file.h"

bool name_ends_with(const char *text, const char *suffix)
{
    size_t size = strlen(text), tail = strlen(suffix);
    return size >= tail && !strcasecmp(text + size - tail, suffix);
}

const char *name_without_hub(const char *text)
{
    static const char *const hosts[] = {"hf.co/", "huggingface.co/"};
    for (size_t i = 0; i < COUNT_OF(hosts); i++)
        if (!strncasecmp(text, hosts[i], strlen(hosts[i])) && strchr(text + strlen(hosts[i]), '/'))
            return text + strlen(hosts[i]);
    return text;
}

/* The length of the owner or name at the start of `text`, by the hub's rules; 0 if it has none. */
static size_t repo_part(const char *text)
{
    size_t size = strspn(text, "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789._-");
    return size && !strchr(".-", text[0]) && !strchr(".-", text[size - 1]) ? size : 0;
}

static bool is_repo(const char *text)
{
    size_t owner = repo_part(text), name = text[owner] == '/' ? repo_part(text + owner + 1) : 0;
    return owner && name && !text[owner + 1 + name] && !strstr(text, "--") && !strstr(text, "..");
}

static int fail_unknown_name(const struct model_name *name, struct trit_error *err)
{
    struct bytes near = {0};
    catalog_near_names(name->repo, &near);
    if (near.size)
        error_set(err, TRIT_E_NOT_FOUND, "%s: no such file or catalog model; near names: %s",
                  name->text, near.data);
    else
        error_set(err, TRIT_E_NOT_FOUND,
                  "%s: no such file or catalog model; `trit list` shows the names", name->text);
    bytes_free(&near);
    return TRIT_E_NOT_FOUND;
}

static int fail_unknown_packing(const struct model_name *name, struct trit_error *err)
{
    const char *packing = name->packing ? name->packing : "";
    if (!strcasecmp(packing, TOWER_PACKING) || !strcasecmp(packing, DRAFTER_PACKING))
        return fail(err, TRIT_E_NOT_FOUND, "%s: none is published for this model", name->text);
    struct bytes known = {0};
    for (size_t i = 0; i < name->entry->n_files; i++)
        bytes_printf(&known, "%s, ", name->entry->files[i].packing);
    int rc = known.failed ? fail_nomem(err)
                          : fail(err, TRIT_E_NOT_FOUND, "%s: no such packing; choose from %smlx",
                                 name->text, known.data);
    bytes_free(&known);
    return rc;
}

static int parse_catalog_name(struct model_name *name, struct trit_error *err)
{
    name->entry = catalog_by_name(name->repo);
    if (!name->entry)
        return fail_unknown_name(name, err);
    if (name->packing && !strcasecmp(name->packing, "mlx")) {
        name->kind = NAME_REPO;
        name->packing = NULL;
        snprintf(name->repo, sizeof name->repo, "%s", name->entry->mlx_repo);
        return 0;
    }
    name->file = catalog_file(name->entry, name->packing);
    if (!name->file)
        return fail_unknown_packing(name, err);
    name->kind = NAME_CATALOG;
    name->plain = name->packing ? NULL : catalog_without_mtp(name->entry, name->file);
    snprintf(name->repo, sizeof name->repo, "%s", name->file->repo);
    return 0;
}

static void describe_repo(struct model_name *name)
{
    name->kind = NAME_REPO;
    if (name->packing && !strcasecmp(name->packing, "latest")) {
        name->packing = NULL;
        name->as_in_ollama = true;
    }
    name->entry = catalog_by_repo(name->repo);
    name->file = name->entry ? catalog_file(name->entry, name->packing) : NULL;
    if (name->file && strcasecmp(name->file->repo, name->repo) != 0)
        name->file = NULL;
    if (name->file && !name->packing)
        name->plain = catalog_without_mtp(name->entry, name->file);
}

int name_parse_remote(struct model_name *out, const char *text, struct trit_error *err)
{
    const char *repo = name_without_hub(text);
    const size_t size = strcspn(repo, ":");
    *out = (struct model_name){
        .text = text, .packing = repo[size] ? repo + size + 1 : NULL, .as_in_ollama = repo != text};
    if (!size)
        return fail(err, TRIT_E_ARGUMENT, "the model's name is empty; `trit list` shows the names");
    if (size >= sizeof out->repo)
        return fail(err, TRIT_E_NOT_FOUND, "%.200s...: no such file or folder", text);
    if (strstr(text, "://"))
        return fail(err, TRIT_E_NOT_FOUND, "%s: a URL is not a model; give OWNER/NAME[:PACKING]",
                    text);
    if (out->packing && !*out->packing)
        return fail(err, TRIT_E_ARGUMENT, "%s: the packing after the colon is missing", text);
    memcpy(out->repo, repo, size);

    bool like_file = name_ends_with(text, ".gguf") || name_ends_with(text, ".safetensors");
    /* A drive's letter is followed by a colon too. */
    const bool like_path = strchr(text, '\\') || path_is_absolute(text);
    if ((like_file && !out->packing) || like_path ||
        (strchr(out->repo, '/') && !is_repo(out->repo)))
        return fail(err, TRIT_E_NOT_FOUND, "%s: no such file or folder", text);
    if (!strchr(out->repo, '/'))
        return parse_catalog_name(out, err);
    describe_repo(out);
    return 0;
}

int name_parse(struct model_name *out, const char *text, struct trit_error *err)
{
    struct os_info info;
    const int why = os_path_info(text, &info);
    if (!why) {
        *out = (struct model_name){.kind = NAME_PATH, .text = text, .entry = catalog_by_path(text)};
        return 0;
    }
    const int rc = name_parse_remote(out, text, err);
    if (rc && (why == EACCES || why == ELOOP))
        return os_fail(err, why, "%s", text);
    return rc;
}
