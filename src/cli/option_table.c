/* Every option, in the order of --help. Spellings are llama.cpp's wherever it has the same thing.
 */
#include "cli/option_table.h"

#define FIELD(name) offsetof(struct options, name)
#define FLAG(name) OPTION_FLAG, FIELD(name), 0, 0
#define TEXT(name) OPTION_TEXT, FIELD(name), 0, 0
#define TEXTS(name) OPTION_TEXTS, FIELD(name), 0, 0
#define CHOICE(name) OPTION_CHOICE, FIELD(name), 0, 0
#define SIZE(name, min, max) OPTION_SIZE, FIELD(name), min, max
#define SIZES(name, min, max) OPTION_SIZES, FIELD(name), min, max
#define INTEGER(name, min, max) OPTION_INTEGER, FIELD(name), min, max
#define REAL(name, min, max) OPTION_REAL, FIELD(name), min, max
#define FIXED OPTION_FIXED, 0, 0, 0
#define REFUSED OPTION_REFUSED, 0, 0, 0

#define MAX_SEED 9007199254740991.0 /* a double holds every whole number up to here */

enum {
    MAX_THREADS = 1024,
    MAX_TOKENS = INT32_MAX,
    COMPUTES = TAKES_ENGINE | TAKES_BENCH,
};

const struct option_spec option_table[] = {
    {"-m, --model", "MODEL", TAKES_MODEL, TEXT(model),
     "A catalog name, a Hugging Face repository (owner/name[:TYPE]), a .gguf file or a "
     "safetensors folder; may also be the first argument"},

    {"-p, --prompt", "TEXT", TAKES_RUN, TEXT(prompt), "The prompt"},
    {"-f, --file", "FILE", TAKES_RUN, TEXT(prompt_file), "Read the prompt from a file"},
    {"-sys, --system, --system-prompt", "TEXT", TAKES_RUN, TEXT(system), "The system message"},
    {"--raw", NULL, TAKES_RUN, FLAG(raw), "Continue the prompt as it is, with no chat template"},
    {"--chat-template-file", "FILE", TAKES_RUN, TEXT(template_file),
     "A Jinja template to use in place of the model's"},
    {"--think", THINK_WORDS, TAKES_RUN, CHOICE(think),
     "Thinking, and its budget: 512 tokens for low, 8192 for high, else 2048 (default auto: as "
     "the model's template has it)"},
    {"--reasoning-budget", "N", TAKES_RUN, INTEGER(reasoning_budget, -1, MAX_TOKENS),
     "Most tokens of thinking; 0 is off, and -1 is no limit"},
    {"-n, --predict, --n-predict", "N", TAKES_RUN, INTEGER(predict, -1, MAX_TOKENS),
     "Most tokens in a reply (default -1: until the context is full)"},
    {"--stop", "TEXT", TAKES_RUN, TEXTS(stop), "End the reply before this text; repeatable"},
    {"--ignore-eos", NULL, TAKES_RUN, FLAG(ignore_eos), "Never let the model end its reply"},
    {"--temp, --temperature", "X", TAKES_RUN, REAL(temperature, 0, 100),
     "Temperature; 0 always takes the likeliest token"},
    {"--top-k", "N", TAKES_RUN, INTEGER(top_k, 0, MAX_TOKENS),
     "Keep the N likeliest tokens; 0 is off"},
    {"--top-p", "X", TAKES_RUN, REAL(top_p, 0, 1),
     "Keep the likeliest tokens that add up to X; 1 is off"},
    {"--min-p", "X", TAKES_RUN, REAL(min_p, 0, 1),
     "Drop tokens under X times the likeliest; 0 is off"},
    {"--repeat-penalty", "X", TAKES_RUN, REAL(repeat_penalty, 0.01, 100),
     "Scale down the logits of recent tokens; 1 is off"},
    {"--presence-penalty", "X", TAKES_RUN, REAL(presence_penalty, -100, 100),
     "Subtract X from the logits of recent tokens"},
    {"--frequency-penalty", "X", TAKES_RUN, REAL(frequency_penalty, -100, 100),
     "Subtract X for each recent use of a token"},
    {"--repeat-last-n", "N", TAKES_RUN, INTEGER(repeat_last_n, -1, MAX_TOKENS),
     "How many tokens the penalties count as recent; -1 is all"},
    {"-l, --logit-bias", "ID(+|-)X", TAKES_RUN, TEXTS(logit_bias),
     "Add to a token's logit, as in 15043+1.5 or 15043-inf; repeatable"},
    {"-s, --seed", "N", TAKES_RUN, INTEGER(seed, -1, MAX_SEED),
     "The sampler's seed (default -1: a random one)"},
    {"--image", "FILE", TAKES_RUN | TAKES_LOGITS, REFUSED, "trit cannot read images"},

    {"--tokens", "ID,...", TAKES_LOGITS, SIZES(tokens, 0, MAX_TOKENS), "The input; repeatable"},
    {"-o, --out", "FILE", TAKES_LOGITS, TEXT(out), "Where the logits go; - is standard output"},

    {"-p, --n-prompt", "N,...", TAKES_BENCH, SIZES(bench.prompt, 0, MAX_TOKENS),
     "Tokens of prefill to time; 0 is none (default 512)"},
    {"-n, --n-gen", "N,...", TAKES_BENCH, SIZES(bench.gen, 0, MAX_TOKENS),
     "Tokens of decode to time; 0 is none (default 128)"},
    {"-d, --n-depth", "N,...", TAKES_BENCH, SIZES(bench.depth, 0, MAX_TOKENS),
     "Tokens already in the context (default 0)"},
    {"-r, --repetitions", "N", TAKES_BENCH, SIZE(bench.repetitions, 1, 10000),
     "Runs of each test (default 3)"},
    {"-o, --output", "md|json", TAKES_BENCH, CHOICE(bench.output),
     "A Markdown table (the default) or JSON"},
    {"--profile", NULL, TAKES_BENCH, FLAG(bench.profile), "Also show the time by operation"},
    {"-t, --threads", "N,...", TAKES_BENCH, SIZES(bench.threads, 0, MAX_THREADS),
     "Threads (default 0: the fast physical cores)"},
    {"-b, --batch-size", "N,...", TAKES_BENCH, SIZES(bench.batch, 1, MAX_TOKENS),
     "Most tokens in one forward pass"},

    {"-t, --threads", "N", TAKES_ENGINE, SIZE(threads, 0, MAX_THREADS),
     "Threads (default 0: the fast physical cores)"},
    {"-b, --batch-size", "N", TAKES_ENGINE, SIZE(batch, 1, MAX_TOKENS),
     "Most tokens in one forward pass"},
    {"-c, --ctx-size, --context-size", "N", TAKES_CONTEXT, SIZE(context, 0, MAX_TOKENS),
     "Context in tokens (default 0: the model's); memory is taken as it fills"},
    {"--no-quantize", NULL, TAKES_CONTEXT, FLAG(no_quantize),
     "Keep a float checkpoint in floating point, not Q8_0"},
    {"-ctk, --cache-type-k", "f16", TAKES_CONTEXT, FIXED, "The type of the K cache"},
    {"-ctv, --cache-type-v", "f16", TAKES_CONTEXT, FIXED, "The type of the V cache"},
    {"--device", "auto|cpu", COMPUTES, FIXED, "Where to compute: on the CPU"},
    {"--spec", "auto|off", COMPUTES, FIXED, "Speculative decoding: there is none"},
    {"--mmproj", "FILE", COMPUTES, REFUSED, "trit cannot read images"},
    {"-md, --model-draft", "FILE", COMPUTES, REFUSED, "trit cannot use a drafter"},

    {"--json", NULL, TAKES_JSON, FLAG(json), "Print JSON"},
    {"-h, --help", NULL, 0, FLAG(help), "Show this help"},
    {0},
};
