#include "cli/editor.h"

#include <histedit.h>
#include <locale.h>
#include <stdlib.h>
#include <string.h>
#include <wchar.h>

#include "base/file.h"
#include "base/os/os.h"
#include "cli/outfile.h"
#include "cli/state.h"

enum { HISTORY_ENTRIES = 1000, HISTORY_ENTRY_LIMIT = 16 << 10 };

/* Between these two requests, a terminal puts marks around what is pasted. */
#define MARK_PASTES "\033[?2004h"
#define UNMARK_PASTES "\033[?2004l"
#define PASTE_START "\033[200~"
#define PASTE_END L"\033[201~"

struct editor {
    EditLine *line;
    History *history;
    char *history_path; /* NULL: the history is not saved */
    FILE *screen;
    bool continues; /* the line before ended in a backslash */
    bool abandoned; /* by Ctrl-C */
};

/* History */

/* Reads the file afresh, since another chat may have added to it. */
static void load_history(struct editor *e)
{
    HistEvent event;
    if (!e->history_path || os_access(e->history_path, OS_READ))
        return;
    history(e->history, &event, H_CLEAR);
    history(e->history, &event, H_LOAD, e->history_path);
}

/* Writes the format that H_LOAD reads, since macOS's libedit can save only to a path. */
static void print_history(History *all, FILE *out)
{
    HistEvent entry;
    fputs("_HiStOrY_V2_\n", out);
    for (int next = H_LAST; history(all, &entry, next) >= 0; next = H_PREV) {
        for (const unsigned char *c = (const unsigned char *)entry.str; *c; c++)
            fprintf(out, *c <= ' ' || *c == '\\' ? "\\%03o" : "%c", *c);
        fputc('\n', out);
    }
}

static void save_history(struct editor *e)
{
    struct trit_error err;
    struct outfile file;
    os_make_parents(e->history_path, OS_PRIVATE);
    int rc = outfile_open(&file, e->history_path, OS_PRIVATE, &err);
    if (!rc)
        print_history(e->history, file.stream);
    if (outfile_close(&file, rc, &err)) {
        cli_note("note: the history is not saved: %s", err.message);
        free(e->history_path);
        e->history_path = NULL;
    }
}

static void remember(struct editor *e, const struct bytes *message)
{
    HistEvent event;
    if (message->failed || !message->size || message->size > HISTORY_ENTRY_LIMIT)
        return;
    load_history(e);
    history(e->history, &event, H_ENTER, message->data);
    if (e->history_path)
        save_history(e);
}

/* Keys */

static unsigned char insert_newline(EditLine *line, wint_t key)
{
    (void)key;
    return el_winsertstr(line, L"\n") ? CC_ERROR : CC_REFRESH;
}

/* Inserts all that comes before the closing mark, so that no pasted character acts as a key. */
static unsigned char insert_paste(EditLine *line, wint_t key)
{
    (void)key;
    const size_t mark = sizeof PASTE_END - sizeof(wchar_t);
    struct bytes text = {0}; /* of wide characters */
    wchar_t c, previous = 0;
    while (!text.failed && el_wgetc(line, &c) == 1) {
        if (c && !(c == L'\n' && previous == L'\r'))
            bytes_append(&text, c == L'\r' ? L"\n" : &c, sizeof c);
        previous = c;
        if (text.size >= mark && !memcmp(text.data + text.size - mark, PASTE_END, mark)) {
            bytes_truncate(&text, text.size - mark);
            break;
        }
    }
    bytes_append(&text, L"", sizeof c);
    bool inserted = !text.failed && !el_winsertstr(line, (const wchar_t *)(void *)text.data);
    bytes_free(&text);
    return inserted ? CC_REFRESH : CC_ERROR;
}

/* Ctrl-C is read as a key: as a signal it is lost if it comes between two reads. */
static unsigned char abandon(EditLine *line, wint_t key)
{
    (void)key;
    struct editor *e;
    el_get(line, EL_CLIENTDATA, &e);
    e->abandoned = true;
    return CC_EOF;
}

static const char *prompt(EditLine *line)
{
    struct editor *e;
    el_get(line, EL_CLIENTDATA, &e);
    return e->continues ? ". " : "> ";
}

static void configure(struct editor *e)
{
    static const char *const keys[][2] = {
        {PASTE_START, "trit-paste"},   {"\033\r", "trit-newline"},
        {"\033\n", "trit-newline"},    {"^R", "em-inc-search-prev"},
        {"^W", "ed-delete-prev-word"}, {"\033[3~", "ed-delete-next-char"},
        {"\033[1;5C", "em-next-word"}, {"\033[1;5D", "ed-prev-word"},
        {"\t", "ed-insert"},           {"^C", "trit-abandon"},
    };
    el_set(e->line, EL_CLIENTDATA, e);
    el_set(e->line, EL_PROMPT, prompt);
    el_set(e->line, EL_EDITOR, "emacs");
    el_set(e->line, EL_SIGNAL, 1); /* restores the terminal, and follows its size */
    el_set(e->line, EL_SETTY, "-d", "-icrnl", "-inlcr", NULL); /* else CR and LF are swapped */
    el_set(e->line, EL_SETTY, "-d", "-intr", NULL);
    el_set(e->line, EL_HIST, history, e->history);
    el_wset(e->line, EL_ADDFN, L"trit-paste", L"Insert pasted text", insert_paste);
    el_wset(e->line, EL_ADDFN, L"trit-newline", L"Insert a line break", insert_newline);
    el_wset(e->line, EL_ADDFN, L"trit-abandon", L"Drop the message", abandon);
    for (size_t i = 0; i < COUNT_OF(keys); i++)
        el_set(e->line, EL_BIND, keys[i][0], keys[i][1], NULL);
}

/* The editor */

/* Android has had nl_langinfo() only since its version 8. */
static bool locale_is_utf8(void)
{
    wchar_t euro;
    return mbrtowc(&euro, "\xe2\x82\xac", 3, &(mbstate_t){0}) == 3 && euro == 0x20ac;
}

/* Models read and write UTF-8, whatever the locale says. */
static void use_utf8(void)
{
    static const char *const locales[] = {"", "C.UTF-8", "en_US.UTF-8"};
    for (size_t i = 0; i < COUNT_OF(locales); i++)
        if (setlocale(LC_CTYPE, locales[i]) && locale_is_utf8())
            return;
    cli_note("note: this system has no UTF-8 locale, so only ASCII can be typed");
}

int editor_open(struct editor **out, struct trit_error *err)
{
    struct editor *e = calloc(1, sizeof *e);
    if (!e)
        return fail_nomem(err);
    use_utf8();
    e->screen = os_is_terminal(stdout) ? stdout : stderr;
    e->line = el_init("trit", stdin, e->screen, stderr);
    e->history = history_init();
    if (!e->line || !e->history) {
        editor_close(e);
        return fail_nomem(err);
    }
    HistEvent event;
    history(e->history, &event, H_SETSIZE, HISTORY_ENTRIES);
    history(e->history, &event, H_SETUNIQUE, 1);
    e->history_path = state_path("history");
    load_history(e);
    configure(e);
    *out = e;
    return 0;
}

void editor_close(struct editor *e)
{
    if (e->line)
        el_end(e->line);
    if (e->history)
        history_end(e->history);
    free(e->history_path);
    free(e);
}

static void tell_terminal(struct editor *e, const char *request)
{
    if (cli_terminal(e->screen))
        fputs(request, e->screen);
    fflush(e->screen);
}

/* Appends one line, without its ending. */
static bool read_line(struct editor *e, struct bytes *message)
{
    int count;
    el_set(e->line, EL_PREP_TERM, 1); /* before the prompt shows, or a quick key is lost */
    tell_terminal(e, MARK_PASTES);
    const char *line = el_gets(e->line, &count);
    tell_terminal(e, UNMARK_PASTES);
    if (!line || count <= 0) {
        fputc('\n', e->screen);
        return false;
    }
    size_t size = strlen(line);
    size -= size && line[size - 1] == '\n';
    e->continues = size && line[size - 1] == '\\';
    bytes_append(message, line, size - e->continues);
    bytes_puts(message, e->continues ? "\n" : "");
    return true;
}

bool editor_read(struct editor *e, struct bytes *message)
{
    bytes_free(message);
    bytes_puts(message, "");
    os_clear_interrupt();
    e->continues = e->abandoned = false;
    do {
        if (!read_line(e, message)) {
            bytes_truncate(message, 0);
            return e->abandoned || os_interrupted();
        }
    } while (e->continues);
    os_clear_interrupt(); /* one that did not end the line must not stop its reply */
    remember(e, message);
    return true;
}
