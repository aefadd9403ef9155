/* The man page: assets/trit.1, with the commands and options in place of its marker. */
#include "base/asset.h"
#include "cli/help.h"
#include "cli/option_table.h"

extern const struct asset cli_assets[];

static const char MARKER[] = ".\\\" commands\n";

static void put_text(struct span text, FILE *out)
{
    for (size_t i = 0; i < text.size; i++) {
        const char c = text.data[i];
        const bool starts_line = !i || text.data[i - 1] == '\n';
        if (starts_line && (c == '.' || c == '\''))
            fputs("\\&", out);
        if (c == '`')
            fputs("\\(ga", out);
        else if (c == '\\')
            fputs("\\e", out);
        else
            fprintf(out, "%s%c", c == '-' ? "\\" : "", c);
    }
}

static void put_in_font(char font, const char *text, FILE *out)
{
    fprintf(out, "\\f%c", font);
    put_text(span_of(text), out);
    fputs("\\fR", out);
}

/* A bit for each command that takes the option. */
static unsigned takers_of(const struct option_spec *spec)
{
    unsigned takers = 0;
    for (unsigned i = 0; spec->help && commands[i]; i++)
        takers |= (unsigned)option_applies(spec, commands[i]) << i;
    return takers;
}

static void put_options(unsigned takers, FILE *out)
{
    for (const struct option_spec *spec = option_table; spec->names; spec++) {
        if (takers_of(spec) != takers)
            continue;
        fputs(".TP\n", out);
        put_in_font('B', spec->names, out);
        if (spec->value) {
            fputc(' ', out);
            put_in_font('I', spec->value, out);
        }
        fputc('\n', out);
        put_text(span_of(spec->help), out);
        fputs(".\n", out);
    }
}

/* Lines that are indented keep their layout. */
static void put_details(const char *text, FILE *out)
{
    for (size_t size; *text; text += size) {
        size = strcspn(text, "\n") + 1;
        fputs(*text == ' ' ? ".nf\n" : *text == '\n' ? ".PP" : "", out);
        put_text((struct span){text, size}, out);
        fputs(*text == ' ' ? ".fi\n" : "", out);
    }
}

static void put_command(const struct command *command, FILE *out)
{
    fprintf(out, ".SS trit %s", command->name);
    if (command->arguments) {
        fputc(' ', out);
        put_text(span_of(command->arguments), out);
    }
    fputc('\n', out);
    put_text(span_of(command->summary), out);
    fputs(".\n", out);
    if (command->details) {
        fputs(".PP\n", out);
        put_details(command->details, out);
    }
}

static void put_heading(unsigned takers, FILE *out)
{
    unsigned others = 0;
    for (unsigned i = 0; commands[i]; i++)
        others |= ~takers & 1U << i;
    fputs(".SS Of", out);
    if (!(others & (others - 1))) { /* one at most */
        fputs(others ? " every command but" : " every command\n", out);
        takers = others;
    }
    for (unsigned i = 0; commands[i]; i++) {
        if (!(takers >> i & 1))
            continue;
        const unsigned rest = takers >> i >> 1;
        fprintf(out, " %s%s", commands[i]->name, !rest ? "\n" : rest & (rest - 1) ? "," : " and");
    }
}

/* Each option stands once: under its command, or with those that the same commands share. */
static void put_commands(FILE *out)
{
    fputs(".SH COMMANDS\n", out);
    for (unsigned i = 0; commands[i]; i++) {
        put_command(commands[i], out);
        put_options(1U << i, out);
    }
    fputs(".SH SHARED OPTIONS\n", out);
    for (const struct option_spec *spec = option_table; spec->names; spec++) {
        const unsigned takers = takers_of(spec);
        const struct option_spec *first = option_table;
        while (takers_of(first) != takers)
            first++;
        if (first == spec && takers & (takers - 1)) {
            put_heading(takers, out);
            put_options(takers, out);
        }
    }
}

void help_manual(FILE *out)
{
    const char *frame = asset_find(cli_assets, "trit.1")->content.data;
    const char *marker = strstr(frame, MARKER);
    fprintf(out, ".TH TRIT 1 \"\" \"trit %s\"\n%.*s", trit_version(), (int)(marker - frame), frame);
    put_commands(out);
    fputs(marker + strlen(MARKER), out);
}
