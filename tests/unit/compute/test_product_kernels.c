/* The quantisers and the matrix products of every instruction set against the scalar ones, and
 * against plain arithmetic on the values that a file holds. */
#include "harness.h"

#include "format/codec.h"

static const char *const LAYOUT_NAMES[LAYOUT_COUNT] = {"BITS1", "BITS2", "TRITS", "Q8",  "Q4",
                                                       "Q4M",   "Q5M",   "K2",    "K3",  "K4",
                                                       "K5",    "K6",    "F32",   "F16", "BF16"};
static const enum packing PACKINGS[LAYOUT_COUNT] = {
    PACK_Q1_0, PACK_PQ2_0, PACK_PQ2_0, PACK_Q8_0, PACK_Q4_0, PACK_Q4_1, PACK_Q5_1, PACK_Q2_K,
    PACK_Q3_K, PACK_Q4_K,  PACK_Q5_K,  PACK_Q6_K, PACK_F32,  PACK_F16,  PACK_BF16,
};

/* Inputs. */

enum pattern {
    NOISE,
    SPIKY,       /* the limit of a value sets the scale */
    FLAT,        /* every value is at that limit, or every quad at its own */
    LOPSIDED,    /* quads at both limits at once */
    OVERFULL,    /* quads that rounding takes past theirs */
    TIES,        /* halfway between two integers */
    ROUNDING_UP, /* with all weights set, every pair in a tree of means has an odd sum */
    ZEROS,
    TINY, /* scales on either side of the smallest normal float */
    VAST,
    PATTERN_COUNT,
};

static float pattern_value(enum pattern pattern, size_t column)
{
    static const float lopsided[] = {127, 126, 0, 0}, overfull[] = {63.6f, 63.6f, 63.2f, 62.6f};
    switch (pattern) {
    case SPIKY:
        return random_unit() * (column % 29 ? 1.0f : 40.0f);
    case FLAT:
        return 3;
    case LOPSIDED:
        return lopsided[(column + column / 4) % 4];
    case OVERFULL:
        return overfull[column % 4];
    case TIES:
        return column % BLOCK ? (float)random_between(0, 80) - 40.5f : 127;
    case ROUNDING_UP:
        return column % 4 == 0   ? 127
               : column % 4 == 1 ? (float)__builtin_popcountl(column % GROUP / 4)
                                 : 0;
    case ZEROS:
        return 0;
    case TINY:
        return random_unit() * FLT_MIN * (column / GROUP % 2 ? 100.0f : 200.0f);
    case VAST:
        return random_unit() * 1e20f;
    default:
        return random_unit();
    }
}

/* Consecutive numbers go through every pattern: as it is, negated, and with random signs. */
enum { INPUT_KINDS = 3 * PATTERN_COUNT };

static void fill_input(float *x, size_t width, size_t kind)
{
    size_t signs = kind % INPUT_KINDS / PATTERN_COUNT;
    for (size_t j = 0; j < width; j++) {
        float value = pattern_value(kind % PATTERN_COUNT, j);
        x[j] = (signs == 2 ? random_bits() % 2 : signs) ? -value : value;
    }
}

/* Weights, as a file holds them. */

static half random_scale(void)
{
    static const half odd[] = {0x0000, 0x8000, 0x0001, 0x83ff, 0x7bff, 0xfbff};
    return random_bits() % 4 ? half_from_float(random_unit())
                             : odd[random_between(0, COUNT_OF(odd) - 1)];
}

static void fill_float_row(uint8_t *row, enum matrix_layout layout, size_t width)
{
    for (size_t j = 0; j < width; j++) {
        float x = random_unit();
        if (layout == LAYOUT_F32)
            memcpy(row + 4 * j, &x, sizeof x);
        else
            half_store(row + 2 * j, layout == LAYOUT_F16 ? random_scale() : float_bits(x) >> 16);
    }
}

/* A quarter of the rows have only the smallest code or only the largest. */
static void fill_integer_row(uint8_t *row, enum matrix_layout layout, size_t width)
{
    const struct packing_info *info = packing_info(PACKINGS[layout]);
    const size_t kind = random_between(0, 7), n_scales = info->has_offset ? 2 : 1;
    const uint8_t smallest = layout == LAYOUT_Q8 ? 0x80 : 0, largest = (uint8_t)~smallest;
    for (size_t b = 0; b < width / info->block_values; b++, row += info->block_bytes) {
        for (size_t i = 0; i < info->block_bytes; i++) {
            row[i] = kind == 0 ? smallest : kind == 1 ? largest : (uint8_t)random_bits();
            if (layout == LAYOUT_TRITS) /* code 3 becomes 2 */
                row[i] &= (uint8_t) ~(row[i] >> 1 & 0x55);
        }
        if (layout == LAYOUT_K6 && kind < 2) /* with the factor of the greatest size */
            memset(row + 192, 0x80, 16);
        for (size_t i = 0; i < n_scales; i++)
            half_store(row + info->scale_at + 2 * i, random_scale());
    }
}

/* A product. */

struct problem {
    enum matrix_layout layout;
    size_t first_tile, n_tiles, n_tokens;
    size_t rows, width, row_bytes;
    size_t padded; /* the width in whole slabs, and the stride of x */
    uint8_t *file;
    struct slabs slabs; /* tiles before the first are left unwritten */
    float *x;
};

static struct problem make_problem(enum matrix_layout layout, size_t n_tokens, size_t max_slabs)
{
    static size_t input_kind;
    const struct layout_info info = layout_info(layout);
    struct problem p = {.layout = layout, .n_tokens = n_tokens};
    p.n_tiles = random_between(1, PANEL_ROWS / info.tile_rows);
    p.first_tile = random_between(0, 2);
    p.rows = p.n_tiles * info.tile_rows;
    p.padded = round_up(random_between(1, max_slabs) * info.slab_columns,
                        packing_info(PACKINGS[layout])->block_values);
    p.width = p.padded - (layout >= LAYOUT_F32 ? random_between(0, BLOCK - 1) : 0);
    p.row_bytes = packing_row_bytes(PACKINGS[layout], p.width);
    describe("%s, %zu rows by %zu columns, %zu tokens", LAYOUT_NAMES[layout], p.rows, p.width,
             n_tokens);

    p.file = allot(p.rows * p.row_bytes, 0);
    for (size_t r = 0; r < p.rows; r++)
        (layout >= LAYOUT_F32 ? fill_float_row : fill_integer_row)(p.file + r * p.row_bytes, layout,
                                                                   p.width);
    p.slabs = layout_measure(layout, p.first_tile * info.tile_rows + p.rows, p.width);
    p.slabs.banks = allot(BANKS * p.slabs.bank_bytes, 0);
    for (size_t i = 0; i < p.n_tiles; i++)
        layout_pack_tile(layout, &p.slabs, p.first_tile + i,
                         p.file + i * info.tile_rows * p.row_bytes, p.row_bytes, p.width);
    p.x = random_floats(n_tokens * p.padded, 0);
    for (size_t t = 0; t < n_tokens; t++)
        fill_input(p.x + t * p.padded, p.width, input_kind++);
    return p;
}

static void *encode(const struct kernels *k, enum form form, const float *x, size_t width,
                    size_t n_tokens)
{
    const struct form_info info = form_info(form);
    const size_t n_cells = width / info.columns;
    uint8_t *cells = allot(n_tokens * n_cells * info.bytes, 0);
    for (size_t t = 0; t < n_tokens; t++)
        k->encode[form](cells + t * info.bytes, n_tokens, x + t * width, n_cells);
    return cells;
}

/* Returns [n_tokens][PANEL_ROWS]. */
static float *multiply(const struct kernels *k, const struct problem *p, size_t first,
                       size_t n_tokens)
{
    const struct matmul_kernel *kernel = &(n_tokens <= FEW_TOKENS ? k->few : k->many)[p->layout];
    const struct panel panel = {
        .out = allot(n_tokens * sizeof *panel.out, 0),
        .slabs = p->slabs,
        .cells = encode(&scalar, kernel->form, p->x + first * p->padded, p->padded, n_tokens),
        .first_tile = p->first_tile,
        .n_tiles = p->n_tiles,
        .n_tokens = n_tokens,
    };
    kernel->run(&panel);
    return (float *)panel.out;
}

/* The input as the integer products see it. */
static double *rounded_input(const struct problem *p, size_t token)
{
    const float *x = p->x + token * p->padded;
    double *out = allot(p->padded * sizeof *out, 0);
    const struct cell_group *groups = encode(&scalar, FORM_GROUP, x, p->padded, 1);
    const struct cell_block *small = encode(&scalar, FORM_BLOCK, x, p->padded, 1);
    const struct cell_runs *runs = encode(&scalar, FORM_RUNS, x, p->padded, 1);
    for (size_t j = 0; j < p->padded; j++) {
        const struct cell_runs *run = runs + j / GROUP;
        const struct cell_group *group = groups + j / GROUP;
        const struct cell_block *block = small + j / BLOCK;
        out[j] = p->layout < LAYOUT_Q8    ? (double)group->scale * group->values[j % GROUP]
                 : layout_is_k(p->layout) ? (double)run->scale * run->values[j % GROUP]
                 : p->layout < LAYOUT_F32 ? (double)block->scale * block->values[j % BLOCK]
                                          : x[j];
    }
    return out;
}

/* A weight's two terms, of its code and of its offset, may cancel. This gives the first alone. */
static void decode_without_offsets(float *out, const struct problem *p, size_t row)
{
    const struct packing_info *info = packing_info(PACKINGS[p->layout]);
    uint8_t *copy = malloc(p->row_bytes);
    assert_non_null(copy);
    memcpy(copy, p->file + row * p->row_bytes, p->row_bytes);
    for (size_t at = 0; info->has_offset && at < p->row_bytes; at += info->block_bytes)
        half_store(copy + at + info->scale_at + sizeof(half), 0);
    codec_to_floats(out, copy, PACKINGS[p->layout], p->width);
    free(copy);
}

/* Within 16 units in the last place of the sum of the terms' magnitudes. */
static void check_against_doubles(const struct problem *p, size_t token, const float *got)
{
    const double *x = rounded_input(p, token), underflow = 1e-39;
    float *w = allot_floats(p->width), *scaled = allot_floats(p->width);
    for (size_t r = 0; r < p->rows; r++) {
        codec_to_floats(w, p->file + r * p->row_bytes, PACKINGS[p->layout], p->width);
        decode_without_offsets(scaled, p, r);
        double want = 0, size = 0;
        for (size_t j = 0; j < p->width; j++) {
            want += w[j] * x[j];
            size += (fabsf(scaled[j]) + fabs((double)w[j] - scaled[j])) * fabs(x[j]);
        }
        expect_near(got[r], want, 16 * FLT_EPSILON * size + underflow, r);
    }
}

static void test_products_match_plain_arithmetic(void **state)
{
    (void)state;
    for (enum matrix_layout layout = 0; layout < LAYOUT_COUNT; layout++)
        for (size_t i = 0; i < rounds(INPUT_KINDS / 2); i++) {
            struct problem p = make_problem(layout, i % (FEW_TOKENS + 2) + 1, 4);
            const float *got = multiply(&tested, &p, 0, p.n_tokens);
            for (size_t t = 0; t < p.n_tokens; t++)
                check_against_doubles(&p, t, got + t * PANEL_ROWS);
            check_guards();
        }
}

static void check_against_scalar(const struct problem *p)
{
    const float *got = multiply(&tested, p, 0, p->n_tokens);
    const float *want = multiply(&scalar, p, 0, p->n_tokens);
    for (size_t t = 0; t < p->n_tokens; t++)
        expect_same_floats(got + t * PANEL_ROWS, want + t * PANEL_ROWS, p->rows);
    check_guards();
}

/* Every count of tokens, every kind of input alone, and a few long rows. */
static void test_integer_products_match_scalar(void **state)
{
    (void)state;
    for (enum matrix_layout layout = 0; layout < LAYOUT_F32; layout++) {
        for (size_t i = 0; i < PANEL_TOKENS + INPUT_KINDS + rounds(8); i++) {
            struct problem p = i < PANEL_TOKENS ? make_problem(layout, i + 1, rounds(8))
                               : i < PANEL_TOKENS + INPUT_KINDS
                                   ? make_problem(layout, 1, 3)
                                   : make_problem(layout, random_between(1, 9), 40);
            check_against_scalar(&p);
        }
    }
}

/* This also carries the check against plain arithmetic over to every count of tokens. */
static void test_a_token_does_not_depend_on_the_others(void **state)
{
    (void)state;
    for (enum matrix_layout layout = 0; layout < LAYOUT_COUNT; layout++)
        for (size_t n = 2; n <= PANEL_TOKENS; n++) {
            struct problem p = make_problem(layout, n, rounds(3));
            const float *together = multiply(&tested, &p, 0, n);
            const size_t tokens[] = {0, random_between(0, n - 1), n - 1};
            for (size_t i = 0; i < COUNT_OF(tokens); i++)
                expect_same_floats(together + tokens[i] * PANEL_ROWS,
                                   multiply(&tested, &p, tokens[i], 1), p.rows);
            check_guards();
        }
}

/* Quantisers. */

#define END_OF(type, field) (offsetof(type, field) + sizeof((type *)0)->field)

static void test_quantisers_match_scalar(void **state)
{
    (void)state;
    static const size_t before_padding[FORM_COUNT] = {
        [FORM_GROUP] = END_OF(struct cell_group, sum),
        [FORM_TABLES] = END_OF(struct cell_tables, negative),
        [FORM_BLOCK] = END_OF(struct cell_block, sum),
        [FORM_RUNS] = END_OF(struct cell_runs, scale),
        [FORM_FLOAT] = END_OF(struct cell_float, values),
    };
    for (enum form form = 0; form < FORM_COUNT; form++)
        for (size_t kind = 0; kind < rounds(8) * INPUT_KINDS; kind++) {
            const struct form_info info = form_info(form);
            const size_t n_cells = random_between(1, 9), width = n_cells * info.columns;
            const size_t n_tokens = random_between(1, 3);
            float *x = allot_floats(n_tokens * width);
            describe("form %d, input kind %zu", form, kind % INPUT_KINDS);
            fill_input(x, n_tokens * width, kind);
            const uint8_t *got = encode(&tested, form, x, width, n_tokens);
            const uint8_t *want = encode(&scalar, form, x, width, n_tokens);
            for (size_t i = 0; i < n_tokens * n_cells; i++)
                expect_same_bytes(got + i * info.bytes, want + i * info.bytes,
                                  before_padding[form]);
            check_guards();
        }
}

static void check_rounding(const int8_t *values, float scale, int32_t sum, const float *x, size_t n)
{
    for (size_t i = 0; i < n; i++) {
        expect_near(x[i], (double)scale * values[i], 0.5001 * scale, i);
        sum -= values[i];
    }
    assert_int_equal(sum, 0);
}

/* The largest sum of a run of `length` values, or of their magnitudes. */
static size_t largest_run(const int8_t *values, size_t n, size_t length, bool magnitudes)
{
    size_t largest = 0;
    for (size_t j = 0; j < n; j += length) {
        int sum = 0;
        for (size_t i = j; i < j + length; i++)
            sum += magnitudes ? abs(values[i]) : values[i];
        largest = max_size(largest, (size_t)abs(sum));
    }
    return largest;
}

/* Each cell keeps within both of its limits, and comes close to one. */
static void check_limits(const struct cell_group *g, const struct cell_block *b)
{
    size_t value = largest_run(g->values, GROUP, 1, true);
    size_t quad = largest_run(g->values, GROUP, 4, true);
    assert_true(value <= VALUE_LIMIT && quad <= UINT8_MAX);
    assert_true(value == VALUE_LIMIT || quad >= QUAD_LIMIT - 2);

    value = largest_run(b->values, BLOCK, 1, true);
    size_t pair = largest_run(b->values, BLOCK, 2, false);
    assert_true(value <= VALUE_LIMIT && pair <= VALUE_LIMIT + 1);
    assert_true(value == VALUE_LIMIT || pair >= VALUE_LIMIT - 1);
}

static void test_quantisers_round_to_nearest_and_fill_their_range(void **state)
{
    (void)state;
    for (size_t kind = 0; kind < rounds(8) * INPUT_KINDS; kind++) {
        float *x = allot_floats(GROUP);
        describe("input kind %zu", kind % INPUT_KINDS);
        fill_input(x, GROUP, kind);
        const struct cell_group *g = encode(&tested, FORM_GROUP, x, GROUP, 1);
        const struct cell_block *b = encode(&tested, FORM_BLOCK, x, BLOCK, 1);
        const struct cell_runs *r = encode(&tested, FORM_RUNS, x, GROUP, 1);
        if (kind % PATTERN_COUNT != ZEROS && kind % PATTERN_COUNT != TINY) {
            check_rounding(g->values, g->scale, g->sum, x, GROUP);
            check_rounding(b->values, b->scale, b->sum, x, BLOCK);
            check_limits(g, b);
            int32_t sum = 0;
            for (size_t i = 0; i < COUNT_OF(r->long_sums); i++)
                sum += r->long_sums[i];
            check_rounding(r->values, r->scale, sum, x, GROUP);
            assert_int_equal(largest_run(r->values, GROUP, 1, true), VALUE_LIMIT);
        }
        check_guards();
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(test_quantisers_match_scalar),
        cmocka_unit_test(test_quantisers_round_to_nearest_and_fill_their_range),
        cmocka_unit_test(test_products_match_plain_arithmetic),
        cmocka_unit_test(test_integer_products_match_scalar),
        cmocka_unit_test(test_a_token_does_not_depend_on_the_others),
    };
    return run_on_every_set(tests, COUNT_OF(tests));
}
