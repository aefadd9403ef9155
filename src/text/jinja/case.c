/* Letter case, with the mappings of Python's str that are not one character to one. */
#include <utf8proc.h>

#include "text/jinja/text.h"

enum { DOTTED_I = 0x130, DOT_ABOVE = 0x307, SIGMA = 0x3a3, FINAL_SIGMA = 0x3c2, MAX_FOLD = 4 };

static bool is_cased(int32_t c)
{
    utf8proc_category_t category = utf8proc_category(c);
    return category == UTF8PROC_CATEGORY_LU || category == UTF8PROC_CATEGORY_LL ||
           category == UTF8PROC_CATEGORY_LT || c == 0xaa || c == 0xba ||
           utf8proc_tolower(c) != utf8proc_toupper(c);
}

static bool is_case_ignorable(int32_t c)
{
    utf8proc_category_t category = utf8proc_category(c);
    return category == UTF8PROC_CATEGORY_MN || category == UTF8PROC_CATEGORY_ME ||
           category == UTF8PROC_CATEGORY_CF || category == UTF8PROC_CATEGORY_LM ||
           category == UTF8PROC_CATEGORY_SK || c == '\'' || c == '.' || c == ':' || c == 0xb7 ||
           c == 0x387 || c == 0x2018 || c == 0x2019;
}

static bool has_cased_neighbour(struct text text, size_t at, enum text_side side)
{
    while (side == SIDE_LEFT ? at > 0 : at < text.size) {
        int32_t c = side == SIDE_LEFT ? text_previous(text, &at) : text_next(text, &at);
        if (!is_case_ignorable(c))
            return is_cased(c);
    }
    return false;
}

static void put_lower(struct vm *vm, struct text *out, struct text text, size_t start)
{
    bool foreign = text_is_foreign_at(text, start);
    size_t end = start;
    int32_t c = text_next(text, &end);
    bool ends_word = c == SIGMA && has_cased_neighbour(text, start, SIDE_LEFT) &&
                     !has_cased_neighbour(text, end, SIDE_RIGHT);
    text_put_char(vm, out, ends_word ? FINAL_SIGMA : utf8proc_tolower(c), foreign);
    if (c == DOTTED_I)
        text_put_char(vm, out, DOT_ABOVE, foreign);
}

/* A letter whose capital is several letters, such as the sharp s, folds to the same several. */
static size_t expand(int32_t c, int32_t out[MAX_FOLD])
{
    if (c >= 0x80 && utf8proc_category(c) != UTF8PROC_CATEGORY_LU) {
        utf8proc_ssize_t count = utf8proc_decompose_char(c, out, MAX_FOLD, UTF8PROC_CASEFOLD, NULL);
        if (count > 1 && count <= MAX_FOLD)
            return (size_t)count;
    }
    out[0] = c;
    return 1;
}

static void put_upper(struct vm *vm, struct text *out, int32_t c, bool foreign)
{
    int32_t letters[MAX_FOLD];
    size_t count = expand(c, letters);
    for (size_t i = 0; i < count; i++)
        text_put_char(vm, out, utf8proc_toupper(letters[i]), foreign);
}

static void put_title(struct vm *vm, struct text *out, int32_t c, bool foreign)
{
    int32_t letters[MAX_FOLD];
    if (expand(c, letters) > 1)
        vm_unsupported(vm, "the title case of U+%04X", (unsigned)c);
    text_put_char(vm, out, utf8proc_totitle(c), foreign);
}

struct text text_change_case(struct vm *vm, struct text text, enum text_case how)
{
    struct text out = text_of("");
    bool starts_word = how != CASE_LOWER;
    for (size_t at = 0; at < text.size;) {
        size_t start = at;
        int32_t c = text_next(text, &at);
        if (how == CASE_UPPER)
            put_upper(vm, &out, c, text_is_foreign_at(text, start));
        else if (starts_word)
            put_title(vm, &out, c, text_is_foreign_at(text, start));
        else
            put_lower(vm, &out, text, start);
        starts_word = how == CASE_TITLE && !is_cased(c);
    }
    return out;
}
