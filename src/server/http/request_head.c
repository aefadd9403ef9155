#include "server/http/request_head.h"

#include <event2/util.h>
#include <stdlib.h>

static void end_line(struct request_head *h)
{
    struct bytes *text = &h->text;
    while (text->size && text->data[text->size - 1] && strchr("\r \t", text->data[text->size - 1]))
        bytes_truncate(text, text->size - 1);
    h->whole = text->size && !text->data[text->size - 1];
    if (text->size && !h->whole)
        bytes_append(text, "", 1);
}

size_t request_head_add(struct request_head *h, struct span piece)
{
    size_t taken = 0;
    while (!h->whole && taken < piece.size) {
        const char *line = piece.data + taken, *end = memchr(line, '\n', piece.size - taken);
        size_t size = end ? (size_t)(end - line) : piece.size - taken;
        bytes_append(&h->text, line, size);
        taken += size + (end != NULL);
        if (end)
            end_line(h);
    }
    return taken;
}

void request_head_clear(struct request_head *h)
{
    bytes_free(&h->text);
    *h = (struct request_head){0};
}

struct span request_head_path(const struct request_head *h)
{
    const char *space = h->text.size ? strchr(h->text.data, ' ') : NULL;
    return space ? (struct span){space + 1, strcspn(space + 1, " ?")} : span_of("");
}

const char *request_head_header(const struct request_head *h, const char *name)
{
    size_t size = strlen(name);
    for (size_t at = 0; at < h->text.size; at += strlen(h->text.data + at) + 1) {
        const char *line = h->text.data + at;
        if (!evutil_ascii_strncasecmp(line, name, size) && line[size] == ':')
            return line + size + 1 + strspn(line + size + 1, " \t");
    }
    return NULL;
}

uint64_t request_head_body_size(const struct request_head *h)
{
    const char *length = request_head_header(h, "Content-Length");
    return length && *length != '-' ? strtoull(length, NULL, 10) : 0;
}
