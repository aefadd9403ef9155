/* trit list: what is downloaded, and what the catalog offers this machine. */
#include <string.h>

#include "base/system.h"
#include "cli/cli.h"
#include "hub/catalog.h"
#include "hub/store.h"

/* An estimate from the size alone: the weights, an eighth more for their layout in memory, and
 * 512 MiB for a short context. `trit inspect` has the figure for a downloaded model. */
static bool fits(const struct catalog_file *file, uint64_t memory)
{
    return file->size + file->size / 8 + (512u << 20) <= memory;
}

static void print_downloads(const struct store *store, const char *heading)
{
    int width = 20;
    for (size_t i = 0; i < store->count; i++)
        width = (int)max_size((size_t)width, strlen(store->models[i].name));
    if (store->count)
        puts(heading);
    for (size_t i = 0; i < store->count; i++) {
        const struct stored_model *m = &store->models[i];
        printf("  %-*s  %9s", width, m->name, human_bytes(m->size).text);
        if (m->keeper)
            printf("  %s's", m->keeper);
        if (m->fault)
            printf(": %s", m->fault);
        else if (!m->path)
            printf("  incomplete: %s so far", human_bytes(m->arrived).text);
        putchar('\n');
    }
}

static void print_catalog(uint64_t memory)
{
    printf("\nCatalog (this machine has %s of memory):\n", human_bytes(memory).text);
    printf("  %-20s  %-9s  %9s  %-4s  %s\n", "NAME", "PACKING", "SIZE", "FITS",
           "OTHER PACKINGS, AND SIDECARS");
    for (size_t i = 0; catalog_at(i); i++) {
        const struct catalog_model *m = catalog_at(i);
        printf("  %-20s  %-9s  %9s  %-4s  ", m->name, m->files[0].packing,
               human_bytes(m->files[0].size).text, fits(&m->files[0], memory) ? "yes" : "no");
        for (size_t j = 1; j < m->n_files; j++)
            printf("%s ", m->files[j].packing);
        fputs("mlx", stdout);
        for (size_t j = 0; j < m->n_sidecars; j++)
            printf(" %s", m->sidecars[j].packing);
        putchar('\n');
    }
}

static json_t *download_json(const struct stored_model *m)
{
    const struct json_field fields[] = {
        {"name", json_c_string(m->name)},
        {"path", m->path ? json_c_string(m->path) : json_null()},
        {"size", json_size(m->size)},
        {"arrived", json_size(m->arrived)},
        {"keeper", m->keeper ? json_string(m->keeper) : NULL},
    };
    return json_fields(fields, COUNT_OF(fields) - !m->keeper);
}

static json_t *downloads_json(const struct store *store)
{
    json_t *downloads = json_array();
    for (size_t i = 0; i < store->count; i++)
        downloads = json_push(downloads, download_json(&store->models[i]));
    return downloads;
}

static json_t *sidecars_json(const struct catalog_model *m)
{
    json_t *files = json_array();
    for (size_t i = 0; i < m->n_sidecars; i++) {
        const struct catalog_file *f = &m->sidecars[i];
        files = json_push(files, json_pack("{ss ss sI ss}", "packing", f->packing, "file", f->name,
                                           "size", (json_int_t)f->size, "sha256", f->sha256));
    }
    return files;
}

static json_t *catalog_json(uint64_t memory)
{
    json_t *files = json_array();
    for (size_t i = 0; catalog_at(i); i++) {
        const struct catalog_model *m = catalog_at(i);
        for (const struct catalog_file *f = m->files; f < m->files + m->n_files; f++)
            files = json_push(files, json_pack("{ss ss sb ss ss sI ss sb so}", "name", m->name,
                                               "packing", f->packing, "default", f == m->files,
                                               "repo", f->repo, "file", f->name, "size",
                                               (json_int_t)f->size, "sha256", f->sha256, "fits",
                                               fits(f, memory), "sidecars", sidecars_json(m)));
    }
    return files;
}

static int print_json(const struct store *store, const struct store *sidecars, uint64_t memory,
                      struct trit_error *err)
{
    const struct json_field fields[] = {
        {"memory", json_size(memory)},
        {"downloaded", downloads_json(store)},
        {"sidecars", downloads_json(sidecars)},
        {"catalog", catalog_json(memory)},
    };
    json_t *all = json_fields(fields, COUNT_OF(fields));
    int rc = cli_print_json(all, err);
    json_decref(all);
    return rc;
}

static int list_main(const struct options *o)
{
    struct store store = {0}, sidecars = {0};
    struct trit_error err;
    int rc = store_list(&store, &err);
    if (!rc)
        rc = store_list_sidecars(&sidecars, &err);
    if (!rc && o->json) {
        rc = print_json(&store, &sidecars, memory_limit(), &err);
    } else if (!rc) {
        if (!store.count && !sidecars.count)
            puts("Nothing is downloaded; `trit pull NAME` fetches a model.");
        print_downloads(&store, "Downloaded:");
        print_downloads(&sidecars, "Sidecars:");
        print_catalog(memory_limit());
    }
    store_free(&store);
    store_free(&sidecars);
    return cli_exit(rc, &err);
}

const struct command command_list = {
    .name = "list",
    .summary = "Show the downloaded models and the catalog",
    .details = "NAME means a model's first packing, and NAME:PACKING another. NAME:mmproj is\n"
               "its vision tower, and NAME:drafter its drafter. FITS is an estimate for a short\n"
               "context. Models that Ollama or LM Studio downloaded are shown too, and trit runs\n"
               "them by these names.\n",
    .groups = TAKES_JSON,
    .main = list_main,
};
