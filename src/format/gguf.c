/* The header of one GGUF file. */
#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

#include "format/gguf_part.h"

enum {
    FIRST_READ = 1 << 20,
    HEADER_LIMIT = 256 << 20, /* the largest published header has 11 MB */
    COUNT_LIMIT = 1 << 16,    /* of keys, and of tensors */
    NAME_LIMIT = 256,
};

static const uint8_t TYPE_BYTES[] = {1, 1, 2, 2, 4, 4, 4, 1, 0, 0, 8, 8, 8};

/* Reading past the end sets `exhausted` and gives zeros, so a parser checks once per entry. */
struct cursor {
    const uint8_t *at, *end;
    bool exhausted;
};

static const uint8_t *skip(struct cursor *c, uint64_t count, size_t unit)
{
    if (c->exhausted || count > (size_t)(c->end - c->at) / unit) {
        c->exhausted = true;
        return NULL;
    }
    c->at += count * unit;
    return c->at - count * unit;
}

static uint64_t take_uint(struct cursor *c, size_t size)
{
    uint64_t value = 0;
    const uint8_t *p = skip(c, 1, size);
    if (p)
        memcpy(&value, p, size);
    return value;
}

static struct span take_string(struct cursor *c)
{
    uint64_t size = take_uint(c, 8);
    const uint8_t *p = skip(c, size, 1);
    return p ? (struct span){(const char *)p, size} : (struct span){"", 0};
}

static int damaged(const struct gguf *g, const char *why, struct trit_error *err)
{
    return fail(err, TRIT_E_FORMAT, "%s: damaged: %s; download it again", g->file.path, why);
}

static int parse_value(struct gguf *g, struct cursor *c, struct trit_error *err)
{
    const uint8_t *start = c->at;
    struct span key = take_string(c);
    uint64_t type = take_uint(c, 4), count = 1;
    if (type == GGUF_ARRAY) {
        type = take_uint(c, 4);
        count = take_uint(c, 8);
    }
    if (type >= COUNT_OF(TYPE_BYTES) || type == GGUF_ARRAY)
        return damaged(g, "a metadata value has an unknown type", err);
    const uint8_t *data = c->at;
    if (type != GGUF_STRING)
        skip(c, count, TYPE_BYTES[type]);
    for (uint64_t i = 0; type == GGUF_STRING && i < count && !c->exhausted; i++)
        take_string(c);
    struct span entry = {(const char *)start, (size_t)(c->at - start)};
    g->values[g->n_values++] = (struct gguf_value){key, (enum gguf_type)type, count, data, entry};
    return 0;
}

/* The usual types that trit does not run, so that the refusal can name them. */
static const char *foreign_type_name(uint64_t id)
{
    static const char *const names[] = {
        [9] = "Q8_1",   [15] = "Q8_K",   [16] = "IQ2_XXS", [17] = "IQ2_XS", [18] = "IQ3_XXS",
        [19] = "IQ1_S", [20] = "IQ4_NL", [21] = "IQ3_S",   [22] = "IQ2_S",  [23] = "IQ4_XS",
        [24] = "I8",    [25] = "I16",    [26] = "I32",     [27] = "I64",    [28] = "F64",
        [29] = "IQ1_M", [39] = "MXFP4",  [40] = "NVFP4",
    };
    return id < COUNT_OF(names) && names[id] ? names[id] : "unknown";
}

static int refuse_type(const struct tensor *t, uint64_t id, struct trit_error *err)
{
    return fail(err, TRIT_E_UNSUPPORTED,
                "%s: tensor %s has unsupported type %" PRIu64 " (%s); choose another file of this "
                "model, such as its Q4_K_M, Q8_0 or a ternary one",
                t->file->path, t->name, id, foreign_type_name(id));
}

static int parse_tensor(struct gguf *g, struct cursor *c, struct trit_error *err)
{
    struct span name = take_string(c);
    uint64_t n_dims = take_uint(c, 4), dims[4];
    if (name.size > NAME_LIMIT || n_dims > COUNT_OF(dims))
        return damaged(g, "a tensor has a name of over 256 bytes, or over 4 dimensions", err);
    for (size_t i = 0; i < n_dims; i++)
        dims[i] = take_uint(c, 8);
    uint64_t id = take_uint(c, 4), offset = take_uint(c, 8);
    if (c->exhausted)
        return 0;

    struct tensor *t = &g->tensors.items[g->tensors.count++];
    *t = (struct tensor){.name = strndup(name.data, name.size), .file = &g->file, .offset = offset};
    if (!t->name)
        return fail_nomem(err);
    while (t->packing < PACK_COUNT && packing_info(t->packing)->gguf_id != (int64_t)id)
        t->packing++;
    if (t->packing == PACK_COUNT)
        return refuse_type(t, id, err);
    if (!tensor_set_shape(t, dims, n_dims) || t->width % packing_info(t->packing)->block_values)
        return fail(err, TRIT_E_FORMAT, "%s: damaged: tensor %s has an impossible shape",
                    g->file.path, t->name);
    return 0;
}

static int parse_header(struct gguf *g, struct cursor *c, struct trit_error *err)
{
    const struct span start = {(const char *)c->at, (size_t)(c->end - c->at)};
    const uint8_t *magic = skip(c, 4, 1);
    if (!magic || memcmp(magic, "GGUF", 4) != 0) {
        int rc = refuse_impostor(g->file.path, start, err);
        return rc ? rc
                  : fail(err, TRIT_E_FORMAT,
                         "%s: not a GGUF file; give a .gguf file or a safetensors folder",
                         g->file.path);
    }
    uint64_t version = take_uint(c, 4), n_tensors = take_uint(c, 8), n_values = take_uint(c, 8);
    if (c->exhausted)
        return 0;
    if (version != 2 && version != 3)
        return fail(err, TRIT_E_UNSUPPORTED,
                    "%s: unsupported GGUF version %" PRIu64 "; trit reads little-endian 2 and 3",
                    g->file.path, version);
    if (n_tensors > COUNT_LIMIT || n_values > COUNT_LIMIT)
        return damaged(g, "it claims more than 65536 keys or tensors", err);

    g->values = calloc(n_values + 1, sizeof *g->values);
    g->tensors.items = calloc(n_tensors + 1, sizeof *g->tensors.items);
    int rc = g->values && g->tensors.items ? 0 : fail_nomem(err);
    while (!rc && !c->exhausted && g->n_values < n_values)
        rc = parse_value(g, c, err);
    while (!rc && !c->exhausted && g->tensors.count < n_tensors)
        rc = parse_tensor(g, c, err);
    return rc;
}

static void forget_entries(struct gguf *g)
{
    tensor_table_free(&g->tensors);
    free(g->values);
    g->values = NULL;
    g->n_values = 0;
}

void gguf_part_forget(struct gguf *g)
{
    forget_entries(g);
    free(g->header);
    g->header = NULL;
}

/* The header has the file's first `had` bytes, and gets the rest up to `size`. */
static int extend_header(struct gguf *g, const struct gguf_reader *reader, size_t had, size_t size,
                         struct trit_error *err)
{
    uint8_t *header = realloc(g->header, size + 1);
    if (!header)
        return fail_nomem(err);
    g->header = header;
    return reader ? reader->read(reader->user, g->file.path, had, header + had, size - had, err)
                  : file_read_at(&g->file, had, header + had, size - had, err);
}

/* The header does not state its size, so read a longer start of the file until it parses. */
static int read_header(struct gguf *g, const struct gguf_reader *reader, size_t *header_size,
                       struct trit_error *err)
{
    for (size_t had = 0, want = FIRST_READ; want <= HEADER_LIMIT; had = want, want *= 4) {
        const size_t size = min_size(want, g->file.size);
        forget_entries(g);
        int rc = extend_header(g, reader, had, size, err);
        if (rc)
            return rc;
        struct cursor c = {g->header, g->header + size, false};
        rc = parse_header(g, &c, err);
        *header_size = (size_t)(c.at - g->header);
        if (rc || !c.exhausted)
            return rc;
        if (size == g->file.size)
            return fail(err, TRIT_E_FORMAT,
                        "%s: truncated or damaged: the file ends inside its header; download it "
                        "again",
                        g->file.path);
    }
    return damaged(g, "the header is longer than 256 MiB", err);
}

static int by_offset(const void *a, const void *b)
{
    uint64_t x = ((const struct tensor *)a)->offset, y = ((const struct tensor *)b)->offset;
    return (x > y) - (x < y);
}

/* Reads type id 42 as `meaning`. If the tensors then lie end to end, gives the end of the last. */
static uint64_t chain_end(struct tensor_table *table, enum packing meaning, size_t alignment)
{
    uint64_t end = 0;
    for (size_t i = 0; i < table->count; i++) {
        struct tensor *t = &table->items[i];
        if (t->packing == PACK_Q2_0 || t->packing == PACK_Q2_0_LEGACY)
            t->packing = meaning;
        if (t->offset != round_up(end, alignment) ||
            t->width % packing_info(t->packing)->block_values)
            return UINT64_MAX;
        end = t->offset + tensor_bytes(t);
    }
    return end;
}

/* Only the offsets tell the two meanings of type id 42 apart. */
static int place_tensors(struct gguf *g, size_t header_size, struct trit_error *err)
{
    double stated = 32;
    gguf_number(gguf_find(g, "general.alignment"), 0, &stated);
    size_t alignment = stated >= 1 && stated <= 1 << 24 ? (size_t)stated : 0;
    if (!alignment || alignment & (alignment - 1))
        return damaged(g, "general.alignment is not a power of two", err);
    uint64_t start = round_up(header_size, alignment);
    uint64_t present = g->file.size > start ? g->file.size - start : 0;

    qsort(g->tensors.items, g->tensors.count, sizeof *g->tensors.items, by_offset);
    uint64_t legacy = chain_end(&g->tensors, PACK_Q2_0_LEGACY, alignment);
    uint64_t end = chain_end(&g->tensors, PACK_Q2_0, alignment);
    if (end == UINT64_MAX ||
        (end > present && legacy <= present && present <= round_up(legacy, alignment)))
        end = chain_end(&g->tensors, PACK_Q2_0_LEGACY, alignment);
    if (end == UINT64_MAX)
        return damaged(g, "the tensors' offsets do not match their sizes", err);
    if (end > present)
        return fail(err, TRIT_E_FORMAT,
                    "%s: truncated: it has %" PRIu64 " of %" PRIu64 " bytes; download it again",
                    g->file.path, g->file.size, start + end);
    if (present > round_up(end, alignment))
        return damaged(g, "it goes on after its last tensor", err);
    for (size_t i = 0; i < g->tensors.count; i++)
        g->tensors.items[i].offset += start;
    return 0;
}

static int open_file(struct file *file, const char *path, const struct gguf_reader *reader,
                     struct trit_error *err)
{
    if (reader) {
        *file = (struct file){.path = strdup(path), .fd = OS_NO_FILE};
        return file->path ? reader->size(reader->user, path, &file->size, err) : fail_nomem(err);
    }
    const int rc = file_open(file, path, err);
    return rc ? rc : file_watch(file, err);
}

int gguf_part_open(struct gguf *g, const char *path, const struct gguf_reader *reader,
                   struct trit_error *err)
{
    size_t header_size = 0;
    int rc = open_file(&g->file, path, reader, err);
    if (!rc)
        rc = read_header(g, reader, &header_size, err);
    /* These files would pass for legacy Q2_0, but keep each scale after its codes. */
    if (!rc &&
        (span_equals(gguf_string(gguf_find(g, "general.quantization_version")), "TQ2_0_G128") ||
         span_equals(gguf_string(gguf_find(g, "oxibonsai.quant_format")), "TQ2_0_G128")))
        rc = fail(err, TRIT_E_UNSUPPORTED,
                  "%s: OxiBonsai's TQ2_0_G128 layout is unsupported; use PrismML's own file", path);
    return rc ? rc : place_tensors(g, header_size, err);
}

struct gguf_architecture gguf_peek(const char *path)
{
    struct gguf g = {0};
    uint8_t head[256] = {0};
    struct cursor c = {head + 24, head + sizeof head, false};
    struct span name = {0};
    /* Writers put this key first, as a rule. */
    if (!file_open(&g.file, path, NULL) &&
        !file_read_at(&g.file, 0, head, min_size(sizeof head, g.file.size), NULL) &&
        !memcmp(head, "GGUF", 4)) {
        if (span_equals(take_string(&c), "general.architecture") && take_uint(&c, 4) == GGUF_STRING)
            name = take_string(&c);
        else if (!read_header(&g, NULL, &(size_t){0}, NULL))
            name = gguf_string(gguf_find(&g, "general.architecture"));
    }
    struct gguf_architecture found = {""};
    if (name.size)
        memcpy(found.name, name.data, min_size(name.size, sizeof found.name - 1));
    gguf_part_forget(&g);
    file_close(&g.file);
    return found;
}

const struct gguf_value *gguf_find(const struct gguf *g, const char *key)
{
    for (size_t i = 0; i < g->n_values; i++)
        if (span_equals(g->values[i].key, key))
            return &g->values[i];
    return NULL;
}

bool gguf_number(const struct gguf_value *v, size_t index, double *out)
{
    if (!v || v->type == GGUF_STRING || index >= v->count)
        return false;
    union {
        uint64_t u64;
        int8_t i8;
        int16_t i16;
        int32_t i32;
        int64_t i64;
        float f32;
        double f64;
    } x = {0};
    memcpy(&x, v->data + index * TYPE_BYTES[v->type], TYPE_BYTES[v->type]);
    *out = v->type == GGUF_I8    ? (double)x.i8
           : v->type == GGUF_I16 ? (double)x.i16
           : v->type == GGUF_I32 ? (double)x.i32
           : v->type == GGUF_I64 ? (double)x.i64
           : v->type == GGUF_F32 ? (double)x.f32
           : v->type == GGUF_F64 ? x.f64
                                 : (double)x.u64;
    return true;
}

static struct span string_at(const void *p)
{
    uint64_t size;
    memcpy(&size, p, sizeof size);
    return (struct span){(const char *)p + sizeof size, size};
}

struct span gguf_string(const struct gguf_value *v)
{
    return v && v->type == GGUF_STRING && v->count ? string_at(v->data) : (struct span){0};
}

struct span gguf_next_string(struct span previous)
{
    return string_at(previous.data + previous.size);
}
