/* What a GGUF file is to hold, and how the files of this layer fill that in. */
#ifndef TRIT_TOOLS_CONVERT_LAYOUT_H
#define TRIT_TOOLS_CONVERT_LAYOUT_H

#include "format/gguf_writer.h"
#include "model/plan.h"
#include "tools/convert/convert.h"

enum { ITEM_NAME_SIZE = 128 };

/* An item is one tensor of the output, and says where its values come from. */
struct item {
    struct tensor tensor; /* This gives its name, packing and shape. */
    struct source source;
    enum fixup fixup; /* This applies to a source that is written as F32. */
    float *values;    /* If set, these are a whole F32 tensor, and replace the source. */
};

/* It starts zeroed. Each step does nothing once one has failed, so a caller checks `rc` once. */
struct convert_layout {
    struct gguf_writer writer;
    struct item *items;
    size_t count;
    struct bytes header; /* layout_finish() makes this. */
    int rc;
    struct trit_error *err;
};

struct conversion {
    struct checkpoint *checkpoint;
    struct convert_options options;
    struct convert_layout parts[CONVERT_TOWER + 1];
};

/* layout.c */

/* Copies the name, and takes over item.values. With no shape given, it is the source's. */
void layout_add(struct convert_layout *l, const char *name, struct item item);
/* Describes a tensor as it lies in its file. */
struct source layout_source(const struct tensor *t);
/* Returns the type of most of the weights. */
enum packing layout_packing(const struct convert_layout *l);
/* Adds the keys that describe the types, and makes the header. */
void layout_finish(struct convert_layout *l);
void layout_free(struct convert_layout *l);

/* rules.c */

/* A matrix's job decides which types it may get. */
enum duty {
    DUTY_DECODER,
    DUTY_DRAFT, /* An MTP block's matrix is never rounded to one bit or to trits. */
    DUTY_KEPT,  /* The matrix changes type only from a low-bit packing, or from blocks to F32. */
};

enum duty duty_of(enum tensor_role role);
/* Returns the type to write a matrix as. Fails the model's layout if the rows do not suit it. */
enum packing conversion_type(struct conversion *c, const char *name, const struct source *s,
                             enum duty duty);
/* Logs "what" if losses are allowed, and otherwise fails the model's layout. */
void conversion_lose(struct conversion *c, const char *format, ...) PRINTF_LIKE(2, 3);

/* Filling in */

void lay_out_gguf(struct conversion *c);
void lay_out_folder(struct conversion *c);
/* lay_out_folder() calls these. The tower's tensors are claimed in the checkpoint's plan. */
void lay_out_settings(struct conversion *c, size_t mtp_layers);
void lay_out_tower(struct conversion *c);

#endif
