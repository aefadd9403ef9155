/* What the program says to people, and how text reaches a terminal. */
#include <stdarg.h>
#include <stdlib.h>
#include <string.h>

#include "base/os/os.h"
#include "base/utf8.h"
#include "cli/cli.h"

bool cli_terminal(FILE *stream)
{
    const char *term = os_getenv("TERM");
    return os_is_terminal(stream) && !(term && !strcmp(term, "dumb"));
}

static bool takes_colour(FILE *stream)
{
    const char *no_colour = os_getenv("NO_COLOR");
    return cli_terminal(stream) && !(no_colour && *no_colour);
}

/* `text` is valid UTF-8, so a byte from 0x80 to 0x9f is a control only after 0xc2. */
static void append_inert(struct bytes *out, struct span text)
{
    const unsigned char *c = (const unsigned char *)text.data;
    size_t written = 0;
    for (size_t i = 0; i < text.size; i++) {
        bool c1 = c[i] == 0xc2 && c[i + 1] < 0xa0;
        if (!c1 && c[i] != 0x7f && (c[i] >= ' ' || c[i] == '\n' || c[i] == '\t'))
            continue;
        bytes_append(out, c + written, i - written);
        if (c[i] >= ' ')
            bytes_puts(out, "\xef\xbf\xbd");
        else if (c[i] != '\r')
            bytes_printf(out, "\xe2\x90%c", 0x80 + c[i]); /* its picture, from U+2400 */
        i += c1;
        written = i + 1;
    }
    bytes_append(out, c + written, text.size - written);
}

/* A console on Windows may garble a character that comes in parts, as the C library can send it. If
 * the one write fails, the stream's own attempt records that. */
static void write_at_once(FILE *stream, struct span text)
{
    const int fd = stream == stdout ? OS_STDOUT : stream == stderr ? OS_STDERR : OS_NO_FILE;
    if (fflush(stream) || os_write(fd, text.data, text.size))
        fwrite(text.data, 1, text.size, stream);
}

void cli_write(FILE *stream, struct span text, bool dim)
{
    if (!text.size)
        return;
    if (!os_is_terminal(stream)) {
        fwrite(text.data, 1, text.size, stream);
        return;
    }
    struct bytes valid = {0}, shown = {0};
    utf8_append_repaired(&valid, text);
    dim = dim && takes_colour(stream);
    bytes_puts(&shown, dim ? "\033[2m" : "");
    append_inert(&shown, bytes_span(&valid));
    bytes_puts(&shown, dim ? "\033[0m" : "");
    if (!valid.failed && !shown.failed)
        write_at_once(stream, bytes_span(&shown));
    bytes_free(&shown);
    bytes_free(&valid);
}

/* Writes a line of at most an error's length, which may quote anything, to standard error. */
static void write_line(const char *prefix, const char *format, va_list args, bool dim)
{
    struct trit_error line;
    char text[sizeof line.message];
    vsnprintf(text, sizeof text, format, args);
    error_set(&line, TRIT_OK, "%s%s", prefix, text);

    struct bytes valid = {0};
    struct span message = {line.message, strlen(line.message)};
    utf8_append_repaired(&valid, message);
    cli_write(stderr, valid.failed ? message : (struct span){valid.data, valid.size}, dim);
    fputc('\n', stderr);
    bytes_free(&valid);
}

static PRINTF_LIKE(1, 2) void complain(const char *format, ...)
{
    va_list args;
    va_start(args, format);
    write_line("trit: ", format, args, false);
    va_end(args);
}

void cli_note(const char *format, ...)
{
    va_list args;
    va_start(args, format);
    write_line("", format, args, true);
    va_end(args);
}

int cli_exit(int rc, const struct trit_error *err)
{
    if (!rc)
        return EXIT_OK;
    complain("%s", err->message);
    return EXIT_FAILED;
}

int cli_usage(const struct command *command, const char *format, ...)
{
    char text[512];
    va_list args;
    va_start(args, format);
    vsnprintf(text, sizeof text, format, args);
    va_end(args);
    complain("%s; see trit %s%s--help", text, command ? command->name : "", command ? " " : "");
    return EXIT_USAGE;
}

int cli_flush(struct trit_error *err)
{
    if (fflush(stdout))
        return fail(err, TRIT_E_IO, "standard output: %s", strerror(errno));
    if (ferror(stdout))
        return fail(err, TRIT_E_IO, "standard output: not all of it could be written");
    return 0;
}

int cli_print_json(const json_t *value, struct trit_error *err)
{
    struct bytes text = {0};
    json_print(&text, value, JSON_INDENT(2) | JSON_ENSURE_ASCII | JSON_REAL_PRECISION(9));
    int rc = text.failed ? fail_nomem(err) : 0;
    if (!rc)
        puts(text.data);
    bytes_free(&text);
    return rc;
}

/* Three significant digits, in the largest unit that leaves fewer than a thousand. */
static struct human scaled(uint64_t amount, double step, const char *const units[5])
{
    double value = (double)amount;
    size_t unit = 0;
    for (; value >= 999.5 && unit < 4; unit++)
        value /= step;
    int decimals = !unit || value >= 99.95 ? 0 : value >= 9.995 ? 1 : 2;
    struct human out;
    snprintf(out.text, sizeof out.text, "%.*f%s", decimals, value, units[unit]);
    return out;
}

struct human human_bytes(uint64_t bytes)
{
    return scaled(bytes, 1024, (const char *const[]){" B", " KiB", " MiB", " GiB", " TiB"});
}

struct human human_count(uint64_t count)
{
    return scaled(count, 1000, (const char *const[]){"", "K", "M", "B", "T"});
}

int cli_print_bytes(struct bytes *text, struct trit_error *err)
{
    int rc = text->failed ? fail_nomem(err) : 0;
    if (!rc)
        cli_write(stdout, bytes_span(text), false);
    bytes_free(text);
    return rc;
}
