/* Numbers as Python reads and writes them, whatever the locale. */
#ifndef TRIT_TEXT_JINJA_NUMBER_H
#define TRIT_TEXT_JINJA_NUMBER_H

#include "text/jinja/vm.h"

enum { REAL_TEXT_SIZE = 48 };

/* 0 to 15, or 16 for what is not a digit. */
int digit_value(char c);
/* The end of the digits at `at`, which may have single underscores between them. */
size_t digits_end(struct span text, size_t at, int base);

/* Both take an optional sign, and return false unless the whole of `text` is a number. */
bool integer_parse(struct vm *vm, struct span text, int base, int64_t *out);
bool real_parse(struct vm *vm, struct span text, double *out);

/* The fewest digits that read back as `x`. */
void real_format(struct vm *vm, double x, char out[REAL_TEXT_SIZE]);

_Noreturn void fail_integer_overflow(struct vm *vm);

#endif
