/* The files that go with a model: its vision tower and its drafter. They are known by their
 * content, and looked for in the model's folder and among its repository's downloads. */
#ifndef TRIT_HUB_SIDECARS_H
#define TRIT_HUB_SIDECARS_H

#include "hub/hub.h"

/* Starts zeroed. Each member is NULL if there is no such thing. */
struct sidecars {
    char *mmproj, *drafter; /* These are paths. */
    /* This is the hub's name for a tower that is published but is not here yet. */
    char *remote_mmproj;
};

/* Completes what the user asked for, without the network. Of `options` it reads `mmproj`,
 * `drafter`, `speculation` and `log`. A file that the options name is taken as it is, for
 * trit_model_open() to judge. One that is only found must fit the model, or is passed over with a
 * line in the log. With `vision` false no tower is looked for. The caller frees *out, even after a
 * failure. */
int sidecars_find(struct sidecars *out, const char *model_path,
                  const struct trit_model_options *options, bool vision, struct trit_error *err);
void sidecars_free(struct sidecars *s);

/* Call when an image is first wanted: downloads `remote_mmproj`, which then becomes `mmproj`. Does
 * nothing if there is none. `options` may be NULL. */
int sidecars_fetch_tower(struct sidecars *s, const struct hub_options *options,
                         struct trit_error *err);

/* Whether the catalog, or the listing that came with a download, knows of a tower that is not here.
 */
bool sidecars_tower_is_published(const char *model_path);
/* The hub's name for the sidecar of a downloaded model, for the caller to free; `kind` is
 * TOWER_PACKING or DRAFTER_PACKING. TRIT_E_NOT_FOUND if its repository is not known. */
int sidecars_hub_name(char **out, const char *model_path, const char *kind, struct trit_error *err);

/* What sidecars_find() chooses from */

enum sidecar_kind { SIDECAR_TOWER, SIDECAR_DRAFTER };

struct sidecar {
    enum sidecar_kind kind;
    char *path;
    struct trit_error misfit;          /* Its status is 0 if the file fits the model. */
    uint64_t memory_bytes;             /* It takes this much once it is loaded. */
    enum trit_speculation speculation; /* A drafter works by this method. */
    size_t likeness; /* Its name and the model's start with this many equal bytes. */
};

/* Starts zeroed. Towers come first; within a kind the likest name, and then the smallest. */
struct sidecar_list {
    struct sidecar *items;
    size_t count;
    bool own_tower;   /* The checkpoint needs none of the listed towers. */
    bool own_drafter; /* it has an MTP head, which TRIT_SPEC_AUTO prefers to a file that was only
                         found */
};

int sidecars_list(struct sidecar_list *out, const char *model_path, struct trit_error *err);
void sidecar_list_free(struct sidecar_list *list);
/* NULL if none fits, or none is needed. */
const struct sidecar *sidecars_best(const struct sidecar_list *list, enum sidecar_kind kind,
                                    enum trit_speculation wanted);

#endif
