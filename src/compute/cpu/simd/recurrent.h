/* The convolution and the delta rule of Gated DeltaNet. */

enum { STRIPE_VECTORS = STRIPE / LANES };

static void convolve(const struct convolution *c)
{
    for (size_t t = 0; t < c->n_tokens; t++)
        for (size_t i = 0; i < c->width; i += LANES) {
            float *x = c->x + t * c->stride + i;
            vf sum = {0};
            UNROLL
            for (size_t j = 0; j < CONV_TAPS; j++) {
                vf input = vf_load(j + 1 < CONV_TAPS ? c->history + j * c->channels + i : x);
                sum = vf_fma(vf_load(c->taps + j * c->channels + i), input, sum);
                if (j)
                    vf_store(c->history + (j - 1) * c->channels + i, input);
            }
            vf_store(x, vf_gate(sum, sum));
        }
}

/* One token on one stripe of columns, which stays in the first-level cache. The new S'q is the old
 * one, decayed, plus delta (k.q): so one pass reads and a second writes. */
INLINE void delta_step(const struct delta_rule *d, size_t column, size_t t)
{
    const size_t dim = d->dim;
    const float *q = d->q + t * d->stride, *k = d->k + t * d->stride;
    float *state = d->state + column * dim;
    const struct ahead next = {(const char *)(state + (t ? 0 : dim * STRIPE)),
                               dim * STRIPE * sizeof *state / BANKS};
    vf overlap = {0}, by_key[STRIPE_VECTORS] = {0}, by_query[STRIPE_VECTORS] = {0};

    for (size_t i = 0; i < dim; i += LANES)
        overlap = vf_fma(vf_load(k + i), vf_load(q + i), overlap);
    for (size_t i = 0; i < dim; i++) {
        prefetch_line(next, i);
        UNROLL
        for (size_t v = 0; v < STRIPE_VECTORS; v++) {
            vf s = vf_load(state + i * STRIPE + v * LANES);
            by_key[v] = vf_fma(s, vf_set(k[i]), by_key[v]);
            by_query[v] = vf_fma(s, vf_set(q[i]), by_query[v]);
        }
    }

    vf decay = vf_set(d->decay[t]), kq = vf_set(vf_sum(overlap)), delta[STRIPE_VECTORS];
    UNROLL
    for (size_t v = 0; v < STRIPE_VECTORS; v++) {
        size_t j = column + v * LANES;
        delta[v] = d->beta[t] * (vf_load(d->v + t * d->stride + j) - decay * by_key[v]);
        vf_store(d->out + t * d->out_stride + j, vf_fma(kq, delta[v], decay * by_query[v]));
    }
    for (size_t i = 0; i < dim; i++) {
        prefetch_line(next, dim + i);
        vf key = vf_set(k[i]);
        UNROLL
        for (size_t v = 0; v < STRIPE_VECTORS; v++) {
            float *s = state + i * STRIPE + v * LANES;
            vf_store(s, vf_fma(key, delta[v], decay * vf_load(s)));
        }
    }
}

static void delta_rule(const struct delta_rule *d)
{
    for (size_t column = 0; column < d->dim; column += STRIPE)
        for (size_t t = 0; t < d->n_tokens; t++)
            delta_step(d, column, t);
}

static void set_recurrent_kernels(struct kernels *k)
{
    k->convolve = convolve;
    k->delta_rule = delta_rule;
}
