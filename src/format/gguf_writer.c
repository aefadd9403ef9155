#include "format/gguf_writer.h"

#include "base/half.h"

_Static_assert(__BYTE_ORDER__ == __ORDER_LITTLE_ENDIAN__, "numbers are written as they are");

static void append_uint(struct bytes *out, uint64_t value, size_t size)
{
    bytes_append(out, &value, size);
}

static void append_string(struct bytes *out, struct span text)
{
    append_uint(out, text.size, 8);
    if (text.size)
        bytes_append(out, text.data, text.size);
}

static void put_key(struct gguf_writer *w, const char *key, enum gguf_type type)
{
    append_uint(&w->keys, (w->prefix ? strlen(w->prefix) + 1 : 0) + strlen(key), 8);
    if (w->prefix)
        bytes_printf(&w->keys, "%s.", w->prefix);
    bytes_puts(&w->keys, key);
    append_uint(&w->keys, type, 4);
    w->n_keys++;
}

void gguf_add_number(struct gguf_writer *w, enum gguf_type type, double value)
{
    uint64_t bits = type == GGUF_F32 ? float_bits((float)value) : (uint64_t)(int64_t)value;
    append_uint(&w->keys, bits, type == GGUF_BOOL ? 1 : 4);
}

void gguf_add_string(struct gguf_writer *w, struct span text)
{
    append_string(&w->keys, text);
}

void gguf_put_number(struct gguf_writer *w, const char *key, enum gguf_type type, double value)
{
    put_key(w, key, type);
    gguf_add_number(w, type, value);
}

void gguf_put_count(struct gguf_writer *w, const char *key, size_t count)
{
    gguf_put_number(w, key, GGUF_U32, (double)count);
}

void gguf_put_string(struct gguf_writer *w, const char *key, struct span text)
{
    put_key(w, key, GGUF_STRING);
    gguf_add_string(w, text);
}

void gguf_put_array(struct gguf_writer *w, const char *key, enum gguf_type type, size_t count)
{
    put_key(w, key, GGUF_ARRAY);
    append_uint(&w->keys, type, 4);
    append_uint(&w->keys, count, 8);
}

void gguf_put_copy(struct gguf_writer *w, const struct gguf_value *value)
{
    bytes_append(&w->keys, value->entry.data, value->entry.size);
    w->n_keys++;
}

void gguf_put_tensor(struct gguf_writer *w, const struct tensor *t)
{
    append_string(&w->tensors, span_of(t->name));
    append_uint(&w->tensors, t->n_dims, 4);
    for (size_t i = 0; i < t->n_dims; i++)
        append_uint(&w->tensors, t->dims[i], 8);
    append_uint(&w->tensors, (uint64_t)packing_info(t->packing)->gguf_id, 4);
    append_uint(&w->tensors, w->data_bytes, 8);
    w->data_bytes += round_up(tensor_bytes(t), GGUF_ALIGNMENT);
    w->n_tensors++;
}

int gguf_writer_finish(const struct gguf_writer *w, struct bytes *out, struct trit_error *err)
{
    static const uint8_t zeros[GGUF_ALIGNMENT];
    bytes_puts(out, "GGUF");
    append_uint(out, 3, 4);
    append_uint(out, w->n_tensors, 8);
    append_uint(out, w->n_keys, 8);
    bytes_append(out, bytes_span(&w->keys).data, w->keys.size);
    bytes_append(out, bytes_span(&w->tensors).data, w->tensors.size);
    bytes_append(out, zeros, round_up(out->size, GGUF_ALIGNMENT) - out->size);
    return out->failed || w->keys.failed || w->tensors.failed ? fail_nomem(err) : 0;
}

void gguf_writer_free(struct gguf_writer *w)
{
    bytes_free(&w->keys);
    bytes_free(&w->tensors);
    *w = (struct gguf_writer){0};
}
