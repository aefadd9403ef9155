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
#define IGNORED OPTION_IGNORED, 0, 0, 0, NULL
#define REFUSED OPTION_REFUSED, 0, 0, 0

#define MAX_SEED 9007199254740991.0 /* a double holds every whole number up to here */

enum {
    MAX_THREADS = 1024,
    MAX_TOKENS = INT32_MAX,
    MAX_MIB = 1 << 30,
    REPLIES = TAKES_RUN | TAKES_SERVE,
    COMPUTES = TAKES_ENGINE | TAKES_BENCH,
};

const struct option_spec option_table[] = {
    {"-m, --model, -hf", "MODEL", TAKES_MODEL | TAKES_SERVE, TEXT(model),
     "A catalog name, a Hugging Face repository (owner/name[:TYPE]), a .gguf file or a "
     "safetensors folder; may also be the first argument"},

    {"--host", "ADDRESS", TAKES_ADDRESS, TEXT(serve.host),
     "Where to listen (default 127.0.0.1); any but a loopback address needs --api-key or "
     "--no-api-key"},
    {"--port", "N", TAKES_ADDRESS, INTEGER(serve.port, 0, UINT16_MAX),
     "The port (default 8080); 0 takes any that is free"},
    {"--api-key", "KEY,...", TAKES_ADDRESS, TEXTS(serve.api_keys),
     "Require one of these keys; repeatable (default $TRIT_API_KEY)"},
    {"--no-api-key", NULL, TAKES_ADDRESS, FLAG(serve.no_api_key),
     "Let anyone who can reach --host use the server"},
    {"--allow-origin", "URL", TAKES_ADDRESS, TEXTS(serve.origins),
     "Let web pages of this origin call the server; * is any; repeatable"},
    {"--allow-host", "NAME", TAKES_ADDRESS, TEXTS(serve.hostnames),
     "Answer to this host name, besides addresses and localhost; * is any; repeatable"},
    {"-a, --alias", "NAME", TAKES_SERVE, TEXT(serve.alias), "The name that clients see for MODEL"},
    {"--models-root, --models-dir", "DIR", TAKES_SERVE, TEXT(serve.models_root),
     "Also serve the models in this folder, each loaded when it is first named"},
    {"--models-max", "N", TAKES_SERVE, SIZE(serve.max_models, 1, 1024),
     "Most models in memory at once (default 4)"},
    {"-np, --parallel, --max-active-requests", "N", TAKES_SERVE, INTEGER(serve.slots, -1, 256),
     "Most replies that a model computes at once (default 8)"},
    {"--memory-limit", "MIB", TAKES_SERVE, REAL(serve.memory_limit, 0.001, MAX_MIB),
     "Most memory for models and caches (default: what the machine has free)"},
    {"--max-queue", "N", TAKES_SERVE, INTEGER(serve.max_queue, 0, 256),
     "Most requests that may wait for their turn (default 64)"},
    {"-to, --timeout", "SECONDS", TAKES_SERVE, REAL(serve.timeout, 0.1, 86400),
     "How long a client may take to send a request, or to read a reply (default 30)"},
    {"--no-warmup", NULL, TAKES_SERVE, FLAG(serve.no_warmup),
     "Do not run a token through a model on loading it"},
    {"--chat-template-kwargs", "JSON", TAKES_SERVE, TEXT(serve.template_kwargs),
     "An object of further variables for the template"},
    {"--reasoning-format", REASONING_FORMATS, TAKES_SERVE, CHOICE(serve.reasoning_format),
     "none leaves thinking in the answer, within its tags; the others return it apart"},
    {"--reasoning-budget-message", "TEXT", TAKES_SERVE, TEXT(serve.budget_message),
     "The sentence that closes a thought whose budget is spent"},
    {"--jinja, --metrics, --slots, --no-webui, -cb, --cont-batching", NULL, TAKES_SERVE, IGNORED},
    {"-ngl, --gpu-layers, --n-gpu-layers, --ctx-checkpoints", "N", TAKES_SERVE, IGNORED},
    {"--webui-config-file", "FILE", TAKES_SERVE, IGNORED},
    {"-fa, --flash-attn", "on|off|auto|1|0", TAKES_SERVE, IGNORED},

    {"-p, --prompt", "TEXT", TAKES_RUN, TEXT(prompt), "The prompt"},
    {"-f, --file", "FILE", TAKES_RUN, TEXT(prompt_file), "Read the prompt from a file"},
    {"-sys, --system, --system-prompt", "TEXT", TAKES_RUN, TEXT(system), "The system message"},
    {"--raw", NULL, TAKES_RUN, FLAG(raw), "Continue the prompt as it is, with no chat template"},
    {"--chat-template-file", "FILE", REPLIES, TEXT(template_file),
     "A Jinja template to use in place of the model's"},
    {"--think, --reasoning", THINK_WORDS, REPLIES, CHOICE(think),
     "Thinking, and its budget: 512 tokens for low, 8192 for high, else 2048 (default auto: as "
     "the model's template has it)"},
    {"--reasoning-budget", "N", REPLIES, INTEGER(reasoning_budget, -1, MAX_TOKENS),
     "Most tokens of thinking; 0 is off, and -1 is no limit"},
    {"-n, --predict, --n-predict", "N", REPLIES, INTEGER(predict, -1, MAX_TOKENS),
     "Most tokens in a reply (default -1: until the context is full)"},
    {"--stop", "TEXT", TAKES_RUN, TEXTS(stop), "End the reply before this text; repeatable"},
    {"--ignore-eos", NULL, TAKES_RUN, FLAG(ignore_eos), "Never let the model end its reply"},
    {"--temp, --temperature", "X", REPLIES, REAL(sampling.temperature, 0, 100),
     "Temperature; 0 always takes the likeliest token"},
    {"--top-k", "N", REPLIES, INTEGER(sampling.top_k, 0, MAX_TOKENS),
     "Keep the N likeliest tokens; 0 is off"},
    {"--top-p", "X", REPLIES, REAL(sampling.top_p, 0, 1),
     "Keep the likeliest tokens that add up to X; 1 is off"},
    {"--min-p", "X", REPLIES, REAL(sampling.min_p, 0, 1),
     "Drop tokens under X times the likeliest; 0 is off"},
    {"--repeat-penalty", "X", REPLIES, REAL(sampling.repeat_penalty, 0.01, 100),
     "Scale down the logits of recent tokens; 1 is off"},
    {"--presence-penalty", "X", REPLIES, REAL(sampling.presence_penalty, -100, 100),
     "Subtract X from the logits of recent tokens"},
    {"--frequency-penalty", "X", REPLIES, REAL(sampling.frequency_penalty, -100, 100),
     "Subtract X for each recent use of a token"},
    {"--repeat-last-n", "N", REPLIES, INTEGER(sampling.repeat_last_n, -1, MAX_TOKENS),
     "How many tokens the penalties count as recent; -1 is all"},
    {"-l, --logit-bias", "ID(+|-)X", TAKES_RUN, TEXTS(logit_bias),
     "Add to a token's logit, as in 15043+1.5 or 15043-inf; repeatable"},
    {"-s, --seed", "N", REPLIES, INTEGER(sampling.seed, -1, MAX_SEED),
     "The sampler's seed (default -1: a random one)"},
    {"--image", "FILE", TAKES_RUN | TAKES_LOGITS, TEXTS(images),
     "A JPEG, PNG, WebP or GIF file to show the model; repeatable"},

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
    {"-ctk, --cache-type-k", KV_TYPES, TAKES_CONTEXT, CHOICE(key_type),
     "The type of the K cache (default f16)"},
    {"-ctv, --cache-type-v", KV_TYPES, TAKES_CONTEXT, CHOICE(value_type),
     "The type of the V cache (default f16)"},
    {"--kv-mean-center", "FILE", COMPUTES, TEXT(key_bias),
     "PrismML's file of key means, for -ctk q4_0 (default: trit measures them)"},
    {"--device", "auto|cpu|vulkan[:N]", COMPUTES, TEXT(device),
     "Where to compute; auto takes a GPU that passes a self-check, else the CPU"},
    {"--spec", SPECULATIONS, COMPUTES, CHOICE(speculation),
     "Speculative decoding, which never changes the text (default auto)"},
    {"-md, --model-draft", "FILE", COMPUTES, TEXT(drafter),
     "A DSpark or DFlash drafter (default: the one beside the model)"},
    {"--mmproj", "FILE", COMPUTES, TEXT(mmproj),
     "The vision tower (default: the one beside the model)"},
    {"--no-mmproj", NULL, COMPUTES, FLAG(no_mmproj), "Take no images"},
    {"--image-max-tokens", "N", TAKES_ENGINE, SIZE(image_max_tokens, 1, 16384),
     "Shrink each image to at most N tokens of 32 by 32 pixels (default 1024)"},
    {"--image-min-tokens", "N", TAKES_ENGINE, SIZE(image_min_tokens, 1, 16384),
     "Enlarge each image to at least N tokens (default 64)"},
    {"-cram, --cache-ram", "MIB", REPLIES, INTEGER(cache_ram, -1, MAX_MIB),
     "Most memory for cached prompts besides the latest; -1 is all that is free"},
    {"--cache-dir", "DIR", REPLIES, TEXT(cache_dir), "Keep cached prompts in this folder too"},
    {"--cache-disk", "MIB", REPLIES, SIZE(cache_disk, 1, MAX_MIB),
     "Most space for that folder (default 16384)"},

    {"--json", NULL, TAKES_JSON, FLAG(json), "Print JSON"},
    {"-h, --help", NULL, 0, FLAG(help), "Show this help"},
    {0},
};
