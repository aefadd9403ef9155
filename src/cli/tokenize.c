/* trit tokenize: text to token ids. Only the vocabulary is read, so the weights may be missing. */
#include <inttypes.h>
#include <stdlib.h>

#include "base/os/os.h"
#include "base/utf8.h"
#include "cli/load.h"
#include "text/tokenizer/tokenizer.h"

enum { TEXT_LIMIT = 256 << 20 };

static int read_tokenizer(struct tokenizer **out, const char *path, struct trit_error *err)
{
    if (path_is_folder(path))
        return tokenizer_from_folder(out, path, err);
    struct gguf g = {0};
    int rc = gguf_open(&g, path, err);
    if (!rc)
        rc = tokenizer_from_gguf(out, &g, err);
    gguf_close(&g);
    return rc;
}

static int print_ids(const struct tokenizer *tokenizer, struct span text, struct trit_error *err)
{
    struct token_list tokens = {0};
    int rc = utf8_check(text, "standard input", err);
    if (!rc)
        rc = tokenizer_encode(tokenizer, text, NULL, &tokens, err);
    if (!rc) {
        putchar('[');
        for (size_t i = 0; i < tokens.count; i++)
            printf("%s%" PRId32, i ? "," : "", tokens.ids[i]);
        puts("]");
    }
    free(tokens.ids);
    return rc;
}

static int tokenize_main(const struct options *o)
{
    struct trit_error err;
    struct hub_model source = {0};
    struct tokenizer *tokenizer = NULL;
    struct bytes text = {0};
    int rc = load_resolve(&source, o->model, &err);
    if (!rc)
        rc = read_tokenizer(&tokenizer, source.path, &err);
    if (!rc && os_is_terminal(stdin))
        cli_note("type the text, and end it with Ctrl-D");
    if (!rc)
        rc = file_read_stream(OS_STDIN, "standard input", TEXT_LIMIT, &text, &err);
    if (!rc)
        rc = utf8_convert_utf16(&text, 0, "standard input", &err);
    if (!rc)
        rc = print_ids(tokenizer, (struct span){text.data, text.size}, &err);
    bytes_free(&text);
    tokenizer_free(tokenizer);
    free(source.path);
    return cli_exit(rc, &err);
}

const struct command command_tokenize = {
    .name = "tokenize",
    .arguments = "MODEL",
    .summary = "Turn standard input into a JSON array of token ids",
    .details = "The text is taken as it is: special tokens are recognised, and none is added.\n",
    .groups = TAKES_MODEL,
    .main = tokenize_main,
};
