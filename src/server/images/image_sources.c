#include "server/images/image_sources.h"

#include <assert.h>
#include <stdlib.h>

#include "server/images/links.h"

static int check_cancel(const struct image_sources *s, struct trit_error *err)
{
    return progress_report(&s->cancel_check, 0, 0, err);
}

/* Any other failure is the image's own, and is kept for the moment when the prompt asks for it. */
static int pass_on_fatal(const struct image_source *source, int rc, struct trit_error *err)
{
    bool fatal = rc == TRIT_E_NOMEM || rc == TRIT_E_CANCELLED;
    return fatal ? fail(err, rc, "%s", source->error.message) : 0;
}

/* Gathering */

static int gather(struct image_sources *s, const struct content *c, struct trit_error *err)
{
    for (size_t i = c->n_images; i--;) {
        struct span text = json_span(c->images[i].source);
        if (!c->images[i].source || s->count == CHAT_MAX_IMAGES)
            continue;
        struct image_source *items = realloc(s->items, (s->count + 1) * sizeof *items);
        if (!items)
            return fail_nomem(err);
        s->items = items;
        s->longest_text = max_size(s->longest_text, text.size);
        items[s->count++] =
            (struct image_source){.text = text, .is_link = !is_data_url(text) && is_link(text)};
    }
    return 0;
}

int image_sources_gather(struct image_sources *s, const struct chat_request *request,
                         struct trit_error *err)
{
    int rc = gather(s, &request->attached, err);
    for (size_t i = request->conversation.count; !rc && i--;)
        rc = gather(s, &request->conversation.turns[i].content, err);
    return rc;
}

void image_sources_free(struct image_sources *s)
{
    while (s->count)
        bytes_free(&s->items[--s->count].file);
    free(s->items);
    s->items = NULL;
    s->file_bytes = 0;
}

/* Fetching */

bool image_sources_need_fetch(struct image_sources *s)
{
    while (s->n_fetched < s->count && !s->items[s->n_fetched].is_link)
        s->n_fetched++;
    return s->n_fetched < s->count;
}

int image_sources_fetch(struct image_sources *s, size_t max_bytes, struct trit_error *err)
{
    assert(s->n_fetched < s->count);
    struct image_source *source = &s->items[s->n_fetched++];
    struct link_reader reader = {s->settings, max_bytes, s->cancel_check};
    int rc = link_read(&reader, source->text, &source->file, &source->error);
    if (rc)
        bytes_free(&source->file);
    s->file_bytes += source->file.size;
    return rc ? pass_on_fatal(source, rc, err) : check_cancel(s, err);
}

/* Measuring and decoding */

/* *file points into the source, or into `decoded`, which the caller frees. */
static int read_file(const struct image_source *source, struct bytes *decoded, struct span *file,
                     struct trit_error *err)
{
    int rc = source->is_link ? 0 : image_unwrap_base64(decoded, source->text, err);
    *file = bytes_span(source->is_link ? &source->file : decoded);
    return rc;
}

static int measure(const struct image_sources *s, struct image_source *source, uint64_t most_bytes,
                   struct image_cost *cost)
{
    struct bytes decoded = {0};
    struct span file;
    int rc = read_file(source, &decoded, &file, &source->error);
    if (!rc)
        rc = image_measure(cost, file, s->limits, &source->error);
    if (!rc)
        cost->working += decoded.capacity;
    bytes_free(&decoded);
    if (rc || cost->pixels + cost->working <= most_bytes)
        return rc;
    return fail(&source->error, TRIT_E_ARGUMENT,
                "decoding it takes %.0f MiB, and the server has the memory for %.0f; scale it down",
                (double)(cost->pixels + cost->working) / (1 << 20), (double)most_bytes / (1 << 20));
}

int image_sources_measure(struct image_sources *s, uint64_t most_bytes, struct image_cost *out,
                          struct trit_error *err)
{
    *out = (struct image_cost){0};
    int rc = 0;
    for (struct image_source *source = s->items; !rc && source < s->items + s->count; source++) {
        struct image_cost cost;
        int own = source->error.status;
        if (!own)
            own = measure(s, source, most_bytes - min_size(out->pixels, most_bytes), &cost);
        if (!own) {
            out->pixels += cost.pixels;
            out->working = max_size(out->working, cost.working);
        }
        rc = own ? pass_on_fatal(source, own, err) : check_cancel(s, err);
    }
    return rc;
}

static int load(void *sources, struct span text, struct trit_image *out, struct trit_error *err)
{
    const struct image_sources *s = sources;
    size_t index = 0;
    while (index < s->count && s->items[index].text.data != text.data)
        index++;
    if (index == s->count)
        return fail(err, TRIT_E_ARGUMENT, "a prompt may have %d images", CHAT_MAX_IMAGES);
    const struct image_source *source = &s->items[index];
    if (source->error.status)
        return fail(err, source->error.status, "%s", source->error.message);
    struct bytes decoded = {0};
    struct span file;
    int rc = check_cancel(s, err);
    if (!rc)
        rc = read_file(source, &decoded, &file, err);
    if (!rc)
        rc = image_load(out, file, s->limits, err);
    bytes_free(&decoded);
    return rc;
}

struct image_loader image_sources_loader(struct image_sources *s)
{
    return (struct image_loader){load, s};
}
