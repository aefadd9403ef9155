/* The downloaded models as a whole: listing and removing them. */
#ifndef TRIT_HUB_STORE_H
#define TRIT_HUB_STORE_H

#include "base/error.h"

struct stored_model {
    char *name; /* a MODEL argument that means it */
    char *path; /* NULL until all of it is here */
    uint64_t size, arrived;
};

/* Starts zeroed. */
struct store {
    struct stored_model *models;
    size_t count;
};

/* Catalog models first, then every other GGUF model and checkpoint, whoever downloaded it. */
int store_list(struct store *out, struct trit_error *err);
/* The same for vision towers and drafters. */
int store_list_sidecars(struct store *out, struct trit_error *err);
void store_free(struct store *store);

/* Removes the files that `model` means, partial ones too, and each blob that no snapshot uses any
 * more. Never takes `model` for a path. */
int store_remove(const char *model, uint64_t *freed, struct trit_error *err);

#endif
