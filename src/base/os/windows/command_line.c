/* A child's command line and environment. Windows passes one string, which the child takes apart.
 *
 * npm installs a program as a batch file. Only cmd.exe runs one, and it reads the string as
 * commands before the program does. So there each word is in quotes, and a quote is doubled, so
 * that none of the word is ever outside of them. That leaves line breaks and percent signs, which
 * are refused: no escape holds through every batch file, since one may have its arguments expanded
 * again. */
#include "base/os/windows/win32.h"

enum { MAX_LINE = 32766, MAX_BATCH_LINE = 8191 };

static bool is_batch_file(const char *program)
{
    const char *dot = strrchr(program, '.');
    return dot && (!_stricmp(dot, ".cmd") || !_stricmp(dot, ".bat"));
}

/* The command line */

/* Backslashes stand for themselves, except before a quote, where two stand for one. */
static void put_quoted(struct bytes *line, const char *word, bool batch)
{
    bytes_puts(line, "\"");
    for (; *word; word++) {
        const char after_backslashes = word[strspn(word, "\\")];
        if (*word == '\\' && (after_backslashes == '"' || !after_backslashes))
            bytes_puts(line, "\\\\");
        else if (*word == '"')
            bytes_puts(line, batch ? "\"\"" : "\\\"");
        else
            bytes_append(line, word, 1);
    }
    bytes_puts(line, "\"");
}

/* A batch file that compares its %1 with a plain word would not expect quotes around it. */
static bool is_plain(const char *word)
{
    static const char plain[] = "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789-_.";
    return *word && !word[strspn(word, plain)];
}

/* The options turn off the user's AutoRun commands and the expansion of !NAME!. */
static int put_words(struct bytes *line, const char *program, const char *const *arguments)
{
    const bool batch = is_batch_file(program);
    bytes_puts(line, batch ? "cmd.exe /d /e:on /v:off /s /c \"" : "");
    put_quoted(line, program, batch);
    for (; *arguments; arguments++) {
        bytes_puts(line, " ");
        if (is_plain(*arguments))
            bytes_puts(line, *arguments);
        else
            put_quoted(line, *arguments, batch);
    }
    bytes_puts(line, batch ? "\"" : "");
    if (line->failed)
        return ENOMEM;
    return batch && strpbrk(line->data, "%\r\n") ? EILSEQ : 0;
}

/* The interpreter is the system's own, whatever COMSPEC and the current folder hold. */
static int find_interpreter(wchar_t **out)
{
    static const wchar_t name[] = L"\\cmd.exe";
    if (!(*out = calloc(MAX_PATH + COUNT_OF(name), sizeof **out)))
        return ENOMEM;
    const UINT count = GetSystemDirectoryW(*out, MAX_PATH);
    if (!count || count >= MAX_PATH)
        return ENOENT;
    wmemcpy(*out + count, name, COUNT_OF(name));
    return 0;
}

/* cmd.exe takes a forward slash for the start of an option. */
int command_line_make(wchar_t **program, wchar_t **line, const char *const *words)
{
    *program = *line = NULL;
    char *path = strdup(words[0]);
    if (!path)
        return ENOMEM;
    for (char *slash = path; (slash = strchr(slash, '/'));)
        *slash = '\\';
    const bool batch = is_batch_file(path);
    struct bytes text = {0};
    int cause = put_words(&text, path, words + 1);
    if (!cause)
        cause = widen(line, text.data);
    if (!cause && wcslen(*line) > (batch ? MAX_BATCH_LINE : MAX_LINE))
        cause = E2BIG;
    if (!cause)
        cause = batch ? find_interpreter(program) : widen(program, path);
    bytes_free(&text);
    free(path);
    return cause;
}

/* The environment. Names have no case, and those of the drives' current folders start with '='. */

static int name_size(const wchar_t *entry)
{
    return *entry ? 1 + (int)wcscspn(entry + 1, L"=") : 0;
}

static int compare_names(const wchar_t *a, const wchar_t *b)
{
    return CompareStringOrdinal(a, name_size(a), b, name_size(b), TRUE) - CSTR_EQUAL;
}

static void append_entry(struct bytes *block, const wchar_t *entry)
{
    bytes_append(block, entry, (wcslen(entry) + 1) * sizeof *entry);
}

/* A block is entries in the order of their names, and then an empty one. This copies `old` to
 * `block`, with `change` in its place unless that is NULL. */
static void copy_block(struct bytes *block, const wchar_t *old, const wchar_t *change)
{
    bool due = change && change[name_size(change)];
    for (;; old += wcslen(old) + 1) {
        const int order = !change ? -1 : *old ? compare_names(old, change) : 1;
        if (due && order >= 0) {
            append_entry(block, change);
            due = false;
        }
        if (order)
            append_entry(block, old);
        if (!*old)
            return;
    }
}

static int apply_change(struct bytes *block, const char *change)
{
    wchar_t *wide;
    const int cause = block->failed ? ENOMEM : widen(&wide, change);
    if (cause)
        return cause;
    struct bytes old = *block;
    *block = (struct bytes){0};
    copy_block(block, (const wchar_t *)old.data, wide);
    bytes_free(&old);
    free(wide);
    return 0;
}

int environment_make(wchar_t **out, const char *const *changes)
{
    struct bytes block = {0};
    wchar_t *own = GetEnvironmentStringsW();
    *out = NULL;
    if (!own)
        return ENOMEM;
    copy_block(&block, own, NULL);
    FreeEnvironmentStringsW(own);
    int cause = 0;
    for (; !cause && changes && *changes; changes++)
        cause = apply_change(&block, *changes);
    append_entry(&block, L""); /* Even a block without entries ends with two zeros. */
    *out = (wchar_t *)block.data;
    return cause ? cause : block.failed ? ENOMEM : 0;
}
