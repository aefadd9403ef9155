/* Matrix products: prepare each distinct input once, then share out panels of every matrix. */
#include <math.h>

#include "compute/cpu/cpu.h"

/* The input in one form and rotation: for each PANEL_TOKENS rows, cells by slab and then by row. */
struct input {
    enum form form;
    const struct rotation *rotation;
    size_t n_cells;
    uint8_t *cells;
};

struct factor {
    const struct linear *weights;
    const struct matmul_kernel *kernel;
    const struct input *input;
};

struct job {
    struct cpu *cpu;
    const struct projection *op;
    size_t n_rows;
    struct input inputs[MAX_PRODUCTS];
    size_t n_inputs;
    struct factor factors[MAX_PRODUCTS], gates[MAX_PRODUCTS];
    size_t panel_rows, n_panels;
};

static size_t padded_width(const struct cpu *cpu)
{
    return round_up(cpu->workload.width, GROUP);
}

/* Each thread has two rows, for a normed input and a rotated one. */
static float *thread_row(const struct cpu *cpu, size_t thread, size_t index)
{
    return cpu->rows + (thread * 2 + index) * padded_width(cpu);
}

size_t cpu_input_bytes(const struct workload *w)
{
    size_t width = round_up(w->width, GROUP), row_bytes = 0;
    for (enum form form = 0; form < FORM_COUNT; form++)
        row_bytes = max_size(row_bytes, width / form_info(form).columns * form_info(form).bytes);
    return w->rows * row_bytes;
}

bool cpu_project_reserve(struct cpu *cpu)
{
    const size_t width = padded_width(cpu);
    bool ok = true;
    for (size_t i = 0; i < MAX_PRODUCTS; i++) {
        cpu->inputs[i] = block_alloc(cpu_input_bytes(&cpu->workload));
        ok = ok && cpu->inputs[i];
    }
    cpu->rows = block_alloc(pool_size(cpu->backend.workers) * 2 * width * sizeof *cpu->rows);
    return ok && cpu->rows;
}

static struct factor plan_factor(struct job *job, const struct linear *weights)
{
    const struct kernels *k = &job->cpu->k;
    const struct matrix *m = weights->matrix;
    struct factor f = {weights, &(job->n_rows <= FEW_TOKENS ? k->few : k->many)[m->layout], NULL};
    struct input *input = job->inputs, *end = input + job->n_inputs;
    while (input < end && (input->form != f.kernel->form || input->rotation != weights->rotation))
        input++;
    if (input == end)
        *input = (struct input){f.kernel->form, weights->rotation, m->slabs.per_tile,
                                job->cpu->inputs[job->n_inputs++]};
    f.input = input;
    return f;
}

static size_t tokens_from(const struct job *job, size_t first)
{
    return min_size(PANEL_TOKENS, job->n_rows - first);
}

static uint8_t *cells_from(const struct input *input, size_t first)
{
    return input->cells + first * input->n_cells * form_info(input->form).bytes;
}

static void prepare_row(void *arg, size_t row, size_t thread)
{
    const struct job *job = arg;
    const struct cpu *cpu = job->cpu;
    const size_t width = job->op->in.width, first = row - row % PANEL_TOKENS;
    float *normed = thread_row(cpu, thread, 0), *copy = thread_row(cpu, thread, 1);

    const float *x = row_at(job->op->in, row);
    if (job->op->norm) {
        cpu->k.norm(normed, x, buffer_floats(job->op->norm), width, job->op->eps, 1);
        x = normed;
    }
    for (const struct input *input = job->inputs; input < job->inputs + job->n_inputs; input++) {
        const bool copied = input->rotation || width % BLOCK;
        if (input->rotation) {
            cpu->k.multiply(copy, x, buffer_floats(input->rotation->signs), width);
            cpu->k.hadamard(copy, width, input->rotation->block);
        } else if (copied) {
            memcpy(copy, x, width * sizeof *x);
        }
        memset(copy + width, 0, (round_up(width, BLOCK) - width) * sizeof *x);
        uint8_t *cells = cells_from(input, first) + (row - first) * form_info(input->form).bytes;
        cpu->k.encode[input->form](cells, tokens_from(job, first), copied ? copy : x,
                                   input->n_cells);
    }
}

static_assert((size_t)ADDEND_TILE == TILE, "a panel starts at a tile of its addend");

static const half *addend_weights(const struct addend *a, size_t row)
{
    return (const half *)a->weights + addend_index(row, 0, a->in.width);
}

/* The weights of an addend are read in too short runs for the hardware to foresee them. */
static void prefetch_addend(const struct addend *a, size_t row, size_t n_rows)
{
    const half *end = addend_weights(a, row + round_up(n_rows, ADDEND_TILE));
    for (const half *at = addend_weights(a, row); at < end; at += 64 / sizeof *at)
        __builtin_prefetch(at);
}

static void add_addend(const struct job *job, const struct addend *a, float (*out)[PANEL_ROWS],
                       size_t row, size_t n_rows, size_t first)
{
    for (size_t done = 0; done < n_rows; done += ADDEND_TILE)
        job->cpu->k.add_tile(&(struct addend_tile){
            .out = out[0] + done,
            .weights = addend_weights(a, row + done),
            .in = row_at(a->in, first),
            .width = a->in.width,
            .stride = a->in.stride,
            .n_tokens = tokens_from(job, first),
            .scale = a->scale,
        });
}

static void multiply(const struct job *job, const struct factor *f, float (*out)[PANEL_ROWS],
                     size_t row, size_t n_rows, size_t first)
{
    const struct matrix *m = f->weights->matrix;
    const size_t tile_rows = layout_info(m->layout).tile_rows;
    const struct panel panel = {
        .out = out,
        .slabs = m->slabs,
        .cells = cells_from(f->input, first),
        .first_tile = row / tile_rows,
        .n_tiles = ceil_div(n_rows, tile_rows),
        .n_tokens = tokens_from(job, first),
    };
    if (f->weights->addend)
        prefetch_addend(f->weights->addend, row, n_rows);
    f->kernel->run(&panel);
    for (size_t t = 0; f->weights->bias && t < panel.n_tokens; t++)
        job->cpu->k.blend(out[t], out[t], 1, buffer_floats(f->weights->bias) + row, 1, n_rows);
    if (f->weights->addend)
        add_addend(job, f->weights->addend, out, row, n_rows, first);
}

/* The tanh form is x sigmoid(2 sqrt(2 / pi) (x + 0.044715 x^3)). */
static void activate(const struct kernels *k, enum activation activation, float *x, size_t n)
{
    static const float slope = 1.5957691216f;
    if (activation == ACTIVATION_GELU_TANH) {
        float y[PANEL_ROWS];
        k->multiply(y, x, x, n);
        k->multiply(y, y, x, n);
        k->blend(y, x, slope, y, slope * 0.044715f, n);
        k->sigmoid_gate(x, x, y, n);
    }
    for (size_t i = 0; activation == ACTIVATION_GELU_ERF && i < n; i++)
        x[i] *= 0.5f * (1 + erff(x[i] * (float)M_SQRT1_2));
}

/* Items go through every matrix for one run of tokens before the next, so that its cells stay in
 * the cache while the weights stream past. */
static void multiply_panel(void *arg, size_t item, size_t thread)
{
    (void)thread;
    const struct job *job = arg;
    const struct kernels *k = &job->cpu->k;
    const struct product *product = job->op->products;
    size_t first = item / job->n_panels * PANEL_TOKENS,
           row = item % job->n_panels * job->panel_rows;
    for (; row >= product->out.width; product++)
        row -= round_up(product->out.width, job->panel_rows);
    size_t index = (size_t)(product - job->op->products);
    size_t n = min_size(job->panel_rows, product->out.width - row);

    alignas(64) float result[PANEL_TOKENS][PANEL_ROWS], gate[PANEL_TOKENS][PANEL_ROWS];
    if (product->gate)
        multiply(job, &job->gates[index], gate, row, n, first);
    multiply(job, &job->factors[index], result, row, n, first);
    for (size_t t = 0; t < tokens_from(job, first); t++) {
        float *out = row_at(product->out, first + t) + row;
        if (product->gate)
            k->silu_gate(result[t], result[t], gate[t], n);
        activate(k, product->activation, result[t], n);
        if (product->accumulate)
            k->blend(out, out, 1, result[t], 1, n);
        else
            memcpy(out, result[t], n * sizeof *out);
    }
}

/* `job` has its operation, its rows and the height of its panels. */
static void plan_job(struct job *job)
{
    for (size_t i = 0; i < job->op->n_products; i++) {
        const struct product *product = &job->op->products[i];
        job->factors[i] = plan_factor(job, product->weights);
        if (product->gate)
            job->gates[i] = plan_factor(job, product->gate);
        job->n_panels += ceil_div(product->out.width, job->panel_rows);
    }
}

static void plan_before(struct job *before, const struct job *job)
{
    *before = (struct job){job->cpu, job->op->before, 1, .panel_rows = FLOAT_TILE};
    plan_job(before);
    assert(before->n_inputs == 1 && before->inputs->form == FORM_FLOAT);
}

/* The cells of a lone row of floats are that row itself, padded with zeros. */
static float *floats_of_row(const struct job *job, size_t thread)
{
    const struct projection *op = job->op;
    const size_t width = op->in.width;
    float *x = row_at(op->in, 0), *own = thread_row(job->cpu, thread, 0);
    if (op->norm)
        job->cpu->k.norm(own, x, buffer_floats(op->norm), width, op->eps, 1);
    else if (width % BLOCK)
        memcpy(own, x, width * sizeof *x);
    else
        return x;
    memset(own + width, 0, (round_up(width, BLOCK) - width) * sizeof *x);
    return own;
}

/* One row keeps only one thread busy preparing it. Meanwhile the others take the panels of the
 * projection before, and each norms the input for itself. */
static void prepare_or_run_before(void *arg, size_t item, size_t thread)
{
    const struct job *job = arg;
    if (!item) {
        prepare_row(arg, 0, thread);
        return;
    }
    struct job before;
    plan_before(&before, job);
    before.inputs->cells = (uint8_t *)floats_of_row(job, thread);
    multiply_panel(&before, item - 1, thread);
}

static void run_projection(struct cpu *cpu, const struct projection *op, size_t n_rows)
{
    /* Few cells are cheap to read again. */
    struct job job = {cpu, op, n_rows, .panel_rows = n_rows < PANEL_TOKENS / 2 ? TILE : PANEL_ROWS};
    plan_job(&job);
    if (op->before && n_rows == 1) {
        struct job before;
        plan_before(&before, &job);
        cpu_run(cpu, OP_PREPARE, 1 + before.n_panels, prepare_or_run_before, &job);
    } else {
        cpu_run(cpu, OP_PREPARE, n_rows, prepare_row, &job);
    }
    cpu_run(cpu, OP_MATMUL, ceil_div(n_rows, PANEL_TOKENS) * job.n_panels, multiply_panel, &job);
}

void cpu_project(struct backend *b, const struct projection *op, size_t n_rows)
{
    if (op->before && n_rows > 1)
        run_projection((struct cpu *)b, op->before, n_rows);
    run_projection((struct cpu *)b, op, n_rows);
}

void cpu_unrotate(struct backend *b, struct rows x, size_t n_rows, const struct rotation *r)
{
    const struct kernels *k = &((struct cpu *)b)->k;
    for (size_t i = 0; i < n_rows; i++) {
        k->hadamard(row_at(x, i), x.width, r->block);
        k->multiply(row_at(x, i), row_at(x, i), buffer_floats(r->signs), x.width);
    }
}
