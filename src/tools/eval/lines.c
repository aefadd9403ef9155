#include "tools/eval/lines.h"

#include <stdio.h>
#include <zlib.h>

#include "base/os/os.h"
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

static int read_all(gzFile file, const char *path, size_t limit, struct bytes *out,
                    struct trit_error *err)
{
    char chunk[1 << 16];
    for (int size; (size = gzread(file, chunk, sizeof chunk)) > 0;) {
        if (out->size + (size_t)size > limit)
            return fail(err, TRIT_E_FORMAT, "%s: longer than the limit of %zu MiB", path,
                        limit >> 20);
        bytes_append(out, chunk, (size_t)size);
        if (out->failed)
            return fail_nomem(err);
    }
    int code;
    gzerror(file, &code);
    if (code == Z_ERRNO)
        return fail(err, TRIT_E_IO, "%s: %s", path, strerror(errno));
    return code ? fail(err, TRIT_E_FORMAT, "%s: the gzip data is damaged or cut short", path) : 0;
}

int lines_read(const char *path, size_t limit, struct bytes *out, struct trit_error *err)
{
    int fd, cause = os_open(&fd, path, OS_READ);
    if (cause)
        return os_fail(err, cause, "%s", path);
    gzFile file = gzdopen(fd, "rb");
    if (!file) {
        os_close(fd);
        return fail_nomem(err);
    }
    const size_t start = out->size;
    int rc = read_all(file, path, limit, out, err);
    gzclose(file);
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
