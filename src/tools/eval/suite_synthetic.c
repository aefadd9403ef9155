/* The needle and throughput suites. The same options always give the same cases. */
#include <png.h>
#include <stdio.h>
#include <stdlib.h>

#include "tools/eval/suite.h"

/* Filler */

enum { SENTENCE_TOKENS = 10, SENTENCE_BYTES = 64 };

/* SplitMix64. */
static size_t random_below(uint64_t *state, size_t bound)
{
    uint64_t z = *state += 0x9e3779b97f4a7c15;
    z = (z ^ z >> 30) * 0xbf58476d1ce4e5b9;
    z = (z ^ z >> 27) * 0x94d049bb133111eb;
    return (size_t)((z ^ z >> 31) % bound);
}

/* Each word is common enough to be one token in any vocabulary, so a length needs no tokenizer. */
static void add_sentences(struct bytes *out, size_t count, uint64_t *state)
{
    static const char *const words[][8] = {
        {"old", "young", "quiet", "busy", "tall", "tired", "happy", "careful"},
        {"farmer", "teacher", "driver", "doctor", "artist", "child", "writer", "student"},
        {"found", "painted", "carried", "moved", "sold", "opened", "watched", "left"},
        {"box", "chair", "basket", "letter", "table", "boat", "clock", "book"},
        {"river", "market", "school", "bridge", "garden", "station", "church", "hill"},
    };
    for (size_t i = 0; i < count; i++) {
        const char *w[COUNT_OF(words)];
        for (size_t j = 0; j < COUNT_OF(words); j++)
            w[j] = words[j][random_below(state, COUNT_OF(words[j]))];
        bytes_printf(out, " The %s %s %s the %s near the %s.", w[0], w[1], w[2], w[3], w[4]);
    }
}

/* needle */

enum { NEEDLE_RESERVE = 128 }; /* tokens: the needle, the question, the template and the answer */

static int add_needle(struct suite *s, size_t length, size_t depth, struct trit_error *err)
{
    uint64_t state = (uint64_t)length << 8 | depth;
    size_t sentences = (max_size(length, NEEDLE_RESERVE) - NEEDLE_RESERVE) / SENTENCE_TOKENS;
    size_t before = sentences * depth / 100, code = 100000 + random_below(&state, 900000);
    char id[64];
    snprintf(id, sizeof id, "%zu@%zu%%", length, depth);
    if (json_object_get(s->cases, id))
        return 0;
    struct bytes text = {0};
    bytes_puts(&text, "Read this text, then answer the question after it.\n\nText:");
    add_sentences(&text, before, &state);
    bytes_printf(&text, " The code for the lighthouse door is %zu.", code);
    add_sentences(&text, sentences - before, &state);
    bytes_puts(&text, "\n\nQuestion: What is the code for the lighthouse door?");
    return suite_add(s,
                     json_pack("{ss so so s{so}}", "id", id, "group",
                               json_sprintf("%zu tokens", length), "prompt", string_take(&text),
                               "expect", "regex", json_sprintf("(?<!\\d)%zu(?!\\d)", code)),
                     err);
}

int suite_make_needle(struct suite *s, const struct suite_options *o, struct trit_error *err)
{
    size_t usual_lengths[] = {1024, 4096, 16384}, usual_depths[] = {0, 25, 50, 75, 100};
    struct counts lengths =
        o->lengths.count ? o->lengths : (struct counts){usual_lengths, COUNT_OF(usual_lengths)};
    struct counts depths =
        o->depths.count ? o->depths : (struct counts){usual_depths, COUNT_OF(usual_depths)};
    double bytes = 0;
    for (size_t i = 0; i < lengths.count; i++)
        bytes += (double)lengths.items[i] * (double)depths.count * SENTENCE_BYTES / SENTENCE_TOKENS;
    if (bytes > SUITE_MAX_BYTES)
        return fail(err, TRIT_E_ARGUMENT,
                    "needle: the prompts would pass the limit of %d MiB in all",
                    SUITE_MAX_BYTES >> 20);
    int rc = suite_add(
        s, suite_header("needle", "One fact to find in filler, by length and depth."), err);
    for (size_t i = 0; !rc && i < lengths.count; i++)
        for (size_t j = 0; !rc && j < depths.count; j++)
            rc = add_needle(s, lengths.items[i], depths.items[j], err);
    return rc;
}

/* throughput */

enum { USUAL_REPETITIONS = 5, PROMPT_SENTENCES = 50, DECODE_TOKENS = 128, SIDE = 512, TILE = 64 };

/* Tiles of random greys. */
static int make_picture(json_t **out, uint64_t *state, struct trit_error *err)
{
    png_image image = {
        .version = PNG_IMAGE_VERSION, .width = SIDE, .height = SIDE, .format = PNG_FORMAT_GRAY};
    png_alloc_size_t size = SIDE * SIDE;
    uint8_t *pixels = malloc(2 * size), greys[SIDE / TILE][SIDE / TILE];
    if (!pixels)
        return fail_nomem(err);
    char *file = (char *)pixels + size;
    for (size_t y = 0; y < SIDE; y++)
        for (size_t x = 0; x < SIDE; x++) {
            if (x % TILE == 0 && y % TILE == 0)
                greys[y / TILE][x / TILE] = (uint8_t)random_below(state, 256);
            pixels[y * SIDE + x] = greys[y / TILE][x / TILE];
        }
    int rc = png_image_write_to_memory(&image, file, &size, 0, pixels, 0, NULL)
                 ? suite_image(out, (struct span){file, size}, err)
                 : fail_nomem(err);
    free(pixels);
    return rc;
}

/* No two runs share a text or a picture, so that no cache can help. Run 0 is the warm-up. */
static int add_timing(struct suite *s, bool with_image, size_t run, struct trit_error *err)
{
    uint64_t state = 2 * run + with_image;
    json_t *picture = NULL;
    int rc = with_image ? make_picture(&picture, &state, err) : 0;
    if (rc)
        return rc;
    struct bytes text = {0};
    bytes_printf(&text, "%zu.", run);
    add_sentences(&text, with_image ? 0 : PROMPT_SENTENCES, &state);
    bytes_printf(&text, " Write a long story about this %s.", with_image ? "picture" : "village");
    const char *group = with_image ? "image" : "text";
    json_t *id = run ? json_sprintf("%s-%zu", group, run) : json_sprintf("%s-warm-up", group);
    return suite_add(s,
                     json_pack("{so ss ss s{si sb sb} so s[o*]}", "id", id, "group", group,
                               "timing", run ? "sample" : "warm-up", "request", "max_tokens",
                               DECODE_TOKENS, "ignore_eos", true, "cache_prompt", false, "prompt",
                               string_take(&text), "images", picture),
                     err);
}

int suite_make_throughput(struct suite *s, const struct suite_options *o, struct trit_error *err)
{
    size_t runs = 1 + (o->repetitions ? o->repetitions : USUAL_REPETITIONS);
    int rc = suite_add(
        s, suite_header("throughput", "Speed on text and on an image, after a warm-up."), err);
    for (int with_image = 0; with_image <= 1; with_image++)
        for (size_t run = 0; !rc && run < runs; run++)
            rc = add_timing(s, with_image, run, err);
    return rc;
}
