#include "tools/eval/lines.h"

#include <limits.h>
#include <stdio.h>
#include <zlib.h>

#include "base/file.h"
#include "base/utf8.h"

#define ONE_A_LINE "the file takes one object a line"

struct span span_take_line(struct span *text)
{
    const char *end = memchr(text->data, '\n', text->size);
    struct span line = {text->data, end ? (size_t)(end + 1 - text->data) : text->size};
    *text = (struct span){text->data + line.size, text->size - line.size};
    return line;
}

bool span_contains(struct span text, struct span part)
{
    return memmem(text.data, text.size, part.data, part.size) != NULL;
}

static int fail_too_long(const char *path, size_t limit, struct trit_error *err)
{
    return fail(err, TRIT_E_FORMAT, "%s: longer than the limit of %zu MiB", path, limit >> 20);
}

static bool is_gzip(const z_stream *z)
{
    return z->avail_in >= 2 && z->next_in[0] == 0x1f && z->next_in[1] == 0x8b;
}

/* A file may be several streams in a row. As gzip does, this ignores what follows the last. */
static int unzip(z_stream *z, const char *path, size_t limit, struct bytes *out,
                 struct trit_error *err)
{
    enum { GZIP_HEADER = 16 };
    int code = inflateInit2(z, GZIP_HEADER + MAX_WBITS);
    while (code == Z_OK && !out->failed && out->size <= limit) {
        Bytef chunk[1 << 16];
        z->next_out = chunk;
        z->avail_out = sizeof chunk;
        code = inflate(z, Z_NO_FLUSH);
        bytes_append(out, chunk, sizeof chunk - z->avail_out);
        if (code == Z_STREAM_END && is_gzip(z))
            code = inflateReset(z);
    }
    inflateEnd(z);
    if (code == Z_MEM_ERROR || out->failed)
        return fail_nomem(err);
    if (out->size > limit)
        return fail_too_long(path, limit, err);
    return code == Z_STREAM_END
               ? 0
               : fail(err, TRIT_E_FORMAT, "%s: the gzip data is damaged or cut short", path);
}

int lines_read(const char *path, size_t limit, struct bytes *out, struct trit_error *err)
{
    const size_t start = out->size;
    struct bytes raw = {0};
    int rc = file_read(path, min_size(limit, UINT_MAX), &raw, err);
    z_stream z = {.next_in = (Bytef *)raw.data, .avail_in = (uInt)raw.size};
    if (rc == TRIT_E_ARGUMENT)
        rc = fail_too_long(path, limit, err);
    else if (!rc && is_gzip(&z))
        rc = unzip(&z, path, limit, out, err);
    else if (!rc)
        bytes_append(out, raw.data, raw.size);
    bytes_free(&raw);
    if (!rc && out->failed)
        rc = fail_nomem(err);
    return rc ? rc : utf8_convert_utf16(out, start, path, err);
}

static int take_line(struct span line, size_t flags, line_fn *fn, void *user,
                     struct trit_error *err)
{
    if (span_starts_with(line, "\xff\xfe") || span_starts_with(line, "\xfe\xff"))
        return fail(err, TRIT_E_FORMAT, "the text is UTF-16; save it as UTF-8");
    if (span_starts_with(line, "\xef\xbb\xbf"))
        line = (struct span){line.data + 3, line.size - 3};
    line = span_trim(line);
    if (!line.size)
        return 0;
    if (span_starts_with(line, "["))
        return fail(err, TRIT_E_FORMAT,
                    "not a JSON object, but an array; " ONE_A_LINE ", as jq -c '.[]' writes them");
    if (span_equals(line, "{"))
        return fail(err, TRIT_E_FORMAT,
                    "the object goes on past its line; " ONE_A_LINE ", as jq -c . writes them");
    json_t *object;
    int rc = json_parse(line, flags | JSON_REJECT_DUPLICATES, &object, err);
    if (!rc)
        rc = json_is_object(object) ? fn(user, object, line, err)
                                    : fail(err, TRIT_E_FORMAT, "not a JSON object");
    json_decref(object);
    return rc;
}

int lines_each(struct span text, const char *name, size_t flags, line_fn *fn, void *user,
               struct trit_error *err)
{
    for (size_t number = 1; text.size; number++) {
        int rc = take_line(span_take_line(&text), flags, fn, user, err);
        if (rc) {
            char where[32];
            snprintf(where, sizeof where, "line %zu", number);
            error_prefix(err, where);
            error_prefix(err, name);
            return rc;
        }
    }
    return 0;
}
