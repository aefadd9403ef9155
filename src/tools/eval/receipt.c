#include "tools/eval/receipt.h"

#include <stdlib.h>

#include "base/file.h"
#include "base/os/os.h"
#include "tools/eval/lines.h"
#include "tools/eval/verdict.h"

static const struct {
    const char *key, *other;
} identity[] = {
    {"suite_sha256", "another suite"},     {"model_sha256", "another model"},
    {"server", "another server or model"}, {"binary_sha256", "another build of trit"},
    {"engine", "other engine options"},    {"request", "other request options"},
};

json_t *receipt_identity(const json_t *header)
{
    json_t *values = json_array();
    int rc = 0;
    for (size_t i = 0; !rc && i < COUNT_OF(identity); i++)
        rc = add_item(values, json_pack("O?", json_object_get(header, identity[i].key)), NULL);
    json_t *digest = rc ? NULL : string_digest(values);
    json_decref(values);
    return digest;
}

/* Reading */

static int take_line(void *receipt, json_t *object, struct span line, struct trit_error *err)
{
    (void)line;
    struct receipt *r = receipt;
    if (r->header && (!span_at(object, "id").size || outcome_of(object) == N_OUTCOMES))
        return fail(err, TRIT_E_FORMAT, "not the record of a case");
    if (r->header)
        return set_field(r->records, text_at(object, "id"), json_incref(object), err);
    if (!json_object_get(object, "trit_receipt"))
        return fail(err, TRIT_E_FORMAT, "not a receipt of trit eval");
    if (number_at(object, "trit_receipt") != RECEIPT_VERSION)
        return fail(err, TRIT_E_UNSUPPORTED, "this trit reads only receipts of version %d",
                    RECEIPT_VERSION);
    r->header = json_incref(object);
    return 0;
}

/* Drops a last record that was being written when its run died. */
static int drop_torn_record(struct span *text, struct trit_error *err)
{
    size_t size = text->size;
    while (size && text->data[size - 1] != '\n')
        size--;
    json_t *last;
    const struct span rest = {text->data + size, text->size - size};
    int rc = parse_if_json(rest, JSON_ALLOW_NUL, &last, err);
    if (size && !json_is_object(last))
        text->size = size;
    json_decref(last);
    return rc;
}

static int parse(struct receipt *r, struct span text, struct trit_error *err)
{
    int rc = drop_torn_record(&text, err);
    if (rc)
        return rc;
    r->size = text.size;
    r->unclosed = text.size && text.data[text.size - 1] != '\n';
    return lines_each(text, r->path, JSON_ALLOW_NUL, take_line, r, err);
}

static int start(struct receipt *r, const char *path, struct trit_error *err)
{
    r->path = strdup(path);
    r->records = json_object();
    return r->path && r->records ? 0 : fail_nomem(err);
}

int receipt_read(struct receipt *r, const char *path, struct trit_error *err)
{
    struct bytes text = {0};
    int rc = start(r, path, err);
    if (!rc)
        rc = lines_read(path, RECEIPT_MAX_BYTES, &text, err);
    if (!rc)
        rc = parse(r, bytes_span(&text), err);
    bytes_free(&text);
    return !rc && !r->header ? fail(err, TRIT_E_FORMAT, "%s: is empty", path) : rc;
}

/* Writing */

static int fail_write(const struct receipt *r, int cause, struct trit_error *err)
{
    return fail(err, TRIT_E_IO, "%s: cannot be written: %s", r->path, strerror(cause));
}

static int take_file(struct receipt *r, struct trit_error *err)
{
    int fd, cause = os_open(&fd, r->path, OS_READ | OS_APPEND | OS_NEW);
    const bool created = !cause;
    if (cause == EEXIST)
        cause = os_open(&fd, r->path, OS_READ | OS_APPEND);
    if (cause)
        return fail_write(r, cause, err);
    r->fd = fd;
    struct os_info info;
    if (os_file_info(fd, &info) || info.kind != OS_FILE)
        return fail(err, TRIT_E_IO, "%s: a receipt must be a regular file", r->path);
    if (info.size > RECEIPT_MAX_BYTES)
        return fail(err, TRIT_E_IO, "%s: longer than the limit of %d MiB", r->path,
                    RECEIPT_MAX_BYTES >> 20);
    if (os_lock(fd, OS_NO_WAIT) == EWOULDBLOCK)
        return fail(err, TRIT_E_IO, "%s: another run is writing to it", r->path);
    r->created = created;
    return 0;
}

static int check_identity(const struct receipt *r, const json_t *header, struct trit_error *err)
{
    for (size_t i = 0; i < COUNT_OF(identity); i++) {
        const char *key = identity[i].key;
        const json_t *old = json_object_get(r->header, key), *new = json_object_get(header, key);
        if ((old || new) && !json_equal(old, new))
            return fail(err, TRIT_E_FORMAT,
                        "%s: is of a run with %s (\"%s\" differs), so it cannot be resumed; give "
                        "another --out",
                        r->path, identity[i].other, key);
    }
    return 0;
}

int receipt_open(struct receipt *r, const char *path, json_t *header, struct trit_error *err)
{
    struct bytes text = {0};
    int rc = start(r, path, err);
    if (!rc)
        rc = take_file(r, err);
    if (!rc)
        rc = file_read_stream(r->fd, path, RECEIPT_MAX_BYTES, &text, err);
    if (!rc)
        rc = parse(r, bytes_span(&text), err);
    bytes_free(&text);
    if (rc || r->header)
        return rc ? rc : check_identity(r, header, err);
    r->header = json_incref(header);
    r->size = 0;
    r->unclosed = false;
    return 0;
}

static int append(struct receipt *r, struct span text, struct trit_error *err)
{
    if (r->size + text.size > RECEIPT_MAX_BYTES)
        return fail(err, TRIT_E_IO, "%s: would pass the limit of %d MiB; split the suite", r->path,
                    RECEIPT_MAX_BYTES >> 20);
    int cause = os_truncate(r->fd, r->size);
    if (!cause)
        cause = os_write(r->fd, text.data, text.size);
    if (!cause)
        cause = os_sync(r->fd);
    if (cause)
        return fail_write(r, cause, err);
    r->size += text.size;
    r->unclosed = false;
    return 0;
}

int receipt_add(struct receipt *r, json_t *record, struct trit_error *err)
{
    struct bytes text = {0};
    if (!r->size)
        dump_json(&text, r->header);
    if (!r->size || r->unclosed)
        bytes_puts(&text, "\n");
    dump_json(&text, record);
    bytes_puts(&text, "\n");
    int rc = text.failed ? fail_nomem(err) : append(r, bytes_span(&text), err);
    bytes_free(&text);
    return rc ? rc : set_field(r->records, text_at(record, "id"), json_incref(record), err);
}

void receipt_close(struct receipt *r)
{
    if (r->created && !r->size)
        os_remove(r->path);
    if (r->fd)
        os_close(r->fd);
    free(r->path);
    json_decref(r->header);
    json_decref(r->records);
    *r = (struct receipt){0};
}
