/* The reference for the kernels that work in floating point. */
#include <math.h>

#include "compute/cpu/kernels.h"

static float sigmoid(float x)
{
    return 1 / (1 + expf(-x));
}

static void norm(float *out, const float *x, const float *weights, size_t n, float eps, float gain)
{
    double squares = 0;
    for (size_t i = 0; i < n; i++)
        squares += (double)x[i] * x[i];
    float scale = gain / sqrtf((float)squares / (float)n + eps);
    for (size_t i = 0; i < n; i++)
        out[i] = x[i] * scale * (weights ? weights[i] : 1);
}

static void hadamard(float *x, size_t n, size_t block)
{
    float scale = 1 / sqrtf((float)block);
    for (size_t i = 0; i < n; i++)
        x[i] *= scale;
    for (size_t stride = 1; stride < block; stride *= 2)
        for (size_t i = 0; i < n; i++)
            if (!(i & stride)) {
                float a = x[i], b = x[i + stride];
                x[i] = a + b;
                x[i + stride] = a - b;
            }
}

static void rope(float *x, const float *cos, const float *sin, size_t n)
{
    for (size_t i = 0; i < n; i++) {
        float a = x[i], b = x[i + n];
        x[i] = a * cos[i] - b * sin[i];
        x[i + n] = a * sin[i] + b * cos[i];
    }
}

static void multiply(float *out, const float *x, const float *y, size_t n)
{
    for (size_t i = 0; i < n; i++)
        out[i] = x[i] * y[i];
}

static void silu_gate(float *out, const float *x, const float *y, size_t n)
{
    for (size_t i = 0; i < n; i++)
        out[i] = x[i] * y[i] * sigmoid(y[i]);
}

static void sigmoid_gate(float *out, const float *x, const float *y, size_t n)
{
    for (size_t i = 0; i < n; i++)
        out[i] = x[i] * sigmoid(y[i]);
}

static void blend(float *out, const float *x, float a, const float *y, float b, size_t n)
{
    for (size_t i = 0; i < n; i++)
        out[i] = a * x[i] + b * y[i];
}

static void to_half(half *out, const float *x, size_t n)
{
    for (size_t i = 0; i < n; i++)
        out[i] = half_from_float(fabsf(x[i]) > HALF_MAX ? copysignf(HALF_MAX, x[i]) : x[i]);
}

/* `part` is the keys or the values, and `element` where that position and channel lie in it. */
static float stored(enum trit_kv_type type, const uint8_t *part, size_t dim, size_t position,
                    size_t channel, size_t element)
{
    if (type == TRIT_KV_F16)
        return half_to_float(((const half *)part)[element]);
    const half *scales = (const half *)(part + kv_scales_offset(type, dim, channel));
    const int code = type == TRIT_KV_Q8_0
                         ? (part[element] ^ 128) - 128
                         : ((part[nibble_byte(element)] >> nibble_shift(element) & 15) ^ 8) - 8;
    return half_to_float(scales[position]) * (float)code;
}

static void attend(const struct page_attention *a)
{
    const size_t dim = a->dim;
    for (size_t i = 0; i < a->n_queries; i++) {
        const float *q = a->queries + i * dim;
        float *out = a->out + i * dim;
        for (size_t t = a->visible[i].begin; t < a->visible[i].end; t++) {
            float score = 0;
            for (size_t j = 0; j < dim; j++)
                score += q[j] * stored(a->format.keys, a->keys, dim, t, j, key_element(dim, t, j));
            float top = fmaxf(a->top[i], score);
            float fade = expf(a->top[i] - top), weight = expf(score - top);
            a->top[i] = top;
            a->total[i] = a->total[i] * fade + weight;
            for (size_t j = 0; j < dim; j++)
                out[j] = out[j] * fade + weight * stored(a->format.values, a->values, dim, t, j,
                                                         value_element(dim, t, j));
        }
    }
}

static void convolve(const struct convolution *c)
{
    for (size_t t = 0; t < c->n_tokens; t++)
        for (size_t i = 0; i < c->width; i++) {
            float *x = &c->x[t * c->stride + i], sum = 0;
            for (size_t j = 0; j < CONV_TAPS; j++) {
                float input = j + 1 < CONV_TAPS ? c->history[j * c->channels + i] : *x;
                sum += c->taps[j * c->channels + i] * input;
                if (j)
                    c->history[(j - 1) * c->channels + i] = input;
            }
            *x = sum * sigmoid(sum);
        }
}

static void delta_rule(const struct delta_rule *d)
{
    for (size_t t = 0; t < d->n_tokens; t++) {
        const float *q = d->q + t * d->stride, *k = d->k + t * d->stride;
        for (size_t j = 0; j < d->dim; j++) {
            float *column = d->state + j / STRIPE * d->dim * STRIPE + j % STRIPE;
            float recalled = 0, out = 0;
            for (size_t i = 0; i < d->dim; i++) {
                column[i * STRIPE] *= d->decay[t];
                recalled += column[i * STRIPE] * k[i];
            }
            float delta = d->beta[t] * (d->v[t * d->stride + j] - recalled);
            for (size_t i = 0; i < d->dim; i++) {
                column[i * STRIPE] += k[i] * delta;
                out += column[i * STRIPE] * q[i];
            }
            d->out[t * d->out_stride + j] = out;
        }
    }
}

void kernels_float_scalar(struct kernels *k)
{
    k->attend = attend;
    k->convolve = convolve;
    k->delta_rule = delta_rule;
    k->norm = norm;
    k->hadamard = hadamard;
    k->rope = rope;
    k->multiply = multiply;
    k->silu_gate = silu_gate;
    k->sigmoid_gate = sigmoid_gate;
    k->blend = blend;
    k->to_half = to_half;
}
