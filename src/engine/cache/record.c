#include "engine/cache/record.h"

#include <assert.h>

#include "base/file.h"

enum { VERSION = 1, NANOSECONDS = 1000000000 };

static const char MAGIC[8] = {'T', 'R', 'I', 'T', 'K', 'V', 'C', '\n'};
static const char HEX[] = "0123456789abcdef";
static const char *const SUFFIXES[RECORD_KINDS] = {".page", ".prompt", ".model"};

struct envelope {
    char magic[sizeof MAGIC];
    uint32_t version, kind;
    struct digest owner, name;
    uint64_t size;
    struct digest checksum; /* This is the digest of the payload. */
};

static_assert(sizeof(struct envelope) == RECORD_ENVELOPE, "the envelope has no padding");

/* Names */

struct record_path record_path(const char *folder, const struct record *r)
{
    struct record_path p;
    snprintf(p.text, sizeof p.text, "%s/%.*s-%s%s", folder, 2 * RECORD_OWNER_SHOWN,
             digest_hex(&r->owner).text, digest_hex(&r->name).text, SUFFIXES[r->kind]);
    return p;
}

/* Returns what follows the digits of exactly `count` bytes, or NULL. */
static const char *parse_hex(uint8_t *bytes, size_t count, const char *text)
{
    if (strspn(text, HEX) != 2 * count)
        return NULL;
    for (size_t i = 0; i < 2 * count; i++)
        bytes[i / 2] = (uint8_t)(bytes[i / 2] << 4 | (strchr(HEX, text[i]) - HEX));
    return text + 2 * count;
}

const char *record_parse_name(struct record *r, const char *name)
{
    *r = (struct record){0};
    name = parse_hex(r->owner.bytes, RECORD_OWNER_SHOWN, name);
    name = name && *name == '-' ? parse_hex(r->name.bytes, DIGEST_BYTES, name + 1) : NULL;
    for (; name && r->kind < RECORD_KINDS; r->kind++)
        if (!strncmp(name, SUFFIXES[r->kind], strlen(SUFFIXES[r->kind])))
            return name + strlen(SUFFIXES[r->kind]);
    return NULL;
}

/* Writing and reading */

static struct envelope envelope_of(const struct record *r, uint64_t size)
{
    struct envelope e = {
        .version = VERSION, .kind = r->kind, .owner = r->owner, .name = r->name, .size = size};
    memcpy(e.magic, MAGIC, sizeof MAGIC);
    return e;
}

/* The file is not synced, since one that a power cut has torn fails its checks. */
int record_write(const char *folder, const struct record *r, const void *payload, size_t size,
                 struct trit_error *err)
{
    struct envelope e = envelope_of(r, size);
    const int rc = digest_bytes(&e.checksum, payload, size, err);
    if (rc)
        return rc;
    const struct record_path path = record_path(folder, r);
    const struct span parts[] = {{(const char *)&e, sizeof e}, {payload, size}};
    const int cause = os_write_file(path.text, parts, COUNT_OF(parts), OS_PRIVATE);
    return cause ? os_fail(err, cause, "%s: cannot be written", path.text) : 0;
}

/* The caller closes the file, whatever the result. */
static int open_file(struct file *file, struct envelope *e, const char *folder,
                     const struct record *r, struct trit_error *err)
{
    const struct record_path path = record_path(folder, r);
    struct os_info info;
    if (!os_path_info(path.text, &info) && !info.mine)
        return fail(err, TRIT_E_UNSUPPORTED, "%s: it belongs to another user", path.text);
    int rc = file_open(file, path.text, err);
    if (!rc && file->size >= sizeof *e)
        rc = file_read_at(file, 0, e, sizeof *e, err);
    if (rc)
        return rc;
    if (!file->opened.mine || file->size < sizeof *e || memcmp(e->magic, MAGIC, sizeof MAGIC) != 0)
        return fail(err, TRIT_E_FORMAT, "%s: damaged: it is not a cache file", path.text);
    if (e->version != VERSION)
        return fail(err, TRIT_E_UNSUPPORTED, "%s: its format is version %u, not %d", path.text,
                    e->version, VERSION);
    return 0;
}

static int open_checked(struct file *file, struct envelope *e, const char *folder,
                        const struct record *r, struct trit_error *err)
{
    const int rc = open_file(file, e, folder, r, err);
    if (rc)
        return rc;
    const struct envelope expected = envelope_of(r, file->size - sizeof *e);
    if (memcmp(e, &expected, offsetof(struct envelope, checksum)) != 0)
        return fail(err, TRIT_E_FORMAT,
                    "%s: damaged: it is cut short, or is of another model or prompt", file->path);
    return 0;
}

int record_find_owner(const char *folder, struct record *r, struct trit_error *err)
{
    struct file file = {0};
    struct envelope e;
    const int rc = open_file(&file, &e, folder, r, err);
    file_close(&file);
    if (!rc)
        memcpy(r->owner.bytes + RECORD_OWNER_SHOWN, e.owner.bytes + RECORD_OWNER_SHOWN,
               DIGEST_BYTES - RECORD_OWNER_SHOWN);
    return rc;
}

int record_fail_damaged(const char *folder, const struct record *r, struct trit_error *err)
{
    return fail(err, TRIT_E_FORMAT, "%s: damaged: it does not hold what its name says",
                record_path(folder, r).text);
}

int record_read(const char *folder, const struct record *r, void *payload, size_t size,
                struct trit_error *err)
{
    struct file file = {0};
    struct envelope e;
    struct digest checksum;
    int rc = open_checked(&file, &e, folder, r, err);
    if (!rc && e.size != size)
        rc = record_fail_damaged(folder, r, err);
    if (!rc)
        rc = file_read_at(&file, sizeof e, payload, size, err);
    if (!rc)
        rc = digest_bytes(&checksum, payload, size, err);
    if (!rc && !digest_equals(&checksum, &e.checksum))
        rc = fail(err, TRIT_E_FORMAT, "%s: damaged: its checksum is wrong", file.path);
    file_close(&file);
    return rc;
}

int record_peek(const char *folder, const struct record *r, void *start, size_t most,
                uint64_t *size, struct trit_error *err)
{
    struct file file = {0};
    struct envelope e;
    int rc = open_checked(&file, &e, folder, r, err);
    if (!rc) {
        *size = e.size;
        rc = file_read_at(&file, sizeof e, start, e.size < most ? (size_t)e.size : most, err);
    }
    file_close(&file);
    return rc;
}

int record_delete(const char *folder, const struct record *r, struct trit_error *err)
{
    const struct record_path path = record_path(folder, r);
    const int cause = os_remove(path.text);
    return cause && cause != ENOENT ? os_fail(err, cause, "%s: cannot be deleted", path.text) : 0;
}

/* Dates */

int64_t record_date_now(void)
{
    struct timespec now;
    timespec_get(&now, TIME_UTC);
    return (int64_t)now.tv_sec * NANOSECONDS + now.tv_nsec;
}

int64_t record_date_of(const struct os_info *file, int64_t now)
{
    enum { LEEWAY_SECONDS = 600 };
    const struct timespec t = file->modified;
    const bool is_credible = t.tv_sec >= 0 && t.tv_sec < now / NANOSECONDS + LEEWAY_SECONDS;
    return is_credible ? (int64_t)t.tv_sec * NANOSECONDS + t.tv_nsec : 0;
}

bool record_set_date(const char *folder, const struct record *r, int64_t date, bool only_later)
{
    const struct record_path path = record_path(folder, r);
    struct os_info file;
    if (os_path_info(path.text, &file))
        return false;
    if (!only_later || record_date_of(&file, record_date_now()) < date)
        os_set_modified(path.text, (struct timespec){date / NANOSECONDS, date % NANOSECONDS});
    return true;
}
