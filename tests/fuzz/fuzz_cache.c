/* The input is a script for the prompt cache of a toy model: it asks for prompts, saves and evicts
 * them, restarts, and damages files. It may also forge one, by making its size and checksum fit.
 *
 * Saving comes to an end, and the tree's invariants hold. Whatever is reused is what was computed,
 * unless a file has been forged. */
#include "fuzz.h"

#include <fcntl.h>
#include <glob.h>
#include <stdio.h>
#include <unistd.h>

#include "../unit/engine/toy_cache.h"

enum { CONTEXT = 3 * KV_PAGE, MAX_REPLY = 15, MAX_STEPS = 12 };

/* These are places in the envelope, as docs/caching.md gives it. */
enum { SIZE_AT = 80, CHECKSUM_AT = 88, PAYLOAD_AT = 120 };

struct prompt {
    uint64_t keys[CONTEXT + MAX_REPLY];
    size_t count;
    struct tenant tenant;
};

struct run {
    struct span script;
    struct toy toy;
};

static size_t next_byte(struct run *r)
{
    if (!r->script.size)
        return 0;
    r->script.size--;
    return (uint8_t)*r->script.data++;
}

/* Prompts agree up to the place where they branch, which also picks one of two tenants. */
static struct prompt next_prompt(struct run *r)
{
    struct prompt p = {.count = next_byte(r) % CONTEXT + 1};
    const size_t branch = next_byte(r);
    for (size_t i = 0; i < COUNT_OF(p.keys); i++)
        p.keys[i] = i + 1 + (i == branch ? 1000 : 0);
    p.tenant.digest.bytes[0] = branch % 8 == 1;
    return p;
}

/* The prompt is raw, or has marks as a chat has. */
static void ask(struct run *r)
{
    const struct prompt p = next_prompt(r);
    const size_t how = next_byte(r), marks[] = {p.count / 50 * 25, p.count / 10 * 10};
    const struct cache_request request = {.tenant = p.tenant,
                                          .keys = {p.keys, p.count},
                                          .marks = marks,
                                          .n_marks = how % 2 ? 0 : COUNT_OF(marks),
                                          .anchor = how % 2 ? 0 : p.count - 1};
    CHECK(toy_ask(&r->toy, request, how / 16) <= p.count);
    if (how & 2)
        cache_shrink(r->toy.cache);
    /* A save may be under way when the script goes on. */
    if (how & 4) {
        cache_save_soon(r->toy.cache);
        toy_step(&r->toy);
    }
}

static void save(struct run *r)
{
    ask(r);
    toy_save(&r->toy);
}

static void evict(struct run *r)
{
    const struct prompt p = next_prompt(r);
    const struct cache_request request = {.tenant = p.tenant, .keys = {p.keys, p.count}};
    toy_evict(&r->toy, p.tenant, request.keys);
    CHECK(cache_match(r->toy.cache, &request, 0).common < p.count);
    CHECK(!toy_evict(&r->toy, p.tenant, request.keys) || r->toy.is_forged);
}

static void restart(struct run *r)
{
    toy_start(&r->toy);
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
        r->toy.is_forged = true;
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
    toy_save(&r->toy);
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
    static void (*const STEPS[])(struct run *) = {save, ask, evict, restart, damage};
    struct run r = {{(const char *)data, size}, {.options.cache_dir = scratch_folder()}};
    const size_t kind = next_byte(&r);
    r.toy.state_bytes = kind % 3 ? 8 : 0;
    r.toy.page_bytes = kind % 3 == 2 ? 0 : KV_PAGE;
    r.toy.options.cache_disk = kind / 3 * 64;
    r.toy.options.cache_ram = kind / 3 % 2 ? 4 * KV_PAGE : UINT64_MAX;
    scratch_empty();
    restart(&r);
    for (size_t i = 0; i < MAX_STEPS && r.script.size; i++)
        STEPS[next_byte(&r) % COUNT_OF(STEPS)](&r);
    toy_close(&r.toy);
    return 0;
}
