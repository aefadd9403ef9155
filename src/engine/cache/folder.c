#include "engine/cache/folder.h"

#include <stdlib.h>

#include "base/file.h"

/* The cache leaves this much of its disk free, or a tenth of a smaller one. */
static const uint64_t RESERVE = (uint64_t)2 << 30;

enum {
    /* Counting the files is slow when they are many, so room is then made for this part of the
     * limit at a time. Other processes may overrun the limit by as much. */
    SPARE_SHARE = 64,
    MANY_FILES = 4096,
    DRAFT_SECONDS = 600, /* A draft of an earlier release is abandoned once it is this old. */
};

static const char OLD_DRAFT[] = ".part-";

static uint64_t min_bytes(uint64_t a, uint64_t b)
{
    return a < b ? a : b;
}

/* Making it */

static int make_folder(const char *path)
{
    char *inside = path_join(path, "");
    const int cause = inside ? os_make_parents(inside, OS_PRIVATE) : ENOMEM;
    free(inside);
    return cause;
}

/* A folder that holds other files may be one that people share, such as their home. */
static int make_private(const char *path)
{
    struct os_names names;
    struct record r;
    const int cause = os_list_folder(&names, path);
    bool is_only_ours = !cause;
    for (size_t i = 0; i < names.count; i++)
        is_only_ours &= record_parse_name(&r, names.items[i]) != NULL;
    os_names_free(&names);
    if (is_only_ours)
        os_make_private(path); /* Its files are private even where this fails. */
    return cause;
}

static int fail_unusable(const char *path, int cause, struct trit_error *err)
{
    return cause == ENOMEM
               ? fail_nomem(err)
               : fail(err, TRIT_E_IO, "%s: cannot be the cache folder: %s", path, strerror(cause));
}

int folder_open(struct folder *f, const char *path, uint64_t limit, struct trit_error *err)
{
    *f = (struct folder){.limit = limit};
    if (!*path)
        return fail(err, TRIT_E_ARGUMENT, "cache folder: its name is empty");
    int cause = make_folder(path);
    if (!cause)
        cause = os_real_path(&f->path, path);
    if (!cause && strlen(f->path) > RECORD_MAX_FOLDER)
        cause = ENAMETOOLONG;
    if (!cause)
        cause = path_is_folder(f->path) ? os_access(f->path, OS_READ | OS_WRITE) : ENOTDIR;
    if (cause)
        return fail_unusable(path, cause, err);
    os_sweep_drafts(f->path);
    cause = make_private(f->path);
    return cause ? fail_unusable(path, cause, err) : 0;
}

void folder_close(struct folder *f)
{
    free(f->path);
    f->path = NULL;
}

int folder_remake(const struct folder *f, struct trit_error *err)
{
    const int cause = make_folder(f->path);
    return cause ? fail_unusable(f->path, cause, err) : 0;
}

/* Listing it */

static void sweep_old_draft(const struct folder *f, const char *name)
{
    char *path = path_join(f->path, name);
    struct os_info file;
    if (path && !os_link_info(path, &file) && file.modified.tv_sec + DRAFT_SECONDS < time(NULL))
        os_remove(path);
    free(path);
}

int folder_list(const struct folder *f, struct bytes *records, struct trit_error *err)
{
    struct os_names names;
    const int cause = os_list_folder(&names, f->path);
    for (size_t i = 0; i < names.count; i++) {
        struct record r;
        const char *rest = record_parse_name(&r, names.items[i]);
        if (rest && !*rest)
            bytes_append(records, &r, sizeof r);
        else if (rest && !strncmp(rest, OLD_DRAFT, strlen(OLD_DRAFT)))
            sweep_old_draft(f, names.items[i]);
    }
    os_names_free(&names);
    return cause ? os_fail(err, cause, "%s", f->path) : records->failed ? fail_nomem(err) : 0;
}

/* Making room */

struct dated_file {
    const struct record *record;
    int64_t date;
    uint64_t bytes;
};

/* All the files are counted, but only those that may be deleted are listed. */
struct census {
    struct dated_file *old;
    size_t n_old, n_files;
    uint64_t old_bytes, bytes;
};

static int by_date(const void *a, const void *b)
{
    const struct dated_file *x = a, *y = b;
    return (x->date > y->date) - (x->date < y->date);
}

static int take_census(struct census *c, const struct folder *f, const struct bytes *list,
                       int64_t before, struct trit_error *err)
{
    const struct record *records = (const struct record *)list->data;
    const int64_t now = record_date_now();
    c->n_files = list->size / sizeof *records;
    if (!(c->old = calloc(c->n_files + 1, sizeof *c->old)))
        return fail_nomem(err);
    for (size_t i = 0; i < c->n_files; i++) {
        struct os_info file;
        if (os_link_info(record_path(f->path, &records[i]).text, &file) || file.kind != OS_FILE)
            continue;
        const int64_t date = record_date_of(&file, now);
        c->bytes += file.size;
        if (date >= before)
            continue;
        c->old[c->n_old++] = (struct dated_file){&records[i], date, file.size};
        c->old_bytes += file.size;
    }
    qsort(c->old, c->n_old, sizeof *c->old, by_date);
    return 0;
}

static void delete_down_to(const struct folder *f, struct census *c, uint64_t bytes,
                           struct bytes *gone)
{
    for (size_t i = 0; i < c->n_old && c->bytes > bytes; i++) {
        const struct record *r = c->old[i].record;
        if (record_delete(f->path, r, NULL))
            continue;
        c->bytes -= c->old[i].bytes;
        if (gone && r->kind == RECORD_PROMPT)
            bytes_append(gone, &r->name, sizeof r->name);
    }
}

/* Returns how large the folder could be, if it has `bytes` now, without touching the reserve. */
static uint64_t room_on_disk(const struct folder *f, uint64_t bytes)
{
    const uint64_t reserve = min_bytes(RESERVE, os_disk_size(f->path) / 10);
    const uint64_t ours = min_bytes(os_free_space(f->path), UINT64_MAX - bytes) + bytes;
    return ours > reserve ? ours - reserve : 0;
}

static int make_room(struct folder *f, struct census *c, uint64_t bytes, struct bytes *gone,
                     struct trit_error *err)
{
    const uint64_t on_disk = room_on_disk(f, c->bytes), most = min_bytes(f->limit, on_disk);
    const uint64_t share = most / SPARE_SHARE, least = c->bytes - c->old_bytes + bytes;
    const uint64_t wanted = bytes + (c->n_files < MANY_FILES ? 0 : share);
    f->spare = 0;
    if (least <= most && c->bytes + bytes > most)
        delete_down_to(f, c, most - min_bytes(most, wanted), gone);
    if (c->bytes + bytes <= most) {
        f->spare = min_bytes(most - c->bytes - bytes, share);
        return 0;
    }
    if (least > f->limit)
        return FOLDER_IS_FULL;
    if (least > on_disk)
        return fail(err, TRIT_E_IO, "%s: its disk is nearly full", f->path);
    return fail(err, TRIT_E_IO, "%s: its old files cannot be deleted", f->path);
}

int folder_take_room(struct folder *f, uint64_t bytes, int64_t date, struct bytes *gone,
                     struct trit_error *err)
{
    if (f->spare && bytes <= f->spare && bytes <= room_on_disk(f, 0)) {
        f->spare -= bytes;
        return 0;
    }
    struct bytes list = {0};
    struct census census = {0};
    int rc = folder_list(f, &list, err);
    if (!rc)
        rc = take_census(&census, f, &list, date, err);
    if (!rc)
        rc = make_room(f, &census, bytes, gone, err);
    free(census.old);
    bytes_free(&list);
    return rc;
}
