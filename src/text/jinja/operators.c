/* Arithmetic, and the operators that join, repeat and compare. */
#include <math.h>

#include "text/jinja/number.h"
#include "text/jinja/value.h"

static double to_real(struct value v)
{
    return v.kind == VALUE_REAL ? v.real : (double)v.integer;
}

static bool power_overflows(int64_t base, int64_t exponent, int64_t *out)
{
    for (*out = 1; exponent; exponent /= 2)
        if ((exponent % 2 && __builtin_mul_overflow(*out, base, out)) ||
            (exponent > 1 && __builtin_mul_overflow(base, base, &base)))
            return true;
    return false;
}

/* Division rounds down, so a remainder has the sign of the divisor. */
static bool division_overflows(enum operator op, int64_t a, int64_t b, int64_t *out)
{
    if (b == -1)
        return __builtin_mul_overflow(a, op == OP_MODULO ? 0 : -1, out);
    bool rounded_up = a % b && (a < 0) != (b < 0);
    *out = op == OP_MODULO ? a % b + rounded_up * b : a / b - rounded_up;
    return false;
}

static int64_t integer_arithmetic(struct vm *vm, enum operator op, int64_t a, int64_t b)
{
    int64_t result;
    bool overflow = op == OP_ADD        ? __builtin_add_overflow(a, b, &result)
                    : op == OP_SUBTRACT ? __builtin_sub_overflow(a, b, &result)
                    : op == OP_MULTIPLY ? __builtin_mul_overflow(a, b, &result)
                    : op == OP_POWER    ? power_overflows(a, b, &result)
                                        : division_overflows(op, a, b, &result);
    if (overflow)
        fail_integer_overflow(vm);
    return result;
}

static double real_division(enum operator op, double a, double b)
{
    double remainder = fmod(a, b), quotient = (a - remainder) / b;
    if (remainder != 0 && (remainder < 0) != (b < 0)) {
        remainder += b;
        quotient -= 1;
    }
    if (op == OP_MODULO)
        return copysign(remainder, b);
    return quotient != 0 ? round(quotient) : copysign(0, a / b);
}

static double real_arithmetic(struct vm *vm, enum operator op, double a, double b)
{
    switch (op) {
    case OP_ADD:
        return a + b;
    case OP_SUBTRACT:
        return a - b;
    case OP_MULTIPLY:
        return a * b;
    case OP_DIVIDE:
        return a / b;
    case OP_POWER:
        if (!isfinite(pow(a, b)))
            vm_unsupported(vm, "a power that is not a finite real number");
        return pow(a, b);
    default:
        vm_spend(vm, 128); /* fmod takes a turn for each bit between the two exponents */
        return real_division(op, a, b);
    }
}

static struct value arithmetic(struct vm *vm, enum operator op, struct value a, struct value b)
{
    if ((op == OP_DIVIDE || op == OP_FLOOR_DIVIDE || op == OP_MODULO) && !value_is_true(b))
        vm_error(vm, "division by zero");
    bool whole = value_is_integer(a) && value_is_integer(b) && op != OP_DIVIDE &&
                 (op != OP_POWER || b.integer >= 0);
    struct value result = whole ? value_integer(integer_arithmetic(vm, op, a.integer, b.integer))
                                : value_real(real_arithmetic(vm, op, to_real(a), to_real(b)));
    result.foreign = a.foreign || b.foreign;
    return result;
}

struct value value_sign(struct vm *vm, enum operator op, struct value v)
{
    if (!value_is_number(v))
        value_fail_type(vm, v, "a number");
    return arithmetic(vm, OP_MULTIPLY, v, value_integer(op == OP_SUBTRACT ? -1 : 1));
}

static struct value join_sequences(struct vm *vm, struct value a, struct value b)
{
    if (a.kind != VALUE_STRING) {
        list_extend(vm, &a.list, b.list);
        return a;
    }
    if (a.markup != b.markup) {
        a = value_escape(vm, a);
        b = value_escape(vm, b);
    }
    text_append(vm, &a.text, b.text);
    return a;
}

static struct value repeat_sequence(struct vm *vm, struct value v, int64_t times)
{
    if (v.kind == VALUE_STRING)
        return value_string_from(v, text_repeat(vm, v.text, times));
    struct list list = {0};
    for (int64_t i = 0; i < times && v.list.count; i++)
        list_extend(vm, &list, v.list);
    return value_list(v.kind, list);
}

static bool is_sequence(struct value v)
{
    return v.kind == VALUE_STRING || value_is_array(v);
}

static struct value calculate(struct vm *vm, enum operator op, struct value a, struct value b)
{
    static const char *const symbols[] = {"+", "-", "*", "/", "//", "%", "**"};
    if (value_is_number(a) && value_is_number(b))
        return arithmetic(vm, op, a, b);
    if (op == OP_ADD && a.kind == b.kind && is_sequence(a))
        return join_sequences(vm, a, b);
    if (op == OP_MULTIPLY && is_sequence(a) && value_is_integer(b))
        return repeat_sequence(vm, a, b.integer);
    if (op == OP_MULTIPLY && value_is_integer(a) && is_sequence(b))
        return repeat_sequence(vm, b, a.integer);
    if (op == OP_MODULO && a.kind == VALUE_STRING)
        return value_string(format_percent(vm, a, b));
    if (op == OP_SUBTRACT && (a.kind == VALUE_VIEW || b.kind == VALUE_VIEW))
        vm_unsupported(vm, "the difference of sets");
    if (a.kind == VALUE_UNDEFINED || b.kind == VALUE_UNDEFINED)
        value_fail_type(vm, a.kind == VALUE_UNDEFINED ? a : b, "a value");
    vm_error(vm, "cannot apply %s to %s and %s", symbols[op], value_kind_name(a),
             value_kind_name(b));
}

static struct value concatenate(struct vm *vm, struct value a, struct value b)
{
    struct text text = value_to_text(vm, a);
    text_append(vm, &text, value_to_text(vm, b));
    return value_string(text);
}

struct value value_operate(struct vm *vm, enum operator op, struct value a, struct value b)
{
    switch (op) {
    case OP_CONCAT:
        return concatenate(vm, a, b);
    case OP_EQUAL:
    case OP_NOT_EQUAL:
        return value_boolean(value_equals(vm, a, b) == (op == OP_EQUAL));
    case OP_LESS:
        return value_boolean(value_order(vm, a, b) & ORDER_LESS);
    case OP_LESS_EQUAL:
        return value_boolean(value_order(vm, a, b) & (ORDER_LESS | ORDER_EQUAL));
    case OP_GREATER:
        return value_boolean(value_order(vm, a, b) & ORDER_GREATER);
    case OP_GREATER_EQUAL:
        return value_boolean(value_order(vm, a, b) & (ORDER_GREATER | ORDER_EQUAL));
    case OP_IN:
    case OP_NOT_IN:
        return value_boolean(value_contains(vm, b, a) == (op == OP_IN));
    default:
        return calculate(vm, op, a, b);
    }
}
