#include "text/reply/scan.h"

enum { RUN_LIMIT = 256 }; /* One gap, name or word has fewer bytes than this. */

static bool in_run(char symbol, char c)
{
    if (symbol == '*')
        return c && c != '<' && c != '>' && c != '\n';
    if (symbol == '@')
        return (c >= '0' && c <= '9') || ((c | 0x20) >= 'a' && (c | 0x20) <= 'z') || c == '_' ||
               c == '-' || c == '.';
    return is_blank(c);
}

static struct span unquote(struct span name)
{
    bool quoted = name.size >= 2 && (*name.data == '"' || *name.data == '\'') &&
                  name.data[name.size - 1] == *name.data;
    return quoted ? (struct span){name.data + 1, name.size - 2} : name;
}

static enum scan_match take_run(struct scan *s, char symbol, struct span *name)
{
    struct span run = {s->at, 0};
    for (; run.size < RUN_LIMIT && s->at < s->end && in_run(symbol, *s->at); s->at++)
        run.size++;
    if (run.size == RUN_LIMIT)
        return symbol == '~' ? MATCH_YES : MATCH_NO;
    if (scan_waits(s))
        return MATCH_LATER;
    if (symbol == ' ' || symbol == '~')
        return symbol == ' ' ? MATCH_YES : MATCH_NO;
    *name = unquote(span_trim(run));
    return name->size ? MATCH_YES : MATCH_NO;
}

static enum scan_match take_byte(struct scan *s, char byte)
{
    if (scan_waits(s))
        return MATCH_LATER;
    return s->at < s->end && *s->at++ == byte ? MATCH_YES : MATCH_NO;
}

static enum scan_match take_symbol(struct scan *s, char symbol, struct span *name)
{
    if (symbol == ' ' || symbol == '~' || symbol == '*' || symbol == '@')
        return take_run(s, symbol, name);
    if (symbol != '$' || scan_waits(s))
        return take_byte(s, symbol);
    return s->at == s->end && s->state == STREAM_ENDED ? MATCH_YES : MATCH_NO;
}

enum scan_match scan_take(struct scan *s, const char *const *patterns, struct span *name)
{
    for (; *patterns; patterns++) {
        struct scan look = *s;
        struct span found = {0};
        enum scan_match match = MATCH_YES;
        for (const char *symbol = *patterns; *symbol && match == MATCH_YES; symbol++)
            match =
                *symbol == '\\' ? take_byte(&look, *++symbol) : take_symbol(&look, *symbol, &found);
        if (match == MATCH_YES) {
            *s = look;
            if (name)
                *name = found;
        }
        if (match != MATCH_NO)
            return match;
    }
    return MATCH_NO;
}

enum scan_match scan_sees(const struct scan *s, const char *const *patterns)
{
    struct scan look = *s;
    return scan_take(&look, patterns, NULL);
}
