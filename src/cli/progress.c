/* The progress bar. */
#include <string.h>

#include "base/os/os.h"
#include "cli/cli.h"

enum { BAR_CELLS = 24, MIN_BAR_CELLS = 8 };

/* Seconds before the first line, and between lines. */
static const double TERMINAL_DELAY = 0.15, TERMINAL_PERIOD = 0.1, LOG_DELAY = 5, LOG_PERIOD = 10;

static size_t terminal_columns(void)
{
    const size_t columns = os_terminal_columns(stderr);
    return columns ? columns : 80;
}

/* " 42%  99.1 MiB of 237 MiB, 11.2 MiB/s, 0:12 left" */
static void put_figures(struct bytes *out, const struct progress_bar *bar, double now)
{
    if (bar->total)
        bytes_printf(out, "%3d%%  ", (int)(100.0 * (double)bar->done / (double)bar->total));
    if (bar->unit != PROGRESS_BYTES)
        bytes_printf(out, "%zu of %zu %s", (size_t)bar->done, (size_t)bar->total,
                     bar->unit == PROGRESS_TOKENS ? "tokens" : "cases");
    else if (bar->total)
        bytes_printf(out, "%s of %s", human_bytes(bar->done).text, human_bytes(bar->total).text);
    else
        bytes_puts(out, human_bytes(bar->done).text);

    double rate = (double)(bar->done - bar->first) / (now - bar->started);
    if (now - bar->started < 1 || rate <= 0)
        return;
    if (bar->unit == PROGRESS_TOKENS)
        bytes_printf(out, ", %.1f tok/s", rate);
    else if (bar->unit == PROGRESS_BYTES)
        bytes_printf(out, ", %s/s", human_bytes((uint64_t)rate).text);
    if (bar->done < bar->total) {
        unsigned long long left = (unsigned long long)((double)(bar->total - bar->done) / rate);
        bytes_printf(out, ", %llu:%02llu left", left / 60, left % 60);
    }
}

/* The line must not wrap, or it could not be redrawn: the label gives way first, then the bar. */
static void draw(const struct progress_bar *bar, const char *figures)
{
    size_t width = terminal_columns() - 1;
    size_t tail = min_size(strlen(figures), width);
    size_t room = width - tail;
    size_t label = min_size(strlen(bar->label), room ? room - 1 : 0);
    room -= label ? label + 1 : 0;
    size_t cells = bar->total && room >= MIN_BAR_CELLS + 3 ? min_size(room - 3, BAR_CELLS) : 0;

    struct bytes line = {0};
    bytes_printf(&line, "\r%.*s%s", (int)label, bar->label, label ? " " : "");
    for (size_t i = 0; i < cells; i++) {
        bool full = (double)(i + 1) * (double)bar->total <= (double)cells * (double)bar->done;
        bytes_printf(&line, "%s%c%s", i ? "" : "[", full ? '=' : ' ', i + 1 < cells ? "" : "] ");
    }
    bytes_printf(&line, "%.*s\033[K", (int)tail, figures);
    if (!line.failed)
        fputs(line.data, stderr);
    bytes_free(&line);
}

static bool report(void *user, uint64_t done, uint64_t total)
{
    struct progress_bar *bar = user;
    double now = clock_seconds();
    if (!bar->started || done < bar->done || total != bar->total) {
        bar->started = now;
        bar->first = done;
    }
    bar->done = done;
    bar->total = total;

    bool terminal = cli_terminal(stderr);
    /* A first batch of tokens may take long, and no report comes until it ends. */
    bool at_once = terminal && bar->unit == PROGRESS_TOKENS;
    bool due = bar->visible
                   ? now - bar->drawn >= (terminal ? TERMINAL_PERIOD : LOG_PERIOD)
                   : at_once || now - bar->started >= (terminal ? TERMINAL_DELAY : LOG_DELAY);
    if (due) {
        struct bytes figures = {0};
        put_figures(&figures, bar, now);
        if (!figures.failed && terminal)
            draw(bar, figures.data);
        else if (!figures.failed)
            cli_note("%s: %s", bar->label, figures.data + strspn(figures.data, " "));
        bytes_free(&figures);
        bar->visible = true;
        bar->drawn = now;
    }
    return !os_interrupted();
}

struct trit_progress progress_bar_callback(struct progress_bar *bar)
{
    return (struct trit_progress){report, bar};
}

void progress_bar_end(struct progress_bar *bar)
{
    if (bar->visible && cli_terminal(stderr))
        fputs("\r\033[K", stderr);
    *bar = (struct progress_bar){.label = bar->label, .unit = bar->unit};
}

static void print_result(void *bar, const char *line)
{
    progress_bar_end(bar);
    cli_write(stdout, span_of(line), false);
    putchar('\n');
    fflush(stdout);
}

static void print_note(void *bar, const char *line)
{
    progress_bar_end(bar);
    cli_note("%s", line);
}

static void show(void *user, const char *label, enum progress_unit unit)
{
    struct progress_bar *bar = user;
    progress_bar_end(bar);
    *bar = (struct progress_bar){.label = label, .unit = unit};
}

struct console progress_bar_console(struct progress_bar *bar)
{
    return (struct console){
        {print_result, bar}, {print_note, bar}, show, progress_bar_callback(bar)};
}
