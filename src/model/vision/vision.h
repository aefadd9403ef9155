/* The vision tower of Qwen3.5, which turns pixels into rows that stand in for token embeddings. */
#ifndef TRIT_MODEL_VISION_VISION_H
#define TRIT_MODEL_VISION_VISION_H

#include "model/model.h"

enum { VISION_UNIT = 32, VISION_MAX_TOKENS = 16384 }; /* pixels along a token's side; in an image */

struct vision_info {
    uint64_t memory_bytes;         /* the weights once loaded */
    uint64_t bytes_per_token;      /* of an image, while it is encoded */
    size_t min_pixels, max_pixels; /* Each is 0 unless the model's files give it. */
};

/* Checks, without reading weights, that the file `mmproj` holds a tower that fits the checkpoint.
 * With `mmproj` NULL the checkpoint must have its own, or else the result is TRIT_E_UNSUPPORTED.
 * `quantize` plans float matrices as Q8_0, whichever kind of file holds them. */
int vision_probe(struct vision_info *out, const struct checkpoint *checkpoint, const char *mmproj,
                 bool quantize, struct trit_error *err);

struct tower;

/* Plans that tower, and reads its weights once, to refuse any that is not finite and to bring them
 * into the system's cache. It leaves the back end alone, so any thread may call it. */
int tower_new(struct tower **out, struct model *m, const char *mmproj, bool quantize,
              struct trit_error *err);
/* Puts one more matrix on the model's back end, where it stays as long as the model does. After
 * TRIT_E_NOMEM another call tries the same one again. */
int tower_load_step(struct tower *tower, struct trit_error *err);
bool tower_loaded(const struct tower *tower);
/* After its encodings, and before the model. NULL is ignored. */
void tower_free(struct tower *tower);

/* One image on its way through the tower. It has its own activations, so passes of the model and
 * steps of other encodings may come between its steps. */
struct encoding;

/* The tower is loaded. The pixels must last until the encoding is done. */
int encoding_new(struct encoding **out, struct tower *tower, const struct trit_image *image,
                 struct trit_error *err);
/* Does a bounded piece of the work. After a failure the encoding can only be freed. */
int encoding_step(struct encoding *e, struct trit_error *err);
bool encoding_done(const struct encoding *e);
/* Once it is done, when this is all the memory that it holds: a row of the model's width for each
 * token, from left to right and then downwards. */
const float *encoding_rows(const struct encoding *e);
/* NULL is ignored. */
void encoding_free(struct encoding *e);

#endif
