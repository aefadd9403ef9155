#include "fuzz.h"

#include <ftw.h>
#include <limits.h>
#include <stdio.h>
#include <unistd.h>

void check_failed(const char *file, int line, const char *condition)
{
    fprintf(stderr, "%s:%d: does not hold: %s\n", file, line, condition);
    abort();
}

bool accepted(int rc, const struct trit_error *err)
{
    if (!rc)
        return true;
    CHECK(rc == (int)err->status && rc != TRIT_E_NOMEM);
    CHECK(err->message[0] && !strchr(err->message, '\n'));
    return false;
}

/* Fields */

struct span split_field(struct span *input)
{
    static const char SEPARATOR[] = "\n-----\n";
    const char *end = memmem(input->data, input->size, SEPARATOR, strlen(SEPARATOR));
    struct span field = {input->data, end ? (size_t)(end - input->data) : input->size};
    size_t used = end ? field.size + strlen(SEPARATOR) : field.size;
    *input = (struct span){input->data + used, input->size - used};
    return field;
}

struct span copy_field(struct span field)
{
    char *copy = malloc(field.size); /* NOLINT(clang-analyzer-optin.portability.UnixAPI) */
    CHECK(copy);
    return (struct span){memcpy(copy, field.data, field.size), field.size};
}

void free_field(struct span field)
{
    free((void *)field.data);
}

json_t *take_json(struct span *input, size_t flags)
{
    struct span field = split_field(input);
    return json_loadb(field.data, field.size, flags, NULL);
}

bool spans_equal(struct span a, struct span b)
{
    return a.size == b.size && (!a.size || !memcmp(a.data, b.data, a.size));
}

/* Dice */

uint64_t dice_from(struct span input)
{
    uint64_t hash = 0;
    for (size_t i = 0; i < input.size; i++)
        hash = hash * 131 + (uint8_t)input.data[i];
    return hash;
}

size_t dice_roll(uint64_t *dice, size_t sides)
{
    *dice = *dice * UINT64_C(6364136223846793005) + UINT64_C(1442695040888963407);
    return (size_t)(*dice >> 33) % sides;
}

/* Files */

const char *fixture_path(const char *name)
{
    static char path[PATH_MAX];
    const char *fixtures = getenv("TRIT_FIXTURES");
    CHECK(fixtures);
    snprintf(path, sizeof path, "%s/%s", fixtures, name);
    return path;
}

static const uint64_t MAX_PADDING = 64 << 20;

static char folder[PATH_MAX / 2];

static int remove_entry(const char *path, const struct stat *st, int type, struct FTW *where)
{
    (void)st, (void)type;
    return where->level ? remove(path) : 0;
}

void scratch_empty(void)
{
    CHECK(!nftw(scratch_folder(), remove_entry, 4, FTW_DEPTH | FTW_PHYS));
}

static void remove_folder(void)
{
    scratch_empty();
    remove(folder);
}

const char *scratch_folder(void)
{
    if (!folder[0]) {
        const char *parent = getenv("TMPDIR");
        snprintf(folder, sizeof folder, "%s/trit-fuzz-XXXXXX", parent ? parent : "/tmp");
        CHECK(mkdtemp(folder) && !atexit(remove_folder));
    }
    return folder;
}

const char *scratch_write(const char *name, struct span content)
{
    static char path[PATH_MAX];
    snprintf(path, sizeof path, "%s/%s", scratch_folder(), name);
    remove(path); /* some file systems flush a file that is written over */
    FILE *file = fopen(path, "wb");
    CHECK(file && fwrite(content.data, 1, content.size, file) == content.size && !fclose(file));
    return path;
}

const char *scratch_write_padded(const char *name, struct span start, uint64_t zeros)
{
    const char *path = scratch_write(name, start);
    CHECK(!truncate(path, (off_t)(start.size + zeros % MAX_PADDING)));
    return path;
}
