/* What the fuzz targets share. Each fuzz_NAME.c says how it reads its input, and what must hold. */
#ifndef TRIT_TESTS_FUZZ_H
#define TRIT_TESTS_FUZZ_H

#include <stdlib.h>

#include "base/file.h"
#include "base/json.h"
#include "base/utf8.h"

/* libFuzzer calls the first once, if a target has it, and then the second for each input. */
int LLVMFuzzerInitialize(int *argc, char ***argv);
int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

#define CHECK(condition) ((condition) ? (void)0 : check_failed(__FILE__, __LINE__, #condition))
_Noreturn void check_failed(const char *file, int line, const char *condition);

/* Whether a call succeeded. A refusal must be one line of text, and must not blame the memory. */
bool accepted(int rc, const struct trit_error *err);

/* An input is several fields, with a line of five dashes between them. Removes the first and
 * returns it. Those that are missing are empty. */
struct span split_field(struct span *input);
/* A copy that has nothing after it, so that the sanitizer sees a read past its end. */
struct span copy_field(struct span field);
void free_field(struct span field);
/* Parses the next field; NULL if it is not JSON. */
json_t *take_json(struct span *input, size_t flags);

bool spans_equal(struct span a, struct span b);

static inline bool has_letter(struct span letters, char letter)
{
    return memchr(letters.data, letter, letters.size);
}

static inline bool is_utf8(struct span text)
{
    return utf8_valid_prefix(text) == text.size;
}

/* Choices that the input does not spell out are drawn from a hash of it, so that a run repeats. */
uint64_t dice_from(struct span input);
size_t dice_roll(uint64_t *dice, size_t sides);

/* Within $TRIT_FIXTURES; valid until the next call. */
const char *fixture_path(const char *name);

/* A folder of this process, removed at exit. */
const char *scratch_folder(void);
/* Writes a file in it, and returns its path, which is valid until the next call. */
const char *scratch_write(const char *name, struct span content);
/* The same, with a hole of up to 64 MiB at its end. */
const char *scratch_write_padded(const char *name, struct span start, uint64_t zeros);
void scratch_empty(void);

#endif
