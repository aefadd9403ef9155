/* Streaming a layout's tensors from their sources to a sink. */
#include <stdlib.h>

#include "format/encode.h"
#include "model/weights.h"
#include "tools/convert/layout.h"

enum { SLICE_VALUES = 1 << 20 }; /* read at once, unless one row is longer */

struct stream {
    const struct conversion *c;
    const struct convert_sink *sink;
    uint64_t done, total;
    struct trit_error *err;
};

static int emit(struct stream *s, const void *data, size_t size)
{
    s->done += size;
    int rc = s->sink->write(s->sink->user, data, size, s->err);
    return rc ? rc : progress_report(&s->sink->progress, s->done, s->total, s->err);
}

/* With the very arithmetic of loading, so that the file gives the bits that its source does. */
static int write_fixed_up(struct stream *s, const struct item *item)
{
    float *values = NULL;
    int rc = read_vector(&values, &item->source, item->fixup, s->err);
    if (!rc)
        rc = emit(s, values, tensor_bytes(&item->tensor));
    free(values);
    return rc;
}

static int refuse_rounding(const struct stream *s, const struct item *item)
{
    return fail(s->err, TRIT_E_UNSUPPORTED,
                "%s: %s cannot hold the %s weights of %s exactly; choose another --type, or let "
                "--lossy round them",
                s->c->checkpoint->path, packing_info(item->tensor.packing)->name,
                packing_info(item->source.stored)->name, item->tensor.name);
}

static int write_rows(struct stream *s, const struct item *item, bool *rounded)
{
    struct source source = item->source;
    enum packing to = item->tensor.packing;
    if (to == source.stored && !source.scales)
        source.plain = to; /* byte for byte */
    else if (source.stored == PACK_Q2_0)
        source.plain = PACK_Q4_0; /* keeps the scale of each block */
    else if (source.stored == PACK_Q5_0)
        source.plain = PACK_Q5_0; /* integers with no offset, which Q8_0 can hold */
    size_t step = ceil_div(SLICE_VALUES, source.width);
    size_t row_bytes = packing_row_bytes(to, source.width);
    uint8_t *in = malloc(source_buffer_bytes(&source, step)), *out = malloc(step * row_bytes);
    int rc = in && out ? 0 : fail_nomem(s->err);
    for (size_t first = 0; !rc && first < source.rows; first += step) {
        size_t rows = min_size(step, source.rows - first);
        rc = source_read(&source, first, rows, in, s->err);
        if (rc)
            break;
        *rounded |= !encode_values(out, to, in, source.plain, rows * source.width);
        rc = *rounded && !s->c->options.lossy ? refuse_rounding(s, item)
                                              : emit(s, out, rows * row_bytes);
    }
    free(out);
    free(in);
    return rc;
}

static int write_item(struct stream *s, const struct item *item, bool *rounded)
{
    static const uint8_t zeros[GGUF_ALIGNMENT];
    int rc = item->values  ? emit(s, item->values, tensor_bytes(&item->tensor))
             : item->fixup ? write_fixed_up(s, item)
                           : write_rows(s, item, rounded);
    return rc ? rc : emit(s, zeros, round_up(s->done, GGUF_ALIGNMENT) - s->done);
}

int conversion_write(const struct conversion *c, enum convert_part part,
                     const struct convert_sink *sink, struct trit_error *err)
{
    const struct convert_layout *l = &c->parts[part];
    struct stream s = {c, sink, 0, conversion_bytes(c, part), err};
    size_t n_rounded = 0;
    int rc = emit(&s, l->header.data, l->header.size);
    for (size_t i = 0; !rc && i < l->count; i++) {
        bool rounded = false;
        rc = write_item(&s, &l->items[i], &rounded);
        n_rounded += rounded;
    }
    if (!rc && n_rounded)
        log_printf(&c->options.log, "note: %zu of the %zu tensors were rounded", n_rounded,
                   l->count);
    return rc;
}
