/* The input is a script for the disk tier of a tiny model: it saves, restores and removes prompts,
 * restarts, and damages files. It may also forge one, by making its size and checksum fit again.
 *
 * Saving comes to an end. Whatever is restored is what was saved, unless a file has been forged. */
#include "fuzz.h"

#include <fcntl.h>
#include <glob.h>
#include <stdio.h>
#include <unistd.h>

#include "engine/cache/disk.h"
#include "engine/cache/identity.h"

enum { PAGES = 3, CONTEXT = PAGES * KV_PAGE, VOCABULARY = 4, MAX_STEPS = 12 };

/* The envelope, as docs/caching.md gives it. */
enum { SIZE_AT = 80, CHECKSUM_AT = 88, PAYLOAD_AT = 120 };

/* The model. A page holds a byte for each position, made from the keys so far. */

struct buffer {
    uint8_t bytes[KV_PAGE];
};

static void write_buffer(struct backend *b, struct buffer *to, size_t offset, const void *from,
                         size_t bytes)
{
    (void)b;
    memcpy(to->bytes + offset, from, bytes);
}

static void read_buffer(struct backend *b, void *to, const struct buffer *from, size_t offset,
                        size_t bytes)
{
    (void)b;
    memcpy(to, from->bytes + offset, bytes);
}

static int finish(struct backend *b, struct trit_error *err)
{
    (void)b, (void)err;
    return 0;
}

/* Stands in for engine/cache/identity.c, which needs a whole model. */
int model_identity(struct digest *out, const struct folder *notes, const struct model *m,
                   const struct trit_model_options *options, struct trit_error *err)
{
    (void)notes, (void)options;
    return digest_bytes(out, &m->state_bytes, sizeof m->state_bytes, err);
}

struct prompt {
    uint64_t keys[CONTEXT];
    size_t count;
};

/* What the model holds after a prompt. */
struct memory {
    struct buffer pages[PAGES], *buffers[PAGES], state;
    struct page state_page;
    float logits[VOCABULARY];
    struct sequence sequence;
};

static void memory_init(struct memory *m, const struct model *model, const struct prompt *p,
                        size_t length)
{
    uint8_t sum = 0;
    *m = (struct memory){.sequence = {.length = length, .kv.buffers = m->buffers}};
    for (size_t i = 0; i < PAGES; i++)
        m->buffers[i] = &m->pages[i];
    for (size_t i = 0; i < length; i++)
        m->pages[i / KV_PAGE].bytes[i % KV_PAGE] = sum = (uint8_t)(sum * 3 + p->keys[i]);
    m->state.bytes[0] = sum;
    m->logits[VOCABULARY - 1] = sum;
    m->state_page.buffer = &m->state;
    m->sequence.state = model->state_bytes ? &m->state_page : NULL;
}

/* The script */

struct run {
    struct span script;
    struct model *model;
    struct trit_model_options options;
    struct disk *disk;
    bool forged;
};

static size_t next_byte(struct run *r)
{
    if (!r->script.size)
        return 0;
    r->script.size--;
    return (uint8_t)*r->script.data++;
}

/* Prompts agree up to the place where they branch. */
static struct prompt next_prompt(struct run *r)
{
    struct prompt p = {.count = next_byte(r) % CONTEXT + 1};
    size_t branch = next_byte(r);
    for (size_t i = 0; i < p.count; i++)
        p.keys[i] = i + 1 + (i == branch ? 1000 : 0);
    return p;
}

static void save(struct run *r)
{
    struct prompt p = next_prompt(r);
    struct memory m;
    struct tree_node root = {0};
    memory_init(&m, r->model, &p, p.count);
    struct tree_node n = {&root, .edge = p.keys, .sequence = m.sequence};
    n.logits = next_byte(r) % 2 ? m.logits : NULL;
    for (size_t calls = 1; !disk_save(r->disk, &n, 0); calls++)
        CHECK(calls <= PAGES);
}

static void restore(struct run *r)
{
    struct prompt p = next_prompt(r);
    struct memory got, saved;
    memory_init(&got, r->model, &p, 0);
    disk_restore(r->disk, (struct keys){p.keys, p.count}, min_size(next_byte(r) % 2, p.count), 1,
                 &got.sequence, got.logits);
    size_t length = got.sequence.length;
    CHECK(length <= p.count);
    if (r->forged)
        return;
    memory_init(&saved, r->model, &p, length);
    CHECK(!memcmp(got.pages, saved.pages, r->model->page_bytes ? length : 0));
    CHECK(!memcmp(&got.state, &saved.state, r->model->state_bytes));
    CHECK(length < p.count || got.logits[VOCABULARY - 1] == saved.logits[VOCABULARY - 1]);
}

static void evict(struct run *r)
{
    struct prompt p = next_prompt(r);
    CHECK(disk_remove(r->disk, (struct keys){p.keys, p.count}) <= CONTEXT);
}

static void restart(struct run *r)
{
    disk_close(r->disk);
    CHECK(!disk_open(&r->disk, r->model, &r->options, NULL));
}

static void seal(struct bytes *file)
{
    uint64_t size = file->size - PAYLOAD_AT;
    struct digest checksum;
    CHECK(!digest_bytes(&checksum, file->data + PAYLOAD_AT, size, NULL));
    memcpy(file->data + SIZE_AT, &size, sizeof size);
    memcpy(file->data + CHECKSUM_AT, &checksum, sizeof checksum);
}

static void change_content(struct run *r, struct bytes *file)
{
    static const char zeros[256];
    size_t how = next_byte(r), at = next_byte(r), value = next_byte(r);
    at = (how & 8 ? file->size - at : at) % max_size(file->size, 1);
    if (how % 4 == 0)
        bytes_truncate(file, at);
    else if (how % 4 == 1)
        bytes_append(file, zeros, value);
    else if (file->size)
        file->data[at] = (char)value;
    if (how & 4 && file->size >= PAYLOAD_AT) {
        seal(file);
        r->forged = true;
    }
}

static void damage_file(struct run *r, const char *path, const char *source)
{
    struct bytes file = {0};
    int fd = open(source, O_RDONLY);
    CHECK(fd >= 0 && !file_read_stream(fd, source, SIZE_MAX, &file, NULL) && !close(fd));
    change_content(r, &file);
    scratch_write(strrchr(path, '/') + 1, bytes_span(&file));
    bytes_free(&file);
}

/* Deletes a file, or changes it, or puts a changed copy of another in its place. */
static void damage(struct run *r)
{
    glob_t files;
    char *pattern = path_join(scratch_folder(), "*");
    CHECK(pattern);
    if (!glob(pattern, 0, NULL, &files)) {
        size_t choice = next_byte(r), how = next_byte(r);
        const char *path = files.gl_pathv[choice % files.gl_pathc];
        if (how == UINT8_MAX)
            remove(path);
        else
            damage_file(r, path, files.gl_pathv[(choice + how / 64) % files.gl_pathc]);
        globfree(&files);
    }
    free(pattern);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    static void (*const STEPS[])(struct run *) = {save, restore, evict, restart, damage};
    static const struct checkpoint checkpoint = {
        .hp = {.context = CONTEXT, .vocabulary = VOCABULARY}};
    static struct backend backend = {.write = write_buffer, .read = read_buffer, .finish = finish};
    static struct model model = {.checkpoint = &checkpoint, .backend = &backend};
    struct run r = {
        {(const char *)data, size}, &model, {.cache_dir = scratch_folder()}, .disk = NULL};
    size_t kind = next_byte(&r);
    model.state_bytes = kind % 3 ? 8 : 0;
    model.page_bytes = kind % 3 == 2 ? 0 : KV_PAGE;
    r.options.cache_disk = kind / 3 * 64;
    scratch_empty();
    restart(&r);
    for (size_t i = 0; i < MAX_STEPS && r.script.size; i++)
        STEPS[next_byte(&r) % COUNT_OF(STEPS)](&r);
    disk_close(r.disk);
    return 0;
}
