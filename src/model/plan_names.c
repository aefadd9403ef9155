/* What the tensor of each role is called, in a GGUF file and in a folder. */
#include "model/plan.h"

static const struct {
    const char *gguf, *folder;
    bool bare; /* the names do not end in ".weight" */
} NAMES[ROLE_COUNT] = {
    [ROLE_EMBEDDING] = {"token_embd", "embed_tokens", false},
    [ROLE_HEAD] = {"output", "lm_head", false},
    [ROLE_OUTPUT_NORM] = {"output_norm", "norm", false},
    [ROLE_ROPE_DIVISORS] = {"rope_freqs", "rope_freqs", false},
    [ROLE_MIXER_NORM] = {"attn_norm", "input_layernorm", false},
    [ROLE_FFN_NORM] = {"ffn_norm", "post_attention_layernorm", false},
    [ROLE_GATE] = {"ffn_gate", "mlp.gate_proj", false},
    [ROLE_UP] = {"ffn_up", "mlp.up_proj", false},
    [ROLE_DOWN] = {"ffn_down", "mlp.down_proj", false},
    [ROLE_Q] = {"attn_q", "self_attn.q_proj", false},
    [ROLE_K] = {"attn_k", "self_attn.k_proj", false},
    [ROLE_V] = {"attn_v", "self_attn.v_proj", false},
    [ROLE_ATTENTION_OUT] = {"attn_output", "self_attn.o_proj", false},
    [ROLE_Q_NORM] = {"attn_q_norm", "self_attn.q_norm", false},
    [ROLE_K_NORM] = {"attn_k_norm", "self_attn.k_norm", false},
    [ROLE_QKV] = {"attn_qkv", "linear_attn.in_proj_qkv", false},
    [ROLE_Z] = {"attn_gate", "linear_attn.in_proj_z", false},
    [ROLE_ALPHA] = {"ssm_alpha", "linear_attn.in_proj_a", false},
    [ROLE_BETA] = {"ssm_beta", "linear_attn.in_proj_b", false},
    [ROLE_GDN_OUT] = {"ssm_out", "linear_attn.out_proj", false},
    [ROLE_TAPS] = {"ssm_conv1d", "linear_attn.conv1d", false},
    [ROLE_A] = {"ssm_a", "linear_attn.A_log", true},
    [ROLE_DT_BIAS] = {"ssm_dt.bias", "linear_attn.dt_bias", true},
    [ROLE_GDN_NORM] = {"ssm_norm", "linear_attn.norm", false},
};

/* The weights of the MTP head that are outside its layer. */
static const struct {
    const char *gguf, *folder;
} MTP_NAMES[MTP_ROLE_COUNT] = {
    [ROLE_EMBEDDING] = {"nextn.embed_tokens", "embed_tokens"},
    [ROLE_HEAD] = {"nextn.shared_head_head", "lm_head"},
    [ROLE_OUTPUT_NORM] = {"nextn.shared_head_norm", "norm"},
    [MTP_JOIN] = {"nextn.eh_proj", "fc"},
    [MTP_EMBEDDING_NORM] = {"nextn.enorm", "pre_fc_norm_embedding"},
    [MTP_HIDDEN_NORM] = {"nextn.hnorm", "pre_fc_norm_hidden"},
};

const char *plan_gguf_stem(const struct hparams *hp, size_t role, bool mtp)
{
    if (mtp && MTP_NAMES[role].gguf)
        return MTP_NAMES[role].gguf;
    return role == ROLE_FFN_NORM && hp->arch == ARCH_QWEN35 ? "post_attention_norm"
                                                            : NAMES[role].gguf;
}

const char *plan_folder_stem(size_t role, bool mtp)
{
    return mtp && MTP_NAMES[role].folder ? MTP_NAMES[role].folder : NAMES[role].folder;
}

const char *plan_suffix(size_t role)
{
    return role < ROLE_COUNT && NAMES[role].bare ? "" : ".weight";
}
