#include "text/jinja/lexer.h"

#include "base/utf8.h"

struct lexer {
    struct vm *vm;
    struct text source; /* followed by a NUL, so that one byte of look-ahead is always safe */
    size_t at;
    struct lexeme **tail;
};

/* Drops a byte order mark and one last line end, and makes every other line end "\n". */
static struct text normalize(struct vm *vm, struct span source)
{
    if (source.size > JINJA_MAX_SOURCE)
        vm_error(vm, "longer than the limit of %d bytes", JINJA_MAX_SOURCE);
    size_t valid = utf8_valid_prefix(source);
    if (valid < source.size)
        vm_fail(vm, TRIT_E_FORMAT, "not valid UTF-8 at byte %zu; save it as UTF-8", valid);
    struct text text = text_of_span(source);
    char *out = vm_alloc(vm, 1, source.size + 1);
    size_t size = 0;
    for (size_t i = text_has_at(text, 0, text_of("\xef\xbb\xbf")) ? 3 : 0; i < text.size; i++) {
        if (text.data[i] != '\r')
            out[size++] = text.data[i];
        else if (!text_has_at(text, i, text_of("\r\n")))
            out[size++] = '\n';
    }
    if (size && out[size - 1] == '\n')
        out[--size] = '\0';
    return text_of_span((struct span){out, size});
}

static bool looking_at(const struct lexer *l, const char *string)
{
    return text_has_at(l->source, l->at, text_of(string));
}

static void move_to(struct lexer *l, size_t end)
{
    for (; l->at < end; l->at++)
        l->vm->line += l->source.data[l->at] == '\n';
}

static size_t space_end(const struct lexer *l, size_t at)
{
    for (size_t next = at; at < l->source.size && char_is_space(text_next(l->source, &next));)
        at = next;
    return at;
}

/* Adds the lexeme from here to `end`, and moves there. */
static struct lexeme *emit(struct lexer *l, enum lexeme_kind kind, size_t end)
{
    struct lexeme *lexeme = vm_new(l->vm, struct lexeme);
    lexeme->kind = kind;
    lexeme->line = l->vm->line;
    lexeme->spelling = text_span(text_part(l->source, l->at, end));
    *l->tail = lexeme;
    l->tail = &lexeme->next;
    move_to(l, end);
    return lexeme;
}

static bool is_sign(char c)
{
    return c == '-' || c == '+';
}

/* Where the text before the tag at `tag` ends. A "-" takes all white space off it. Without a "+",
 * a block or comment that is first on its line takes its indentation (lstrip_blocks). */
static size_t text_end(const struct lexer *l, size_t tag)
{
    const char *source = l->source.data;
    size_t end = l->at + text_strip(l->vm, text_part(l->source, l->at, tag), NULL, SIDE_RIGHT).size;
    if (source[tag + 2] == '-')
        return end;
    if (source[tag + 2] == '+' || source[tag + 1] == '{')
        return tag;
    size_t line = tag;
    while (line > end && source[line - 1] != '\n')
        line--;
    return line == 0 || source[line - 1] == '\n' ? line : tag;
}

static void lex_text(struct lexer *l, size_t tag)
{
    size_t end = tag < l->source.size ? text_end(l, tag) : tag;
    if (end > l->at)
        emit(l, LEXEME_TEXT, end);
    move_to(l, tag);
}

/* The end of a closing delimiter at `at`, or 0 if there is none. With "-" it takes all the white
 * space after it. Without "+", that of a block or comment takes a line end (trim_blocks). */
static size_t closer_end(const struct lexer *l, size_t at, const char *closer)
{
    char sign = l->source.data[at];
    bool output = closer[0] == '}';
    at += sign == '-' || (sign == '+' && !output);
    if (!text_has_at(l->source, at, text_of(closer)))
        return 0;
    at += 2;
    if (sign == '-')
        return space_end(l, at);
    return at + (sign != '+' && !output && l->source.data[at] == '\n');
}

static size_t opener_end(const struct lexer *l, size_t tag)
{
    return tag + 2 + is_sign(l->source.data[tag + 2]);
}

static void lex_comment(struct lexer *l)
{
    size_t start = opener_end(l, l->at);
    size_t closer = text_find(l->vm, l->source, start, text_of("#}"));
    if (closer == TEXT_NOT_FOUND)
        vm_syntax_error(l->vm, "a comment is never closed");
    closer -= closer > start && is_sign(l->source.data[closer - 1]);
    move_to(l, closer_end(l, closer, "#}"));
}

/* If the tag at `tag` holds just `word`, the offset of its closing delimiter; otherwise 0. */
static size_t bare_tag(const struct lexer *l, size_t tag, const char *word)
{
    size_t at = space_end(l, opener_end(l, tag));
    if (l->source.data[tag + 1] != '%' || !text_has_at(l->source, at, text_of(word)))
        return 0;
    at = space_end(l, at + strlen(word));
    return closer_end(l, at, "%}") ? at : 0;
}

static void lex_raw(struct lexer *l, size_t closer)
{
    /* This is the one tag that keeps the line end after it. */
    move_to(l, l->source.data[closer] == '%' ? closer + 2 : closer_end(l, closer, "%}"));
    for (size_t tag = l->at;
         (tag = text_find(l->vm, l->source, tag, text_of("{%"))) != TEXT_NOT_FOUND; tag += 2) {
        closer = bare_tag(l, tag, "endraw");
        if (closer) {
            lex_text(l, tag);
            move_to(l, closer_end(l, closer, "%}"));
            return;
        }
    }
    vm_syntax_error(l->vm, "'raw' has no 'endraw'");
}

static bool is_digit(char c)
{
    return c >= '0' && c <= '9';
}

static bool starts_name(char c)
{
    return (c >= 'a' && c <= 'z') || (c >= 'A' && c <= 'Z') || c == '_';
}

static void lex_symbol(struct lexer *l)
{
    static const char *const pairs[] = {"//", "**", "==", "!=", "<=", ">="};
    size_t end = l->at;
    int32_t c = text_next(l->source, &end);
    for (size_t i = 0; i < COUNT_OF(pairs); i++)
        end += looking_at(l, pairs[i]);
    if (c >= 0x80)
        vm_unsupported(l->vm, "the character U+%04X outside a string", (unsigned)c);
    emit(l, LEXEME_SYMBOL, end);
}

static void lex_one(struct lexer *l)
{
    size_t end = l->at;
    char c = l->source.data[end];
    if (starts_name(c)) {
        while (starts_name(l->source.data[end]) || is_digit(l->source.data[end]))
            end++;
        emit(l, LEXEME_NAME, end);
    } else if (is_digit(c) || c == '\'' || c == '"') {
        struct value v = (is_digit(c) ? literal_number : literal_string)(l->vm, l->source, &end);
        emit(l, LEXEME_LITERAL, end)->value = v;
    } else {
        lex_symbol(l);
    }
}

static void lex_tag(struct lexer *l)
{
    bool output = looking_at(l, "{{");
    const char *closer = output ? "}}" : "%}";
    size_t line =
        emit(l, output ? LEXEME_OUTPUT_OPEN : LEXEME_TAG_OPEN, opener_end(l, l->at))->line;
    for (size_t braces = 0;; lex_one(l)) { /* inside a mapping, "}}" is two braces */
        move_to(l, space_end(l, l->at));
        if (l->at == l->source.size) {
            l->vm->line = line;
            vm_syntax_error(l->vm, "a tag has no closing '%s'", closer);
        }
        size_t end = braces ? 0 : closer_end(l, l->at, closer);
        if (end) {
            emit(l, output ? LEXEME_OUTPUT_CLOSE : LEXEME_TAG_CLOSE, end)->spelling =
                text_span(text_of(closer));
            return;
        }
        braces += looking_at(l, "{");
        braces -= braces && looking_at(l, "}");
    }
}

static size_t next_tag(const struct lexer *l)
{
    size_t at = l->at;
    for (const char *s = l->source.data; at < l->source.size; at++)
        if (s[at] == '{' && (s[at + 1] == '{' || s[at + 1] == '%' || s[at + 1] == '#'))
            break;
    return at;
}

const struct lexeme *jinja_lex(struct vm *vm, struct span source)
{
    struct lexeme *first;
    struct lexer l = {.vm = vm, .source = normalize(vm, source), .tail = &first};
    vm->line = 1;
    for (lex_text(&l, next_tag(&l)); l.at < l.source.size; lex_text(&l, next_tag(&l))) {
        size_t raw = bare_tag(&l, l.at, "raw");
        if (raw && l.source.data[raw] != '+')
            lex_raw(&l, raw);
        else if (looking_at(&l, "{#"))
            lex_comment(&l);
        else
            lex_tag(&l);
    }
    struct lexeme *end = emit(&l, LEXEME_END, l.at);
    end->next = end;
    return first;
}
