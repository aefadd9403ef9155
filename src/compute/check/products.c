/* The trials of operations that keep nothing: products, norms, rotations, row mixing and selection.
 */
#include <math.h>

#include "base/half.h"
#include "compute/check/trial.h"

static struct linear random_linear(struct trial *t, const struct product_check *c,
                                   enum packing packing, size_t height, bool biased)
{
    struct linear l = {.bias = biased ? trial_vector(t, height, FILL_CENTRED) : NULL};
    if (!t->rc)
        t->rc = random_matrix(t->b, &l.matrix, packing, c->width, height, random_word(&t->random),
                              t->err);
    return l;
}

static struct addend random_addend(struct trial *t, size_t height, size_t width, size_t n_rows)
{
    const size_t columns = ceil_div(height, ADDEND_TILE) * width;
    half column[ADDEND_TILE];
    struct addend a = {.weights = trial_buffer(t, columns * sizeof column), .scale = 0.25f};
    a.in = trial_rows(t, width, n_rows, FILL_CENTRED);
    for (size_t i = 0; !t->rc && i < columns; i++) {
        for (size_t row = 0; row < ADDEND_TILE; row++)
            column[row] = half_from_float(random_float(&t->random));
        t->b->write(t->b, a.weights, i * sizeof column, column, sizeof column);
    }
    return a;
}

void try_product(struct trial *t, const struct product_check *c, size_t n_rows)
{
    const size_t heights[] = {c->height, c->height + 7, 5};
    trial_reserve(t, (struct workload){.rows = n_rows, .width = c->width});
    const struct rotation rotation = {trial_vector(t, c->width, FILL_SIGNS), c->rotation};
    struct linear first = random_linear(t, c, c->packing, heights[0], true);
    struct linear up = random_linear(t, c, c->packing, heights[1], false);
    struct linear gate = random_linear(t, c, c->other, heights[1], true);
    const struct linear plain = random_linear(t, c, c->other, heights[2], false);
    first.rotation = up.rotation = c->rotation ? &rotation : NULL;
    struct addend addends[2];
    addends[0] = random_addend(t, heights[0], 3, n_rows);
    addends[1] = random_addend(t, heights[1], 17, n_rows);
    first.addend = &addends[0];
    gate.addend = &addends[1];
    struct projection op = {
        .n_products = COUNT_OF(heights),
        .products = {{.weights = &first, .accumulate = true, .activation = c->activation},
                     {.weights = &up, .gate = &gate},
                     {.weights = &plain}},
        .eps = 0.01f,
    };
    op.in = trial_rows(t, c->width, n_rows, c->normed ? FILL_CENTRED : FILL_BYTES);
    op.norm = c->normed ? trial_vector(t, c->width, FILL_NEAR_ONE) : NULL;
    for (size_t i = 0; i < op.n_products; i++)
        op.products[i].out = trial_rows(t, heights[i], n_rows, FILL_CENTRED);
    if (t->rc)
        return;

    for (size_t row = 0; row < n_rows; row += t->chunk) {
        struct projection part = op;
        part.in = rows_from(op.in, row);
        for (size_t i = 0; i < op.n_products; i++)
            part.products[i].out = rows_from(op.products[i].out, row);
        t->b->project(t->b, &part, min_size(t->chunk, n_rows - row));
        for (size_t i = 0; i < COUNT_OF(addends); i++)
            addends[i].in = rows_from(addends[i].in, t->chunk);
    }
    for (size_t i = 0; i < op.n_products; i++)
        trial_keep(t, op.products[i].out, n_rows);
}

/* Each row gets a NaN, and its largest value in two columns. The results are the columns found,
 * scaled to weigh about as much as the other results, and the values of the columns named. */
static void try_selection(struct trial *t, struct rows x, size_t n_rows)
{
    static const float planted[] = {NAN, 300, 100, 300, 200};
    for (size_t i = 0; i < n_rows; i++) {
        const struct rows row = rows_from(x, i);
        int32_t columns[COUNT_OF(planted)];
        for (size_t j = 0; j < COUNT_OF(planted); j++) {
            columns[j] = (int32_t)((i + j * (x.width / 5 + 1)) % x.width);
            t->b->write(t->b, x.buffer, (row.offset + (size_t)columns[j]) * sizeof(float),
                        &planted[j], sizeof(float));
        }
        struct ranked top[4];
        float values[COUNT_OF(top)], found[2 * COUNT_OF(top)];
        t->b->select(t->b, row,
                     &(struct selection){top, COUNT_OF(top), columns + 1, values, COUNT_OF(values)},
                     1);
        for (size_t j = 0; j < COUNT_OF(top); j++) {
            found[2 * j] = (float)top[j].column / 32;
            found[2 * j + 1] = (top[j].value + 2 * values[j]) / 32;
        }
        bytes_append(&t->results, found, sizeof found);
    }
}

void try_rows(struct trial *t, size_t n_rows)
{
    enum { WIDTH = 1280, BLOCK = 256, TAPS = 3, GROUP = 16, SIDES = 2 };
    trial_reserve(t, (struct workload){.rows = n_rows, .width = WIDTH, .vocabulary = WIDTH});
    const struct rotation rotation = {trial_vector(t, WIDTH, FILL_SIGNS), BLOCK};
    const struct buffer *weights = trial_vector(t, WIDTH, FILL_NEAR_ONE);
    const struct buffer *bias = trial_vector(t, WIDTH, FILL_CENTRED);
    const struct rows x = trial_rows(t, WIDTH, n_rows, FILL_NEAR_ONE);
    const struct rows y = trial_rows(t, WIDTH, n_rows, FILL_CENTRED);
    struct row_mixing mixing = {.in = y, .out = x, .taps = TAPS, .group = GROUP};
    mixing.delta = trial_rows(t, SIDES * TAPS * WIDTH / GROUP, n_rows, FILL_CENTRED);
    mixing.base = trial_vector(t, SIDES * TAPS * WIDTH, FILL_CENTRED);
    if (t->rc)
        return;

    for (size_t row = 0; row < n_rows; row += t->chunk) {
        const struct rows in = rows_from(x, row), out = rows_from(y, row);
        const size_t n = min_size(t->chunk, n_rows - row);
        t->b->normalize(t->b, &(struct normalization){in, out, weights, bias, 0.01f}, n);
        t->b->unrotate(t->b, out, n, &rotation);
        t->b->normalize(t->b, &(struct normalization){out, out, weights, NULL, 0.01f}, n);
    }
    trial_keep(t, y, n_rows);
    for (; mixing.side < SIDES; mixing.side++, mixing.accumulate = true)
        t->b->mix_rows(t->b, &mixing, n_rows);
    trial_keep(t, x, n_rows);
    try_selection(t, x, n_rows);
}
