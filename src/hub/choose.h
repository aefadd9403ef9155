/* Which of a repository's files make up the model that was named. */
#ifndef TRIT_HUB_CHOOSE_H
#define TRIT_HUB_CHOOSE_H

#include "hub/listing.h"
#include "hub/name.h"

/* The packing that names a repository's safetensors checkpoint. */
#define FOLDER_PACKING "safetensors"

/* Starts zeroed; free it with listing_free(&choice->listing). */
struct hub_choice {
    struct listing listing; /* It is in the order to download: a folder's config.json comes last. */
    bool folder;
    bool index_only; /* The shards are named in this one file: download it and choose again. */
};

/* `snapshot` is the local folder of the listed commit. TRIT_E_ARGUMENT if several files would do;
 * the message then lists them. */
int choose_files(struct hub_choice *out, const struct listing *listing,
                 const struct model_name *name, const char *snapshot, struct trit_error *err);

/* Whether this is in the folder of an MLX pack's MTP head. It is downloaded with the pack, but a
 * copy without it is complete all the same. */
bool choose_is_mtp_file(const struct hub_choice *choice, const char *path);
/* Returns the length of the path without any ".gguf", or "-00001-of-00003.gguf". */
size_t choose_stem_size(const char *path);
/* Whether this is a GGUF of a language model, as opposed to a projector, a drafter or a later part
 * of a split file. */
bool choose_is_model(const char *path);
/* TOWER_PACKING or DRAFTER_PACKING if the file's name says that it is one; else NULL. */
const char *choose_sidecar_kind(const char *path);
/* Appends the shortest packing that chooses `file`: "Q8_0", or else its path. */
void choose_packing_of(const struct listing *listing, const struct repo_file *file,
                       struct bytes *out);
/* Tells whether the text starts with the name of a packing, such as Q8_0 or bf16. */
bool choose_starts_with_type(const char *word);

#endif
