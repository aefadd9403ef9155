/* How weights and activations lie in memory for the kernels.
 *
 * A matrix is cut into tiles of rows, and a tile into slabs of columns. Within a slab the rows are
 * interleaved, so that each vector lane is one row and no sum crosses lanes. An input row is cut
 * into cells, one for each slab's columns.
 */
#ifndef TRIT_COMPUTE_CPU_LAYOUT_H
#define TRIT_COMPUTE_CPU_LAYOUT_H

#include <assert.h>
#include <stdalign.h>

#include "base/half.h"
#include "compute/layouts.h"

enum {
    TILE = 64,       /* rows in a tile of integers */
    FLOAT_TILE = 16, /* and of floats */
    GROUP = 128,     /* columns that share a scale in the plane and K layouts */
    QUADS = GROUP / 4,
    BANKS = 4,
    BLOCK = 32, /* columns in a slab of the other layouts */
};

/* The first three layouts are bit planes. A nibble holds one plane of a quad: four columns of a
 * row, the first lowest. The next four are blocks of unsigned codes. Before it is scaled a weight
 * is:
 *
 *     BITS1   2 p0 - 1           Q8    code - 128
 *     BITS2   p0 + 2 p1 - 1      Q4    code - 8
 *     TRITS   p0 + p1 - 1        Q4M   code, and an offset is added after scaling
 *                                Q5M   likewise
 *
 * A slab of floats is [BLOCK][FLOAT_TILE] values. */

/* Which row's nibbles are in byte `lane` of a line of codes. Widening bytes to floats within each
 * 128 bits then leaves the rows in order, at any vector width. It is its own inverse. */
static inline size_t plane_row(size_t lane)
{
    return lane % 16 / 4 * 16 + lane / 16 * 4 + lane % 4;
}

/* Line i holds quad 2i in its low nibbles and quad 2i + 1 in its high ones. */
struct slab_bits1 {
    half scales[TILE];
    uint8_t codes[QUADS / 2][TILE];
};

/* Line i holds quad i: plane 0 low, plane 1 high. */
struct slab_bits2 {
    half scales[TILE];
    uint8_t codes[QUADS][TILE];
};

/* Seven bits for four trits. A zero is set in either plane, and with that freedom plane 1 can
 * always be plane 0 plus one of eight steps, modulo 16. Seven lines hold eight quads: plane 0 as in
 * slab_bits1, then the step numbers of quads 0 to 5 likewise. Bit 3 of those nibbles is spare, and
 * in line j it is bit j of the step numbers of quads 6 and 7. */
struct slab_trits {
    half scales[TILE];
    struct {
        uint8_t planes[4][TILE], steps[3][TILE];
    } octets[QUADS / 8];
};

/* Twice over, so that a look-up need not clear the spare bit. */
static const uint8_t TRIT_STEPS[16] = {0, 1, 2, 3, 4, 6, 7, 8, 0, 1, 2, 3, 4, 6, 7, 8};

struct slab_q8 {
    half scales[TILE];
    uint8_t codes[BLOCK / 4][TILE][4];
};

/* Column j is in the low nibble, and column j + 16 in the high one. */
struct slab_q4 {
    half scales[TILE];
    uint8_t codes[BLOCK / 8][TILE][4];
};

struct slab_q4m {
    struct slab_q4 q4;
    half offsets[TILE];
};

/* Bit q of a row's byte i is the fifth bit of column 4 q + i. */
struct slab_q5m {
    struct slab_q4m q4m;
    uint8_t tops[TILE][4];
};

/* A k_group of each row, in hardly more bytes than a file takes. The codes are folded, so they fill
 * 4 * bits lines, and quad q is in the lines numbered q % 4 modulo 4.
 *
 * Runs of 16 have eight bytes of factors, of which the last four follow the codes. Runs of 32 have
 * a factor in the low six bits of each byte, and the top of a min in the other two; the mins' low
 * nibbles follow the codes, in 16 bits for each row.
 *
 * Both groups of a block have the same two scales. So an even slab has the scales of its block,
 * and the odd one after it has the scales of the mins, or zeros. */
struct slab_k {
    half scales[TILE];
    uint8_t factors[TILE][4];
    uint8_t codes[][TILE][4];
};

static_assert((int)GROUP == K_GROUP, "a slab is one group wide");

#define SLAB_K_BYTES(bits, more) (sizeof(struct slab_k) + (size_t)TILE * (16 * (bits) + (more)))

static inline void *slab_more_factors(const struct slab_k *slab, size_t bits)
{
    return (void *)slab->codes[4 * bits];
}

struct layout_info {
    size_t tile_rows, slab_columns, slab_bytes;
};

static inline struct layout_info layout_info(enum matrix_layout layout)
{
    static const struct layout_info table[LAYOUT_COUNT] = {
        [LAYOUT_BITS1] = {TILE, GROUP, sizeof(struct slab_bits1)},
        [LAYOUT_BITS2] = {TILE, GROUP, sizeof(struct slab_bits2)},
        [LAYOUT_TRITS] = {TILE, GROUP, sizeof(struct slab_trits)},
        [LAYOUT_Q8] = {TILE, BLOCK, sizeof(struct slab_q8)},
        [LAYOUT_Q4] = {TILE, BLOCK, sizeof(struct slab_q4)},
        [LAYOUT_Q4M] = {TILE, BLOCK, sizeof(struct slab_q4m)},
        [LAYOUT_Q5M] = {TILE, BLOCK, sizeof(struct slab_q5m)},
        [LAYOUT_K2] = {TILE, GROUP, SLAB_K_BYTES(2, 4)},
        [LAYOUT_K3] = {TILE, GROUP, SLAB_K_BYTES(3, 4)},
        [LAYOUT_K4] = {TILE, GROUP, SLAB_K_BYTES(4, 2)},
        [LAYOUT_K5] = {TILE, GROUP, SLAB_K_BYTES(5, 2)},
        [LAYOUT_K6] = {TILE, GROUP, SLAB_K_BYTES(6, 4)},
        [LAYOUT_F32] = {FLOAT_TILE, BLOCK, sizeof(float[BLOCK][FLOAT_TILE])},
        [LAYOUT_F16] = {FLOAT_TILE, BLOCK, sizeof(half[BLOCK][FLOAT_TILE])},
        [LAYOUT_BF16] = {FLOAT_TILE, BLOCK, sizeof(half[BLOCK][FLOAT_TILE])},
    };
    return table[layout];
}

/* A matrix's slabs are numbered along one tile and then the next, and dealt in turn to BANKS runs
 * of memory. A core reads four streams at once about half again as fast as it reads one. */
struct slabs {
    uint8_t *banks; /* aligned to 64 bytes */
    size_t bank_bytes, per_tile;
};

/* All but `banks`, which needs BANKS * bank_bytes. */
struct slabs layout_measure(enum matrix_layout layout, size_t rows, size_t width);

static inline void *slab_at(const struct slabs *s, enum matrix_layout layout, size_t number)
{
    return s->banks + number % BANKS * s->bank_bytes +
           number / BANKS * layout_info(layout).slab_bytes;
}

/* The scales, or those of the mins, that go with slab `number` of a K layout. */
static inline const half *k_scales_at(const struct slabs *s, enum matrix_layout layout,
                                      size_t number, bool of_mins)
{
    return slab_at(s, layout, number / 2 * 2 + of_mins);
}

/* Fills one tile from as many rows, in the plain packing that the layout is chosen for. */
void layout_pack_tile(enum matrix_layout layout, const struct slabs *slabs, size_t tile,
                      const uint8_t *rows, size_t row_bytes, size_t width);

/* The forms of an input. */
enum form { FORM_GROUP, FORM_TABLES, FORM_BLOCK, FORM_RUNS, FORM_FLOAT, FORM_COUNT };

/* A group's scale keeps each value within 127, and each quad's magnitudes within 255 in total, so
 * that a table of its sums fits in bytes. On normal data the two limits nearly coincide. Rounding
 * can add 2 to a quad. */
enum { VALUE_LIMIT = 127, QUAD_LIMIT = UINT8_MAX - 2 };

struct cell_group {
    alignas(16) int8_t values[GROUP];
    float scale;
    int32_t sum;
};

/* The same integers as tables: entry n of a quad is the sum of the magnitudes of those values whose
 * bit in n is set if they are positive, or clear if they are negative. */
struct cell_tables {
    alignas(16) uint8_t sums[QUADS][16];
    float scale;
    int32_t positive, negative; /* the total magnitude of the values of each sign */
};

/* A block's scale keeps each value within 127, and the sum of each pair within 128 after rounding.
 * A pair times two unsigned bytes then fits in 16 bits. */
struct cell_block {
    int8_t values[BLOCK];
    float scale;
    int32_t sum;
};

/* The scale keeps each value within 127. The sums are those of each run of 16 values and of 32, in
 * the order that run_place gives. */
struct cell_runs {
    alignas(16) int8_t values[GROUP];
    int16_t short_sums[GROUP / 16], long_sums[GROUP / 32];
    float scale;
};

/* Runs i and i + 2 are neighbours, since one mask takes their mins from a word of factors. */
static inline size_t run_place(size_t run)
{
    return run / 4 * 4 + run % 2 * 2 + run / 2 % 2;
}

static inline const int16_t *run_sums(const struct cell_runs *x, size_t bits)
{
    return k_run(bits) == 16 ? x->short_sums : x->long_sums;
}

struct cell_float {
    float values[BLOCK];
};

struct form_info {
    size_t columns, bytes;
};

static inline struct form_info form_info(enum form form)
{
    static const struct form_info table[FORM_COUNT] = {
        [FORM_GROUP] = {GROUP, sizeof(struct cell_group)},
        [FORM_TABLES] = {GROUP, sizeof(struct cell_tables)},
        [FORM_BLOCK] = {BLOCK, sizeof(struct cell_block)},
        [FORM_RUNS] = {GROUP, sizeof(struct cell_runs)},
        [FORM_FLOAT] = {BLOCK, sizeof(struct cell_float)},
    };
    return table[form];
}

#endif
