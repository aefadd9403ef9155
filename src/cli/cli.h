/* Every command has a description, parsed options, and these ways to talk to the user.
 * Results go to standard output; progress, notes and errors go to standard error. */
#ifndef TRIT_CLI_CLI_H
#define TRIT_CLI_CLI_H

#include <stdio.h>

#include "base/bytes.h"
#include "base/error.h"
#include "base/json.h"
#include "base/os/os.h"
#include "chat/settings.h"
#include "tools/console/console.h"

enum exit_status { EXIT_OK, EXIT_FAILED, EXIT_USAGE };

/* Commands (one file each; commands.c lists them) */

/* Every option belongs to groups, and a command accepts whole groups. */
enum option_group {
    TAKES_MODEL = 1 << 0,   /* MODEL is required, as the first argument or after -m. */
    TAKES_CONTEXT = 1 << 1, /* These decide the memory needed: -c, --no-quantize. */
    TAKES_ENGINE = 1 << 2,  /* These are -t, -b, the device and the sidecars. */
    TAKES_JSON = 1 << 3,    /* --json */
    TAKES_RUN = 1 << 4,     /* These give the prompt and the sampler. */
    TAKES_LOGITS = 1 << 5,
    TAKES_BENCH = 1 << 6,
    TAKES_SERVE = 1 << 7,   /* MODEL is optional. */
    TAKES_ADDRESS = 1 << 8, /* These say where a server listens, and to whom. */
    TAKES_AGENT = 1 << 9,   /* The command sorts its arguments out itself. */
    TAKES_EVAL = 1 << 10,
    TAKES_PULL = 1 << 11,
    TAKES_VALIDATE = 1 << 12,
    TAKES_CONVERT = 1 << 13,
    TAKES_PERPLEXITY = 1 << 14,
    TAKES_DOCTOR = 1 << 15,
    TAKES_ALL_OF_SERVE = TAKES_SERVE | TAKES_ADDRESS | TAKES_CONTEXT | TAKES_ENGINE,
};

struct options;

struct command {
    const char *name;
    const char *arguments; /* The usage line shows these, as in "MODEL [PROMPT]". */
    const char *summary;   /* This is one line, without a full stop. */
    const char *details;   /* --help adds these whole lines, unless it is NULL. */
    unsigned groups;
    size_t max_arguments; /* MODEL does not count. */
    /* Returns an exit status. main() checks afterwards that standard output was written. */
    int (*main)(const struct options *o);
};

extern const struct command command_run, command_serve, command_launch, command_pull, command_list,
    command_rm, command_inspect, command_validate, command_doctor, command_convert,
    command_perplexity, command_tokenize, command_logits, command_bench, command_eval;

extern const struct command *const commands[]; /* NULL follows the last. */
/* Returns NULL if there is none of that name. */
const struct command *command_find(const char *name);

/* Options (options.c; option_table.c has the one table behind parsing and help.h) */

struct texts {
    const char **items;
    size_t count;
};

struct loras {
    struct trit_lora *items; /* The list owns their paths. */
    size_t count;
};

/* These are in the order of enum thinking. */
#define THINK_WORDS "auto|off|on|low|medium|high"

#define EVAL_FORMS "compare|score|print" /* These stand in the place of a suite. */
#define KV_TYPES "f16|q8_0|q4_0"
#define SPECULATIONS "auto|off|ngram|mtp|dspark|dflash"
#define REASONING_FORMATS "auto|none|deepseek|deepseek-legacy"

enum bench_output { BENCH_TABLE, BENCH_JSON };

/* What was not given is zero, and numbers are in the range that the table states. Strings point
 * into argv. */
struct options {
    const struct command *command;
    const char *model;
    /* These are the layers of the name that own_adapter.h has replaced by a path, or NULL. */
    const struct ollama_layers *layers;
    struct texts arguments;  /* These follow MODEL. */
    size_t after_dashes;     /* This many words followed "--". */
    struct texts for_server; /* These words are the options that `serve` has too. */
    bool help, json;

    size_t threads, context, batch;
    bool no_quantize, no_mmproj;
    unsigned key_type, value_type; /* Each is an enum trit_kv_type. */
    unsigned speculation;          /* This is an enum trit_speculation. */
    const char *device, *key_bias, *mmproj, *drafter, *cache_dir;
    struct loras loras;
    struct number cache_ram, gpu_layers;
    struct number drafts_max;
    size_t drafts_min, cache_disk, image_max_tokens, image_min_tokens;
    struct texts images;

    const char *prompt, *prompt_file, *system, *template_file;
    bool raw, ignore_eos;
    unsigned think; /* This is an enum thinking. */
    struct number predict, reasoning_budget;
    struct sampling_overrides sampling;
    struct texts prompt_files, logit_bias, stop, dry_breakers;
    const char *grammar, *grammar_file;

    struct counts tokens;
    const char *out;
    bool force; /* An output may replace any file. */

    struct {
        bool mmproj, drafter;
    } pull;

    struct {
        bool lean, no_cache_dir;
    } launch;

    struct {
        const char *sha256;
        bool only; /* The command is to stop after its checks. */
    } validate;

    struct {
        const char *fixtures;
        bool quick;
    } doctor;

    struct {
        const char *type;
        bool lossy;
    } convert;

    struct {
        size_t chunks;
        const char *base;
        unsigned base_key_type, base_value_type; /* Each is an enum trit_kv_type. */
        bool compare, base_no_quantize;
    } perplexity;

    struct {
        struct counts threads, batch, prompt, gen, depth;
        size_t repetitions, streams;
        unsigned output; /* This is an enum bench_output. */
        unsigned spec;   /* This is an enum trit_speculation, or more if no kind was named. */
        bool profile, cache;
    } bench;

    struct {
        const char *url, *api_key, *api_key_file, *request, *problems, *html;
        struct counts lengths, depths;
        struct number timeout;
        size_t limit, max_tokens, repetitions;
        unsigned think; /* This is an enum thinking. */
        bool run_code;
    } eval;

    struct {
        const char *host, *alias, *models_root, *template_kwargs, *budget_message, *media_path;
        const char *admin_key, *log_file, *first_prompt_file;
        struct texts api_keys, origins, hostnames, peers, image_hosts;
        struct number port, timeout, max_queue, slots, memory_limit, resume_window;
        size_t max_models, first_prompt_tokens;
        unsigned reasoning_format; /* This is an index into REASONING_FORMATS. */
        bool no_api_key, no_warmup, no_page, supervised, verbose;
    } serve;
};

/* Parses the words after the command's name. The caller frees *o, even after a failure. */
int options_parse(struct options *o, const struct command *command, char **words,
                  struct trit_error *err);
void options_free(struct options *o);
/* Reads a plain decimal number that fills `text`, which lies within a terminated string. */
bool parse_number(struct span text, bool whole, double *out);
/* Returns the position of `word` among the pieces of a list such as THINK_WORDS, or -1. */
int index_in(const char *list, const char *separators, struct span word);

/* Messages (report.c) */

/* Returns the exit status for a library status, and prints "trit: what: why" unless `rc` is 0. */
int cli_exit(int rc, const struct trit_error *err);
/* Prints a complaint about the command line, which points to --help, and returns EXIT_USAGE. */
int cli_usage(const struct command *command, const char *format, ...) PRINTF_LIKE(2, 3);
/* Prints one line on standard error, dimmed on a terminal. Control characters become '?'. */
void cli_note(const char *format, ...) PRINTF_LIKE(1, 2);
/* Flushes standard output, and fails if anything written to it was lost. */
int cli_flush(struct trit_error *err);
/* Tells whether `stream` is a terminal that takes escape sequences. */
bool cli_terminal(FILE *stream);
/* Writes text from a model or a file. A terminal gets stand-ins for the control characters, but
 * for newline and tab, so that the text cannot command it; anything else gets the very bytes. */
void cli_write(FILE *stream, struct span text, bool dim);

/* Prints results by cli_write(), and frees them. */
int cli_print_bytes(struct bytes *text, struct trit_error *err);
/* Prints results as JSON. A NULL value stands for a failed allocation. */
int cli_print_json(const json_t *value, struct trit_error *err);

/* This holds a short string by value, for printf("%s", human_bytes(n).text). */
struct human {
    char text[32];
};

struct human human_bytes(uint64_t bytes); /* "237 MiB", "3.54 GiB" */
struct human human_count(uint64_t count); /* "135M", "1.72B" */

/* Progress (progress.c) */

/* A bar shows nothing for work that ends quickly. On a terminal it is one line, redrawn and erased
 * at the end; elsewhere it is a plain line now and then. Set `label` and `unit`; the rest starts
 * zeroed. A report whose `done` is lower, or whose `total` differs, starts a new piece of work. */
struct progress_bar {
    const char *label; /* This is a word such as "loading", and may change between reports. */
    enum progress_unit unit;
    double started, drawn; /* These are clock readings. */
    uint64_t first, done, total;
    bool visible;
};

/* Returns the callback that drives `bar`. It cancels the work once os_interrupted() is true. */
struct trit_progress progress_bar_callback(struct progress_bar *bar);
/* Call before printing anything else. The bar may then be used again. */
void progress_bar_end(struct progress_bar *bar);
/* Gives a tool this terminal, with `bar`, which starts zeroed, for its progress. */
struct console progress_bar_console(struct progress_bar *bar);

#endif
