/* A model's shape and settings, the same whichever container they came from. */
#ifndef TRIT_MODEL_HPARAMS_H
#define TRIT_MODEL_HPARAMS_H

#include "compute/backend.h"
#include "format/gguf.h"

enum { MAX_LAYERS = 512 };

enum architecture { ARCH_LLAMA, ARCH_QWEN2, ARCH_QWEN3, ARCH_QWEN35, ARCH_COUNT };

enum rope_scaling { ROPE_LINEAR, ROPE_YARN, ROPE_LLAMA3 };

struct rope_params {
    size_t dims; /* leading channels of a head that turn */
    double base;
    enum rope_scaling scaling;
    double factor; /* 1 for none */
    double original_context;
    double beta_fast, beta_slow; /* the ends of the blend, in turns over the original context */
    double magnitude;            /* scales queries and keys */
    size_t y_pairs, x_pairs;     /* that follow an image's rows and columns; 0 in a text model */
};

struct hparams {
    enum architecture arch;
    size_t layers;     /* in the forward pass */
    size_t mtp_layers; /* after them, and only for drafting */
    size_t context, vocabulary, embd, ff;
    size_t heads, kv_heads, head_dim;
    float eps;
    struct rope_params rope;
    bool recurrent[MAX_LAYERS]; /* Gated DeltaNet, not attention */
    size_t gdn_key_heads, gdn_value_heads, gdn_dim;
};

const char *architecture_name(enum architecture arch);

int hparams_from_gguf(struct hparams *hp, const struct gguf *g, struct trit_error *err);
/* The part of that which a drafter's file shares: all but hp->arch, which is set, and the
 * vocabulary, from the keys under `prefix`. */
int hparams_from_keys(struct hparams *hp, const struct gguf *g, const char *prefix,
                      struct trit_error *err);
/* Ollama keeps an MTP head outside block_count, under names that start with "mtp.". */
bool hparams_has_ollama_mtp(const struct gguf *g);
int hparams_from_config(struct hparams *hp, const json_t *config, struct trit_error *err);

/* For those two: each step does nothing once one has failed, so a reader checks once. */
struct reading {
    int rc;
    struct trit_error *err;
};

/* `value` as a count from `least`, or as a positive number. NaN stands for an absent key. */
size_t reading_count(struct reading *r, const char *key, double value, size_t least);
double reading_positive(struct reading *r, const char *key, double value);
/* Refuses a setting that trit does not implement, unless it has the value that changes nothing. */
void reading_require(struct reading *r, const char *key, double value, double neutral);
void reading_require_text(struct reading *r, const char *key, struct span value,
                          const char *neutral);
/* Of Qwen3.5, where a file leaves them out. */
enum { DEFAULT_Y_PAIRS = 11, DEFAULT_X_PAIRS = 10 };
/* Sets the defaults of `scaling`, once the factor is known. */
void rope_set_scaling(struct rope_params *rope, enum rope_scaling scaling);
/* Refuses a shape that is inconsistent, or that the kernels cannot run. */
int hparams_check(const struct hparams *hp, struct trit_error *err);

size_t hparams_attention_layers(const struct hparams *hp);
/* Counts the attention layers from layer `first` up to `end`. */
size_t hparams_attention_between(const struct hparams *hp, size_t first, size_t end);
/* Counts the convolution's channels, which are the queries, the keys and then the values. */
size_t hparams_gdn_channels(const struct hparams *hp);
/* Returns the bytes of state that one recurrent layer keeps for a sequence. */
size_t hparams_layer_state_bytes(const struct hparams *hp);

#endif
