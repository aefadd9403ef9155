/* The values of a template, which behave as Python's do. All but namespaces are immutable.
 *
 * value.c and compare.c are mutually recursive, since a dictionary finds a key by comparing values,
 * and values may be dictionaries. */
#ifndef TRIT_TEXT_JINJA_VALUE_H
#define TRIT_TEXT_JINJA_VALUE_H

#include "text/jinja/jinja.h"
#include "text/jinja/text.h"

enum value_kind {
    VALUE_ABSENT, /* an argument that was not given; templates never see it */
    VALUE_UNDEFINED,
    VALUE_NONE,
    VALUE_BOOLEAN,
    VALUE_INTEGER,
    VALUE_REAL,
    VALUE_STRING,
    VALUE_LIST,
    VALUE_TUPLE,
    VALUE_RANGE,
    VALUE_VIEW,      /* what a mapping's keys(), values() and items() give */
    VALUE_GENERATOR, /* what map, select and the like give: always true, and with no length */
    VALUE_DICT,
    VALUE_NAMESPACE,
    VALUE_LOOP,
    VALUE_MACRO,
    VALUE_FUNCTION,
};

/* Starts zeroed. Item i is items[i * step], so a slice is a view. With no `items` it is the
 * integer first + i * step. */
struct list {
    const struct value *items;
    size_t count;
    int64_t step;
    union {
        struct list_buffer *buffer; /* if not NULL, it may have room to grow into */
        int64_t first;
    };
};

/* In the order of insertion. */
struct dict {
    struct value *keys, *values;
    size_t count, capacity;
};

struct generator {
    struct list items;
    bool used;
};

struct value {
    enum value_kind kind;
    bool
        foreign; /* from the user, so its printed form is marked; strings have marks of their own */
    bool markup; /* a string that went through `safe` or `escape`: `+` escapes the other side */
    bool big;    /* a real that stands for an integer past 64 bits, and is printed as `digits` */
    union {
        struct span name; /* what it is that is undefined */
        int64_t integer;  /* booleans too */
        struct {
            double real;
            const char *digits;
        };
        struct text text;
        struct list list; /* tuples, ranges and views too */
        struct generator *generator;
        struct dict *dict; /* namespaces too */
        struct loop *loop;
        struct {
            const struct jinja_node *node;
            size_t scope_id;
        } macro;
        struct {
            const struct builtin *builtin;
            const struct value *self; /* NULL unless it is a method */
        } function;
    };
};

static inline struct value value_undefined(struct span name)
{
    return (struct value){.kind = VALUE_UNDEFINED, .name = name};
}

static inline struct value value_none(void)
{
    return (struct value){.kind = VALUE_NONE};
}

static inline struct value value_boolean(bool truth)
{
    return (struct value){.kind = VALUE_BOOLEAN, .integer = truth};
}

static inline struct value value_integer(int64_t integer)
{
    return (struct value){.kind = VALUE_INTEGER, .integer = integer};
}

static inline struct value value_real(double real)
{
    return (struct value){.kind = VALUE_REAL, .real = real};
}

static inline struct value value_string(struct text text)
{
    return (struct value){.kind = VALUE_STRING, .text = text};
}

/* A string made from `origin`, which stays markup if that was. */
static inline struct value value_string_from(struct value origin, struct text text)
{
    return (struct value){.kind = VALUE_STRING, .markup = origin.markup, .text = text};
}

static inline struct value value_list(enum value_kind kind, struct list list)
{
    return (struct value){.kind = kind, .list = list};
}

static inline bool value_is_integer(struct value v)
{
    return v.kind == VALUE_INTEGER || v.kind == VALUE_BOOLEAN;
}

static inline bool value_is_number(struct value v)
{
    return value_is_integer(v) || v.kind == VALUE_REAL;
}

static inline bool value_is_array(struct value v)
{
    return v.kind == VALUE_LIST || v.kind == VALUE_TUPLE;
}

/* Whether an optional argument was given as something other than none. */
static inline bool value_is_given(struct value v)
{
    return v.kind != VALUE_ABSENT && v.kind != VALUE_NONE;
}

/* value.c */

struct value value_generator(struct vm *vm, struct list items);
struct value value_new_dict(struct vm *vm, enum value_kind kind);
struct value value_from_json(struct vm *vm, json_t *json, bool foreign,
                             const struct jinja_input *input);

/* With its article, for messages. */
const char *value_kind_name(struct value v);
/* "expected WHAT, not a list", or "x is undefined". */
_Noreturn void value_fail_type(struct vm *vm, struct value v, const char *expected);
int64_t value_need_integer(struct vm *vm, struct value v);
struct text value_need_string(struct vm *vm, struct value v);

bool value_is_true(struct value v);
size_t value_length(struct vm *vm, struct value v);
/* What a loop over the value yields. */
struct list value_items(struct vm *vm, struct value v);

struct list list_of(const struct value *items, size_t count);
struct value list_at(struct list list, size_t index);
/* Other copies of *list stay as they are. */
void list_append(struct vm *vm, struct list *list, struct value item);
void list_extend(struct vm *vm, struct list *list, struct list tail);

/* NULL if the key is not there. */
const struct value *dict_find(struct vm *vm, const struct dict *dict, struct value key);
void dict_set(struct vm *vm, struct dict *dict, struct value key, struct value value);
/* (key, value) tuples. */
struct list dict_pairs(struct vm *vm, const struct dict *dict);

/* compare.c */

enum order { ORDER_LESS = 1, ORDER_EQUAL = 2, ORDER_GREATER = 4, ORDER_NONE = 8 /* NaN */ };

bool value_equals(struct vm *vm, struct value a, struct value b);
enum order value_order(struct vm *vm, struct value a, struct value b);
bool value_contains(struct vm *vm, struct value container, struct value item);
/* Fails unless the value can be a mapping's key. */
void value_check_hashable(struct vm *vm, struct value v);
/* `items` in the order of `keys`, one for each. The sort is stable. */
struct list list_sort(struct vm *vm, struct list items, struct list keys, bool reverse);

/* operators.c */

enum operator{
    OP_ADD,
    OP_SUBTRACT,
    OP_MULTIPLY,
    OP_DIVIDE,
    OP_FLOOR_DIVIDE,
    OP_MODULO,
    OP_POWER,
    OP_CONCAT,
    OP_EQUAL,
    OP_NOT_EQUAL,
    OP_LESS,
    OP_LESS_EQUAL,
    OP_GREATER,
    OP_GREATER_EQUAL,
    OP_IN,
    OP_NOT_IN,
};

struct value value_operate(struct vm *vm, enum operator op, struct value a, struct value b);
/* Unary OP_ADD or OP_SUBTRACT. */
struct value value_sign(struct vm *vm, enum operator op, struct value v);

/* access.c */

/* v.name and v[key]. Each falls back on the other, and then on undefined. */
struct value value_attribute(struct vm *vm, struct value v, struct span name);
struct value value_item(struct vm *vm, struct value v, struct value key);

/* slice.c */

bool value_is_indexed(struct value v);
struct text text_characters_between(struct vm *vm, struct text text, size_t start, size_t count);
/* A bound that is left out is none. */
struct value value_slice(struct vm *vm, struct value v, struct value start, struct value stop,
                         struct value step);

/* print.c */

/* Python's str and repr. */
struct text value_to_text(struct vm *vm, struct value v);
void value_put_repr(struct vm *vm, struct text *out, struct value v);
/* The value as markup, with HTML's special characters escaped unless it was markup before. */
struct value value_escape(struct vm *vm, struct value v);
/* Appends `text` with some characters replaced: `escape` returns NULL for the rest, and may build
 * its result in `buffer`. */
enum { ESCAPE_SIZE = 24 };
void text_put_escaped(struct vm *vm, struct text *out, struct text text,
                      const char *(*escape)(int32_t c, char buffer[ESCAPE_SIZE]));

/* format.c */

/* format % arguments */
struct text format_percent(struct vm *vm, struct value format, struct value arguments);

#endif
