/* trit list: what is downloaded, and what the catalog offers this machine. */
#include <string.h>

#include "base/system.h"
#include "cli/json.h"
#include "hub/catalog.h"
#include "hub/store.h"

/* An estimate from the size alone: the weights, an eighth more for their layout in memory, and
 * 512 MiB for a short context. `trit inspect` has the figure for a downloaded model. */
static bool fits(const struct catalog_file *file, uint64_t memory)
{
    return file->size + file->size / 8 + (512u << 20) <= memory;
}

static void print_downloads(const struct store *store)
{
    int width = 20;
    for (size_t i = 0; i < store->count; i++)
        width = (int)max_size((size_t)width, strlen(store->models[i].name));
    puts(store->count ? "Downloaded:" : "Nothing is downloaded; `trit pull NAME` fetches a model.");
    for (size_t i = 0; i < store->count; i++) {
        const struct stored_model *m = &store->models[i];
        printf("  %-*s  %9s", width, m->name, human_bytes(m->size).text);
        if (!m->path)
            printf("  incomplete: %s so far", human_bytes(m->arrived).text);
        putchar('\n');
    }
}

static void print_catalog(uint64_t memory)
{
    printf("\nCatalog (this machine has %s of memory):\n", human_bytes(memory).text);
    printf("  %-20s  %-7s  %9s  %-4s  %s\n", "NAME", "PACKING", "SIZE", "FITS", "OTHER PACKINGS");
    for (size_t i = 0; catalog_at(i); i++) {
        const struct catalog_model *m = catalog_at(i);
        printf("  %-20s  %-7s  %9s  %-4s  ", m->name, m->files[0].packing,
               human_bytes(m->files[0].size).text, fits(&m->files[0], memory) ? "yes" : "no");
        for (size_t j = 1; j < m->n_files; j++)
            printf("%s ", m->files[j].packing);
        puts("mlx");
    }
}

/* Takes over `item`, and frees `array` if it cannot. */
static json_t *append(json_t *array, json_t *item)
{
    if (!json_array_append_new(array, item))
        return array;
    json_decref(array);
    return NULL;
}

static json_t *download_json(const struct stored_model *m)
{
    const struct json_field fields[] = {
        {"name", cli_json_string(m->name)},
        {"path", m->path ? cli_json_string(m->path) : json_null()},
        {"size", json_size(m->size)},
        {"arrived", json_size(m->arrived)},
    };
    return cli_json_object(fields, COUNT_OF(fields));
}

static json_t *catalog_json(uint64_t memory)
{
    json_t *files = json_array();
    for (size_t i = 0; catalog_at(i); i++) {
        const struct catalog_model *m = catalog_at(i);
        for (const struct catalog_file *f = m->files; f < m->files + m->n_files; f++)
            files = append(files, json_pack("{ss ss sb ss ss sI ss sb}", "name", m->name, "packing",
                                            f->packing, "default", f == m->files, "repo", f->repo,
                                            "file", f->name, "size", (json_int_t)f->size, "sha256",
                                            f->sha256, "fits", fits(f, memory)));
    }
    return files;
}

static int print_json(const struct store *store, uint64_t memory, struct trit_error *err)
{
    json_t *downloads = json_array();
    for (size_t i = 0; i < store->count; i++)
        downloads = append(downloads, download_json(&store->models[i]));
    const struct json_field fields[] = {
        {"memory", json_size(memory)},
        {"downloaded", downloads},
        {"catalog", catalog_json(memory)},
    };
    json_t *all = cli_json_object(fields, COUNT_OF(fields));
    int rc = cli_print_json(all, err);
    json_decref(all);
    return rc;
}

static int list_main(const struct options *o)
{
    struct store store = {0};
    struct trit_error err;
    int rc = store_list(&store, &err);
    if (!rc && o->json) {
        rc = print_json(&store, memory_limit(), &err);
    } else if (!rc) {
        print_downloads(&store);
        print_catalog(memory_limit());
    }
    store_free(&store);
    return cli_exit(rc, &err);
}

const struct command command_list = {
    .name = "list",
    .summary = "Show the downloaded models and the catalog",
    .details = "NAME means a model's first packing, and NAME:PACKING another. FITS is an\n"
               "estimate for a short context.\n",
    .groups = TAKES_JSON,
    .main = list_main,
};
