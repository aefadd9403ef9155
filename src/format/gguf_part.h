/* One GGUF file, whether or not it is part of a split one. gguf.c reads it for gguf_split.c. */
#ifndef TRIT_FORMAT_GGUF_PART_H
#define TRIT_FORMAT_GGUF_PART_H

#include "format/gguf.h"

/* Leaves the tensors in the order of their offsets. `reader` may be NULL. The caller makes the
 * other call and closes g->file, even after a failure. */
int gguf_part_open(struct gguf *g, const char *path, const struct gguf_reader *reader,
                   struct trit_error *err);
/* Frees the header, with its values and tensors, and leaves the file open. */
void gguf_part_forget(struct gguf *g);

#endif
