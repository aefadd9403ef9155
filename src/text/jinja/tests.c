/* What can follow `is`. */
#include "text/jinja/builtins.h"

#define KIND(name) (1 << VALUE_##name)

/* An undefined value passes for all three, since it answers to everything. */
enum {
    SEQUENCE = KIND(UNDEFINED) | KIND(STRING) | KIND(LIST) | KIND(TUPLE) | KIND(RANGE) | KIND(DICT),
    ITERABLE = SEQUENCE | KIND(VIEW) | KIND(GENERATOR) | KIND(LOOP),
    CALLABLE = KIND(UNDEFINED) | KIND(LOOP) | KIND(MACRO) | KIND(FUNCTION),
};

static struct value test_kind(struct vm *vm, const struct call *call)
{
    (void)vm;
    return value_boolean(call->variant & (1 << call->self.kind));
}

static struct value test_boolean(struct vm *vm, const struct call *call)
{
    (void)vm;
    return value_boolean(call->self.kind == VALUE_BOOLEAN && call->self.integer == call->variant);
}

static struct value test_operator(struct vm *vm, const struct call *call)
{
    return value_operate(vm, call->variant, call->self, call->arg[0]);
}

static struct value test_remainder(struct vm *vm, const struct call *call)
{
    struct value divisor = call->arg[0].kind == VALUE_ABSENT ? value_integer(2) : call->arg[0];
    struct value remainder = value_operate(vm, OP_MODULO, call->self, divisor);
    return value_boolean(value_equals(vm, remainder, value_integer(call->variant)));
}

static struct value test_sameas(struct vm *vm, const struct call *call)
{
    struct value a = call->self, b = call->arg[0];
    if (a.kind == b.kind && a.kind != VALUE_NONE && a.kind != VALUE_BOOLEAN)
        vm_unsupported(vm, "the identity of %s", value_kind_name(a));
    return value_boolean(a.kind == b.kind && value_equals(vm, a, b));
}

#define OPERATOR(name, op)                                             \
    {                                                                  \
        name, test_operator, {"other"}, .required = 1, .variant = (op) \
    }

const struct builtin jinja_tests[] = {
    {"boolean", test_kind, .variant = KIND(BOOLEAN)},
    {"callable", test_kind, .variant = CALLABLE},
    {"defined", test_kind, .variant = ~KIND(UNDEFINED)},
    {"divisibleby", test_remainder, {"num"}, .required = 1},
    {"even", test_remainder, .variant = 0},
    {"false", test_boolean, .variant = false},
    {"float", test_kind, .variant = KIND(REAL)},
    {"integer", test_kind, .variant = KIND(INTEGER)},
    {"iterable", test_kind, .variant = ITERABLE},
    {"mapping", test_kind, .variant = KIND(DICT)},
    {"none", test_kind, .variant = KIND(NONE)},
    {"number", test_kind, .variant = KIND(BOOLEAN) | KIND(INTEGER) | KIND(REAL)},
    {"odd", test_remainder, .variant = 1},
    {"sameas", test_sameas, {"other"}, .required = 1},
    {"sequence", test_kind, .variant = SEQUENCE},
    {"string", test_kind, .variant = KIND(STRING)},
    {"true", test_boolean, .variant = true},
    {"undefined", test_kind, .variant = KIND(UNDEFINED)},
    OPERATOR("in", OP_IN),
    OPERATOR("==", OP_EQUAL),
    OPERATOR("eq", OP_EQUAL),
    OPERATOR("equalto", OP_EQUAL),
    OPERATOR("!=", OP_NOT_EQUAL),
    OPERATOR("ne", OP_NOT_EQUAL),
    OPERATOR("<", OP_LESS),
    OPERATOR("lt", OP_LESS),
    OPERATOR("lessthan", OP_LESS),
    OPERATOR("<=", OP_LESS_EQUAL),
    OPERATOR("le", OP_LESS_EQUAL),
    OPERATOR(">", OP_GREATER),
    OPERATOR("gt", OP_GREATER),
    OPERATOR("greaterthan", OP_GREATER),
    OPERATOR(">=", OP_GREATER_EQUAL),
    OPERATOR("ge", OP_GREATER_EQUAL),
    {0},
};
