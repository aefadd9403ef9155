/* Matrix products: one dispatch prepares each distinct form of the input, and one multiplies. */
#include <assert.h>

#include "compute/gpu/gpu.h"

enum { FEW_TOKENS = 16 };   /* up to here, most of a tile would be empty */
enum { MANY_TOKENS = 128 }; /* past this even a small matrix is tiled, so a check can reach tiles */

static_assert(MAX_PRODUCTS == 4, "the kernels' parameters have room for four");
static_assert(ADDEND_ROWS == ADDEND_TILE, "");
static_assert(ACTIVATION_GELU_TANH == GELU_TANH && ACTIVATION_GELU_ERF == GELU_ERF, "");

/* RUN_ROWS rows of a projection, or fewer. */
struct job {
    struct gpu *g;
    size_t first, n_rows;
    bool tiled; /* the products that the tiled kernel can take go to it */
    struct prepare_params prepare;
    size_t n_forms;
};

/* Products that go in one dispatch. A kernel reads two kinds of slab, as when a layer's gates
 * are floats and its other matrices are packed. */
struct bundle {
    struct product_params params;
    uint32_t kinds[2];
    bool tiled;
    size_t groups;
    double work;
};

/* The form that a matrix wants, in room number `index` of the scratch. */
static struct prepared form_at(const struct gpu *g, const struct linear *weights, size_t index,
                               size_t n_rows)
{
    const struct matrix *m = weights->matrix;
    const struct rotation *r = weights->rotation;
    const size_t room = scratch_bytes(&g->workload, SCRATCH_INPUTS) / MAX_PRODUCTS;
    const device_address values = address_of(g->scratch[SCRATCH_INPUTS]) + index * room;
    return (struct prepared){
        .values = values,
        .cells = values + room / 2, /* bytes take a quarter of the room that floats do */
        .signs = r ? address_of(r->signs) : 0,
        .block = r ? (uint32_t)r->block : 0,
        .spread = SLAB_SPREAD(m->kind),
        .columns = SLAB_COLUMNS(m->kind),
        .slabs = m->per_tile,
        .pitch = (uint32_t)round_up(n_rows, 2),
    };
}

static const struct prepared *form_for(struct job *job, const struct linear *weights)
{
    const struct prepared want = form_at(job->g, weights, job->n_forms, job->n_rows);
    struct prepared *forms = job->prepare.forms;
    for (size_t i = 0; i < job->n_forms; i++)
        if (forms[i].signs == want.signs && forms[i].block == want.block &&
            forms[i].spread == want.spread)
            return &forms[i];
    if (want.block > job->prepare.columns)
        job->prepare.columns = want.block;
    forms[job->n_forms] = want;
    return &forms[job->n_forms++];
}

static struct addend_params addend_for(const struct job *job, const struct addend *a)
{
    if (!a)
        return (struct addend_params){0};
    return (struct addend_params){view_of(rows_from(a->in, job->first)), address_of(a->weights),
                                  a->scale};
}

static struct factor_params factor_for(struct job *job, const struct linear *weights)
{
    const struct matrix *m = weights->matrix;
    const struct prepared *form = form_for(job, weights);
    return (struct factor_params){address_of(m->slabs),      form->values, form->cells,
                                  address_of(weights->bias), m->kind,      m->per_tile};
}

static bool can_tile(const struct tiles *tiles, const struct product *product)
{
    const struct linear *own = product->weights, *gate = product->gate ? product->gate : own;
    return !tiles->tiled_uniform ||
           (!SLAB_IS_FLOAT(own->matrix->kind) && gate->matrix->kind == own->matrix->kind &&
            gate->rotation == own->rotation);
}

static size_t tiled_groups(const struct tiles *tiles, const struct product *product)
{
    return ceil_div(product->out.width,
                    product->gate ? tiles->tiled_gated_rows : tiles->tiled_rows);
}

/* Where the weights are floats, several workgroups may share a tile of rows and its tokens. */
static size_t few_groups(const struct tiles *tiles, const struct product *product, size_t n_rows)
{
    const size_t each = n_rows <= tiles->lone_tokens ? 1 : tiles->float_tokens;
    const size_t shares =
        ceil_div(min_size(n_rows, tiles->few_tokens), each) * (SLAB_ROWS / tiles->float_rows);
    return ceil_div(product->out.width, SLAB_ROWS) *
           (SLAB_IS_FLOAT(product->weights->matrix->kind) ? shares : 1);
}

/* The two kernels give the same bits, so the choice is one of speed alone. */
static bool tiles_pay(const struct tiles *tiles, const struct product *products, size_t count,
                      size_t n_rows)
{
    size_t groups = 0;
    for (size_t i = 0; i < count; i++)
        if (can_tile(tiles, &products[i]))
            groups += tiled_groups(tiles, &products[i]) * ceil_div(n_rows, tiles->tiled_tokens);
    return n_rows > MANY_TOKENS || (n_rows > FEW_TOKENS && groups >= tiles->least_tiled_groups);
}

/* Gives the bundle the product's kernel and kinds, unless it has the other kernel or that would
 * make more kinds than the kernel reads. */
static bool admit(const struct job *job, struct bundle *bundle, const struct product *product)
{
    const bool tiled = job->tiled && can_tile(&job->g->tiles, product);
    const uint32_t own = product->weights->matrix->kind;
    const bool alone = tiled && job->g->tiles.tiled_uniform && own != bundle->kinds[0];
    if (bundle->params.n_results && (bundle->tiled != tiled || alone))
        return false;
    bundle->tiled = tiled;
    const uint32_t kinds[] = {own, product->gate ? product->gate->matrix->kind : own};
    const uint32_t a = bundle->params.n_results ? bundle->kinds[0] : own;
    uint32_t b = bundle->params.n_results ? bundle->kinds[1] : own;
    for (size_t i = 0; i < COUNT_OF(kinds); i++) {
        if (kinds[i] == a || kinds[i] == b)
            continue;
        if (a != b)
            return false;
        b = kinds[i];
    }
    bundle->kinds[0] = a < b ? a : b;
    bundle->kinds[1] = a < b ? b : a;
    return true;
}

static void add_product(struct job *job, struct bundle *bundle, const struct product *product)
{
    const size_t i = bundle->params.n_results++, rows = product->out.width;
    bundle->params.n_tokens = (uint32_t)job->n_rows;
    bundle->params.factors[2 * i] = factor_for(job, product->weights);
    bundle->params.addends[2 * i] = addend_for(job, product->weights->addend);
    if (product->gate) {
        bundle->params.factors[2 * i + 1] = factor_for(job, product->gate);
        bundle->params.addends[2 * i + 1] = addend_for(job, product->gate->addend);
    }
    bundle->params.results[i] = (struct result_params){
        view_of(rows_from(product->out, job->first)), (uint32_t)bundle->groups,
        product->gate != NULL, product->accumulate, product->activation};
    bundle->groups += bundle->tiled ? tiled_groups(&job->g->tiles, product)
                                    : few_groups(&job->g->tiles, product, job->n_rows);
    bundle->work += (double)(job->n_rows * rows * job->prepare.x.width) * (product->gate ? 2 : 1) *
                    (SLAB_IS_FLOAT(product->weights->matrix->kind) ? 4 : 1);
}

static void multiply(const struct job *job, const struct bundle *bundle)
{
    struct gpu *g = job->g;
    const struct kernel kernel = {bundle->tiled ? KERNEL_PRODUCT_TILED : KERNEL_PRODUCT_FEW,
                                  {bundle->kinds[0], bundle->kinds[1]}};
    const size_t tokens = bundle->tiled ? g->tiles.tiled_tokens : g->tiles.few_tokens;
    const struct dispatch d = {.kernel = kernel,
                               .groups = {ceil_div(job->n_rows, tokens), bundle->groups, 1},
                               .operation = OP_MATMUL,
                               .work = bundle->work};
    gpu_dispatch(g, &d, &bundle->params, sizeof bundle->params);
}

/* `prepared` says that another kernel has made the one form that the products need. */
static void project_run(struct gpu *g, const struct projection *op, size_t first, size_t n_rows,
                        bool prepared)
{
    struct job job = {.g = g, .first = first, .n_rows = n_rows};
    job.tiled = tiles_pay(&g->tiles, op->products, op->n_products, n_rows);
    job.prepare = (struct prepare_params){.x = view_of(rows_from(op->in, first)),
                                          .norm = address_of(op->norm),
                                          .columns = PREPARE_COLUMNS,
                                          .eps = op->eps};
    struct bundle bundles[MAX_PRODUCTS] = {0}, *last = bundles;
    for (size_t i = 0; i < op->n_products; i++) {
        while (!admit(&job, last, &op->products[i]))
            last++;
        add_product(&job, last, &op->products[i]);
    }
    const struct dispatch prepare = {
        .kernel = {.name = KERNEL_PREPARE},
        .groups = {ceil_div(op->in.width, job.prepare.columns), n_rows, job.n_forms},
        .operation = OP_PREPARE};
    if (!prepared)
        gpu_dispatch(g, &prepare, &job.prepare, sizeof job.prepare);
    for (const struct bundle *bundle = bundles; bundle <= last; bundle++)
        multiply(&job, bundle);
}

struct prepared gpu_form_for(const struct gpu *g, const struct product *product, size_t n_rows)
{
    return form_at(g, product->weights, 0, n_rows);
}

void gpu_project_sequel(struct gpu *g, struct rows in, const struct product *product,
                        const struct prepared *form, size_t n_rows)
{
    if (!form->values) {
        project_sequel(&g->backend, in, product, n_rows);
        return;
    }
    const struct projection sequel = sequel_of(in, product);
    project_run(g, &sequel, 0, n_rows, true);
}

void gpu_project(struct backend *b, const struct projection *op, size_t n_rows)
{
    struct gpu *g = gpu_of(b);
    if (!n_rows || !op->n_products)
        return;
    for (size_t first = 0; first < n_rows; first += RUN_ROWS) {
        const size_t count = min_size(RUN_ROWS, n_rows - first);
        if (op->before)
            project_run(g, op->before, first, count, false);
        project_run(g, op, first, count, false);
    }
}
