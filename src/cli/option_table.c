/* Every option, in the order of --help. Spellings are llama.cpp's wherever it has the same thing.
 */
#include "cli/option_table.h"

#include "compute/gpu/open.h"
#include "tools/launch/supervised.h"

#define FIELD(name) offsetof(struct options, name)
#define FLAG(name) OPTION_FLAG, FIELD(name), 0, 0
#define TEXT(name) OPTION_TEXT, FIELD(name), 0, 0
#define INPUT(name) OPTION_INPUT, FIELD(name), 0, 0
#define TEXTS(name) OPTION_TEXTS, FIELD(name), 0, 0
#define CHOICE(name) OPTION_CHOICE, FIELD(name), 0, 0
#define SIZE(name, min, max) OPTION_SIZE, FIELD(name), min, max
#define SIZES(name, min, max) OPTION_SIZES, FIELD(name), min, max
#define INTEGER(name, min, max) OPTION_INTEGER, FIELD(name), min, max
#define REAL(name, min, max) OPTION_REAL, FIELD(name), min, max
#define LAYERS(name) OPTION_LAYERS, FIELD(name), -1, INT32_MAX
#define SWITCH(name) OPTION_SWITCH, FIELD(name), 0, 0
#define IGNORED OPTION_IGNORED, 0, 0, 0, NULL

#define VALUE_OF_INTEGER "N"
#define VALUE_OF_REAL "X"
#define SAMPLING_OPTION(name, member, kind, least, most, flag, help) \
    {flag, VALUE_OF_##kind, REPLIES, kind(sampling.name, least, most), help},

#define MAX_SEED 9007199254740991.0 /* a double holds every whole number up to here */

enum {
    MAX_THREADS = 1024,
    MAX_TOKENS = INT32_MAX,
    MAX_MIB = 1 << 30,
    REPLIES = TAKES_RUN | TAKES_SERVE,
    COMPUTES = TAKES_ENGINE | TAKES_BENCH,
};

const struct option_spec option_table[] = {
    {"-m, --model, -hf", "MODEL", TAKES_MODEL | TAKES_SERVE | TAKES_EVAL, INPUT(model),
     "A catalog name, a Hugging Face repository (owner/name[:TYPE]), a .gguf file or a "
     "safetensors folder; may also be the first argument"},

    {"--host", "ADDRESS", TAKES_ADDRESS, TEXT(serve.host),
     "Where to listen (default localhost); any but a loopback address needs --api-key or "
     "--no-api-key"},
    {"--port", "N", TAKES_ADDRESS, INTEGER(serve.port, 0, UINT16_MAX),
     "The port (default 8080); 0 takes any that is free"},
    {"--api-key", "KEY,...", TAKES_ADDRESS, TEXTS(serve.api_keys),
     "Require one of these keys; repeatable (default $TRIT_API_KEY)"},
    {"--admin-key", "KEY", TAKES_ADDRESS, INPUT(serve.admin_key),
     "The one key that may stop the server and unload models (default $TRIT_ADMIN_KEY)"},
    {"--no-api-key", NULL, TAKES_ADDRESS, FLAG(serve.no_api_key),
     "Let anyone who can reach --host use the server"},
    {"--allow-origin", "URL", TAKES_ADDRESS, TEXTS(serve.origins),
     "Let web pages of this origin call the server; * is any; repeatable"},
    {"--allow-host", "NAME", TAKES_ADDRESS, TEXTS(serve.hostnames),
     "Answer to this host name, besides addresses and localhost; * is any; repeatable"},
    {"--allow-image-host", "NAME", TAKES_SERVE, TEXTS(serve.image_hosts),
     "Fetch the images that requests link to on this host; * is any; repeatable"},
    {"--media-path", "DIR", TAKES_SERVE, INPUT(serve.media_path),
     "Let requests name images in this folder, as file://NAME"},
    {"-a, --alias", "NAME", TAKES_SERVE, TEXT(serve.alias), "The name that clients see for MODEL"},
    {"--models-root, --models-dir", "DIR", TAKES_SERVE, INPUT(serve.models_root),
     "Also serve the models in this folder, each loaded when it is first named"},
    {"--models-max", "N", TAKES_SERVE, SIZE(serve.max_models, 1, 1024),
     "Most models in memory at once (default 4)"},
    {"-np, --parallel, --max-active-requests", "N", TAKES_SERVE, INTEGER(serve.slots, -1, 256),
     "Most replies that a model computes at once (default 8)"},
    {"--memory-limit", "MIB", TAKES_SERVE, REAL(serve.memory_limit, 0.001, MAX_MIB),
     "Most memory for models and caches (default: what the machine has free)"},
    {"--max-queue", "N", TAKES_SERVE, INTEGER(serve.max_queue, 0, INT32_MAX),
     "Most requests that may wait for their turn (default: as many as memory holds)"},
    {"-to, --timeout", "SECONDS", TAKES_SERVE, REAL(serve.timeout, 0.1, 86400),
     "How long a client may take to send a request, or to read a reply (default 30)"},
    {"--no-webui", NULL, TAKES_SERVE, FLAG(serve.no_page), "Serve only the API, and no chat page"},
    {"--peer", "NAME=URL", TAKES_SERVE, TEXTS(serve.peers),
     "Offer the models of another OpenAI-compatible server in the chat page; its key is "
     "$TRIT_PEER_KEY_NAME; repeatable"},
    {"--resume-window", "SECONDS", TAKES_SERVE, REAL(serve.resume_window, 0, 86400),
     "How long a reply goes on once its chat page has left (default 600)"},
    {"--no-warmup", NULL, TAKES_SERVE, FLAG(serve.no_warmup),
     "Do not run a token through a model on loading it"},
    {"-v, --verbose, --log-verbose", NULL, TAKES_SERVE, FLAG(serve.verbose),
     "Also log each prompt, as the model gets it"},
    {"--log-file", "FILE", TAKES_SERVE, INPUT(serve.log_file), "Also append the log to this file"},
    {SUPERVISED_OPTION, NULL, TAKES_ADDRESS, FLAG(serve.supervised), NULL},
    {FIRST_PROMPT_FILE_OPTION, "FILE", TAKES_ADDRESS, TEXT(serve.first_prompt_file), NULL},
    {FIRST_PROMPT_TOKENS_OPTION, "N", TAKES_ADDRESS, SIZE(serve.first_prompt_tokens, 0, MAX_TOKENS),
     NULL},
    {"--validate", NULL, TAKES_SERVE, FLAG(validate.only),
     "Check the options, the address and MODEL, then exit without serving"},
    {"--chat-template-kwargs", "JSON", TAKES_SERVE, INPUT(serve.template_kwargs),
     "An object of further variables for the template"},
    {"--reasoning-format", REASONING_FORMATS, TAKES_SERVE, CHOICE(serve.reasoning_format),
     "none leaves thinking in the answer, within its tags; the others return it apart"},
    {"--reasoning-budget-message", "TEXT", TAKES_SERVE, TEXT(serve.budget_message),
     "The sentence that closes a thought whose budget is spent"},
    {"--jinja, --metrics, --slots, -cb, --cont-batching", NULL, TAKES_SERVE, IGNORED},
    {"--ctx-checkpoints", "N", TAKES_SERVE, IGNORED},
    {"--webui-config-file", "FILE", TAKES_SERVE, IGNORED},
    {"-fa, --flash-attn", "on|off|auto|1|0", TAKES_SERVE, IGNORED},

    {"-p, --prompt", "TEXT", TAKES_RUN, INPUT(prompt), "The prompt"},
    {"-f, --file", "FILE", TAKES_RUN, TEXTS(prompt_files),
     "Add a file to the prompt; - is standard input; repeatable"},
    {"-sys, --system, --system-prompt", "TEXT", TAKES_RUN, INPUT(system), "The system message"},
    {"--raw", NULL, TAKES_RUN, FLAG(raw), "Continue the prompt as it is, with no chat template"},
    {"--chat-template-file", "FILE", REPLIES | TAKES_EVAL, INPUT(template_file),
     "A Jinja template to use in place of the model's"},
    {"--think, --reasoning", THINK_WORDS, REPLIES, CHOICE(think),
     "Thinking, cut at 512 tokens for low and 2048 for medium (default auto: as the model's "
     "template has it)"},
    {"--reasoning-budget", "N", REPLIES, INTEGER(reasoning_budget, -1, MAX_TOKENS),
     "Most tokens of thinking; 0 is off, and -1 is no limit"},
    {"-n, --predict, --n-predict", "N", REPLIES, INTEGER(predict, -1, MAX_TOKENS),
     "Most tokens in a reply (default -1: until the context is full)"},
    {"--stop", "TEXT", TAKES_RUN, TEXTS(stop), "End the reply before this text; repeatable"},
    {"--ignore-eos", NULL, TAKES_RUN, FLAG(ignore_eos), "Never let the model end its reply"},
    SAMPLING_SETTINGS(SAMPLING_OPTION) /* each ends with a comma */
    {"--dry-sequence-breaker", "TEXT", REPLIES, TEXTS(dry_breakers),
     "Text that ends a repetition, in place of newline, colon, quote and star; repeatable, or "
     "none"},
    {"--grammar", "GBNF", TAKES_RUN, INPUT(grammar), "Hold each answer to this grammar"},
    {"--grammar-file", "FILE", TAKES_RUN, INPUT(grammar_file), "The same, from a file"},
    {"-l, --logit-bias", "ID(+|-)X", TAKES_RUN, TEXTS(logit_bias),
     "Add to a token's logit, as in 15043+1.5 or 15043-inf; repeatable"},
    {"-s, --seed", "N", REPLIES, INTEGER(sampling.seed, -1, MAX_SEED),
     "The sampler's seed (default -1: a random one)"},
    {"--image", "FILE", TAKES_RUN | TAKES_LOGITS, TEXTS(images),
     "A JPEG, PNG, WebP, GIF or HEIC file to show the model; repeatable"},

    {"--tokens", "ID,...", TAKES_LOGITS, SIZES(tokens, 0, MAX_TOKENS), "The input; repeatable"},
    {"-o, --out", "FILE", TAKES_LOGITS, TEXT(out), "Where the logits go; - is standard output"},

    {"--mmproj", NULL, TAKES_PULL, FLAG(pull.mmproj),
     "Also fetch the vision tower, which otherwise comes with the first image"},
    {"--drafter", NULL, TAKES_PULL, FLAG(pull.drafter), "Also fetch the model's drafter"},

    {"--sha256", "DIGEST", TAKES_VALIDATE, INPUT(validate.sha256),
     "What the file's SHA-256 must be (default: the hub's or the catalog's)"},

    {"--type", "TYPE", TAKES_CONVERT, TEXT(convert.type),
     "Q1_0, Q2_0, PQ2_0, PTQ1_0, TQ1_0, TQ2_0, Q8_0, F16, BF16 or F32 (default: the input's own)"},
    {"--quick", NULL, TAKES_DOCTOR, FLAG(doctor.quick), "Leave out the full-size timings"},
    {"-o, --out", "FILE", TAKES_DOCTOR, TEXT(out), "Also write the report as JSON"},
    {"--device", "cpu|" GPU_NAMES, TAKES_DOCTOR, TEXT(device), "Examine only this device"},
    {"--fixtures", "DIR", TAKES_DOCTOR, TEXT(doctor.fixtures),
     "Also check the test models in this folder against their stored logits"},

    {"--force", NULL, TAKES_DOCTOR | TAKES_CONVERT | TAKES_LOGITS | TAKES_EVAL, FLAG(force),
     "Replace a file that is in the way of the output"},
    {"--lossy", NULL, TAKES_CONVERT, FLAG(convert.lossy),
     "Round what the type cannot hold, and leave out what the file has no place for"},

    {"-f, --file", "FILE", TAKES_PERPLEXITY, INPUT(prompt_file), "The text; - is standard input"},
    {"--chunks", "N", TAKES_PERPLEXITY, SIZE(perplexity.chunks, 1, MAX_TOKENS),
     "Score only the first N windows of the text"},
    {"--compare", NULL, TAKES_PERPLEXITY, FLAG(perplexity.compare),
     "Measure the divergence from a base: by default MODEL with an f16 cache"},
    {"--base", "MODEL", TAKES_PERPLEXITY, INPUT(perplexity.base),
     "Compare with this model, which must have the same vocabulary"},
    {"--base-ctk", KV_TYPES, TAKES_PERPLEXITY, CHOICE(perplexity.base_key_type),
     "The type of the base's K cache (default f16)"},
    {"--base-ctv", KV_TYPES, TAKES_PERPLEXITY, CHOICE(perplexity.base_value_type),
     "The type of the base's V cache (default f16)"},
    {"--base-no-quantize", NULL, TAKES_PERPLEXITY, FLAG(perplexity.base_no_quantize),
     "Compare with a base whose float checkpoint stays in floating point"},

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
    {"-np, --parallel", "N", TAKES_BENCH, SIZE(bench.streams, 1, 256),
     "Streams that decode at once; the speed is their total (default 1)"},
    {"--cache", NULL, TAKES_BENCH, FLAG(bench.cache),
     "Instead, measure the prompt cache on four workloads"},
    {"--spec", SPECULATIONS, TAKES_BENCH, SWITCH(bench.spec),
     "Alone or with a drafter's name: instead, compare speculation off and on after prompts of "
     "256 to 16384 tokens, or of -p"},
    {"-f, --file", "FILE", TAKES_BENCH, INPUT(prompt_file),
     "For --spec, the prompt as the model takes it; -p keeps its end"},
    {"--profile", NULL, TAKES_BENCH, FLAG(bench.profile), "Also show the time by operation"},
    {"-t, --threads", "N,...", TAKES_BENCH, SIZES(bench.threads, 0, MAX_THREADS),
     "Threads (default 0: the fast physical cores)"},
    {"-b, --batch-size", "N,...", TAKES_BENCH, SIZES(bench.batch, 1, MAX_TOKENS),
     "Most tokens in one forward pass"},

    {"--url", "URL", TAKES_EVAL, INPUT(eval.url),
     "An OpenAI-compatible server, such as http://127.0.0.1:8080/v1; MODEL is then its name for "
     "the model (default: the first that it lists)"},
    {"--api-key", "KEY", TAKES_EVAL, TEXT(eval.api_key), "That server's key"},
    {"--api-key-file", "FILE", TAKES_EVAL, TEXT(eval.api_key_file),
     "The same from a file, which other users cannot see as they can a command line"},
    {"-o, --out", "FILE", TAKES_EVAL, TEXT(out),
     "The receipt, which is resumed if it exists (default SUITE-MODEL-HASH.jsonl)"},
    {"--html", "FILE", TAKES_EVAL, TEXT(eval.html), "Also write the results as one web page"},
    {"--run-code", NULL, TAKES_EVAL, FLAG(eval.run_code),
     "Let the model's and the suite's Python run, in a sandbox"},
    {"--limit", "N", TAKES_EVAL, SIZE(eval.limit, 1, MAX_TOKENS), "Stop after the first N cases"},
    {"-n, --predict, --n-predict", "N", TAKES_EVAL, SIZE(eval.max_tokens, 1, MAX_TOKENS),
     "Most tokens in a reply (default: the suite's, or 4096)"},
    {"--think, --reasoning", THINK_WORDS, TAKES_EVAL, CHOICE(eval.think),
     "Thinking (default auto: as the server has it)"},
    {"--request", "JSON", TAKES_EVAL, INPUT(eval.request),
     "Fields for every request, such as {\"temperature\":0.7}; null removes one"},
    {"-to, --timeout", "SECONDS", TAKES_EVAL, REAL(eval.timeout, 0.1, 86400),
     "How long a request may take (default 3600)"},
    {"--problems", "FILE", TAKES_EVAL, INPUT(eval.problems),
     "humaneval: the published HumanEval or HumanEval+ file, gzipped or not"},
    {"--lengths", "N,...", TAKES_EVAL, SIZES(eval.lengths, 256, 1 << 20),
     "needle: tokens in the prompt (default 1024,4096,16384)"},
    {"--depths", "PERCENT,...", TAKES_EVAL, SIZES(eval.depths, 0, 100),
     "needle: how far into the text (default 0,25,50,75,100)"},
    {"-r, --repetitions", "N", TAKES_EVAL, SIZE(eval.repetitions, 1, 100),
     "throughput: runs after the warm-up (default 5)"},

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
    {"--kv-mean-center", "FILE", COMPUTES, INPUT(key_bias),
     "PrismML's file of key means, for -ctk q4_0 (default: trit measures them)"},
    {"--device", "auto|cpu|" GPU_NAMES, COMPUTES, TEXT(device),
     "Where to compute; auto takes the fastest device that passes a self-check"},
    {"-ngl, --gpu-layers, --n-gpu-layers", "N|all|auto", COMPUTES, LAYERS(gpu_layers),
     "Layers on the GPU, with the rest on the CPU; 0 is the CPU (default auto: as many as fit)"},
    {"--spec", SPECULATIONS, TAKES_ENGINE, CHOICE(speculation),
     "Speculative decoding, which never changes the text (default auto)"},
    {"--spec-draft-n-max, --draft-max", "N", COMPUTES, INTEGER(drafts_max, 0, MAX_TOKENS),
     "Most drafts to check in one pass (default and limit 15)"},
    {"--spec-draft-n-min, --draft-min", "N", COMPUTES, SIZE(drafts_min, 0, MAX_TOKENS),
     "Check this many whenever there are some, even if that is slower (default 0)"},
    {"-md, --model-draft", "FILE", COMPUTES, INPUT(drafter),
     "A DSpark or DFlash drafter (default: the one beside the model)"},
    {"--lora", "FILE", COMPUTES, OPTION_LORAS, FIELD(loras), 0, 0,
     "A LoRA adapter for MODEL: a .gguf file or a PEFT folder; repeatable"},
    {"--lora-scaled", "FILE:SCALE", COMPUTES, OPTION_SCALED_LORAS, FIELD(loras), 0, 0,
     "The same, with its effect multiplied by SCALE; repeatable"},
    {"--mmproj", "FILE", COMPUTES, INPUT(mmproj),
     "The vision tower (default: the one beside the model)"},
    {"--no-mmproj", NULL, COMPUTES, FLAG(no_mmproj), "Take no images"},
    {"--image-max-tokens", "N", TAKES_ENGINE, SIZE(image_max_tokens, 1, 16384),
     "Shrink each image to at most N tokens of 32 by 32 pixels (default 1024)"},
    {"--image-min-tokens", "N", TAKES_ENGINE, SIZE(image_min_tokens, 1, 16384),
     "Enlarge each image to at least N tokens (default 64)"},
    {"-cram, --cache-ram", "MIB", REPLIES, INTEGER(cache_ram, -1, MAX_MIB),
     "Most memory for cached prompts, though the latest always stays; -1 is all that is free "
     "(default: a quarter of what the weights leave, up to 8192)"},
    {"--cache-dir", "DIR", REPLIES, TEXT(cache_dir),
     "Keep cached prompts in this folder too (default for launch: trit/prompts in your cache "
     "folder)"},
    {"--cache-disk", "MIB", REPLIES, SIZE(cache_disk, 1, MAX_MIB),
     "Most space for that folder (default 16384; for launch, at most a quarter of what is free)"},

    {"--no-cache-dir", NULL, TAKES_AGENT, FLAG(launch.no_cache_dir), "Keep no prompts on disk"},
    {"--lean", NULL, TAKES_AGENT, FLAG(launch.lean),
     "Give the agent only its tools for reading, editing and running commands, for a short first "
     "prompt"},

    {"--json", NULL, TAKES_JSON, FLAG(json), "Print JSON"},
    {"-h, --help", NULL, 0, FLAG(help), "Show this help"},
    {0},
};
