#include "hub/owner.h"

#include <ctype.h>

#include "base/file.h"
#include "hub/cache.h"
#include "hub/choose.h"

static const char SEPARATORS[] = "-_. ";

/* A stem is the words of a file's name that say which model it is, in lower case, each followed by
 * a space. "Cat-2B-Q8_0.gguf" and "mmproj-cat-2b-f16.gguf" both have "cat 2b ". */
struct stem {
    char text[REPO_PATH_LIMIT];
};

static bool says_role(const char *word, size_t size)
{
    static const char *const roles[] = {"mmproj", "dspark",  "dflash", "dflash2",
                                        "draft",  "drafter", "model",  "gguf"};
    for (size_t i = 0; i < COUNT_OF(roles); i++)
        if (size == strlen(roles[i]) && !strncasecmp(word, roles[i], size))
            return true;
    return false;
}

static struct stem stem_of(const char *path)
{
    struct stem stem = {""};
    size_t used = 0;
    const char *end = path + choose_stem_size(path);
    for (const char *word = path_base_name(path); (word += strspn(word, SEPARATORS)) < end;) {
        const bool packing = choose_starts_with_type(word);
        const size_t size = strcspn(word, packing ? "-. " : SEPARATORS);
        if (!packing && !says_role(word, size) && used + size + 1 < sizeof stem.text) {
            for (size_t i = 0; i < size; i++)
                stem.text[used++] = (char)tolower((unsigned char)word[i]);
            stem.text[used++] = ' ';
        }
        word += size;
    }
    return stem;
}

/* Counts two for each word that both stems start with, and one more if there are no others. */
static size_t closeness(struct stem a, struct stem b)
{
    size_t score = 0, i = 0;
    for (; a.text[i] && a.text[i] == b.text[i]; i++)
        score += a.text[i] == ' ' ? 2 : 0;
    return score + (i && a.text[i] == b.text[i]);
}

static bool one_starts_the_other(struct stem a, struct stem b)
{
    return !strncmp(a.text, b.text, min_size(strlen(a.text), strlen(b.text)));
}

static bool publishes(const struct catalog_model *entry, const struct catalog_file *sidecar)
{
    for (size_t i = 0; i < entry->n_sidecars; i++)
        if (!strcmp(entry->sidecars[i].sha256, sidecar->sha256))
            return true;
    return false;
}

/* A download or a checkpoint's folder came with its sidecars, whatever they are called. */
static bool is_loose_file(const char *model)
{
    struct cache_place place;
    return !path_is_folder(model) && !cache_place_of(&place, model);
}

int owner_check(const char *path, const char *model, const struct listing *neighbours,
                struct trit_error *err)
{
    const struct catalog_model *entry = catalog_by_path(model);
    const struct catalog_file *published = catalog_sidecar_by_path(path);
    if (entry && published)
        return publishes(entry, published)
                   ? 0
                   : fail(err, TRIT_E_ARGUMENT, "%s: published for another model than %s", path,
                          entry->name);

    const struct stem its = stem_of(path), ours = stem_of(model);
    const size_t to_beat = closeness(its, ours);
    for (size_t i = 0; i < neighbours->count; i++)
        if (closeness(its, stem_of(neighbours->files[i].path)) > to_beat)
            return fail(
                err, TRIT_E_ARGUMENT,
                "%s: its name is more like that of %s; --mmproj or -md uses it all the same", path,
                path_base_name(neighbours->files[i].path));
    if (choose_sidecar_kind(path) && !one_starts_the_other(its, ours) && is_loose_file(model))
        return fail(err, TRIT_E_ARGUMENT,
                    "%s: it is named for another model; --mmproj or -md uses it all the same",
                    path);
    return 0;
}

bool owner_may_be(const char *path, const char *model, const char *other)
{
    if (!is_loose_file(model) || (catalog_by_path(model) && catalog_sidecar_by_path(path)))
        return false;
    const struct stem its = stem_of(path), ours = stem_of(model), theirs = stem_of(other);
    return strcmp(ours.text, theirs.text) != 0 && closeness(its, theirs) == closeness(its, ours) &&
           one_starts_the_other(its, theirs);
}
