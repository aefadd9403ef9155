/* What a MODEL argument means. */
#ifndef TRIT_HUB_NAME_H
#define TRIT_HUB_NAME_H

#include "base/error.h"
#include "hub/catalog.h"

enum { REPO_LIMIT = 200 };

struct model_name {
    enum { NAME_PATH, NAME_CATALOG, NAME_REPO } kind;
    const char *text; /* as it was given */
    char repo[REPO_LIMIT];
    const char *packing;               /* NULL if none was given */
    const struct catalog_model *entry; /* may be NULL, except for NAME_CATALOG */
    const struct catalog_file *file;   /* likewise: what the catalog calls this packing */
    /* A default file with an MTP head is not downloaded if this one, without it, is here. */
    const struct catalog_file *plain;
    bool as_in_ollama; /* Of several files, a name without a packing then means the Q4_K_M. */
};

/* *out points into `text`. */
int name_parse(struct model_name *out, const char *text, struct trit_error *err);
/* The same for a name that is not to be looked for on disk. */
int name_parse_remote(struct model_name *out, const char *text, struct trit_error *err);

/* Skips any "hf.co/" or "huggingface.co/", which Ollama's users write before a repository. */
const char *name_without_hub(const char *text);

/* Whether `text` ends in `suffix`, in any letter case. */
bool name_ends_with(const char *text, const char *suffix);

#endif
