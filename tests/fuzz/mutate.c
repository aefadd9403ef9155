/* Mutates a field that holds JSON as a tree. Changing bytes at random mostly tests Jansson. */
#include "fuzz.h"

size_t LLVMFuzzerMutate(uint8_t *data, size_t size, size_t max_size);
size_t LLVMFuzzerCustomMutator(uint8_t *data, size_t size, size_t max_size, unsigned seed);

enum { MAX_PLACES = 1024, N_SPARES = 1024, MAX_STRING = 512 };

/* A member of an object, or with no key an item of an array. */
struct place {
    json_t *parent, *value;
    const char *key;
    size_t index;
};

struct places {
    struct place items[MAX_PLACES];
    size_t count;
};

/* Members of earlier inputs, to be grafted on later ones. */
static struct spare {
    char key[48], value[400];
} spares[N_SPARES];
static size_t n_spares;

static void list_places(struct places *list, json_t *parent)
{
    void *member = json_object_iter(parent);
    for (size_t i = 0; list->count < MAX_PLACES && (member || i < json_array_size(parent)); i++) {
        json_t *value = member ? json_object_iter_value(member) : json_array_get(parent, i);
        list->items[list->count++] = (struct place){parent, value, json_object_iter_key(member), i};
        list_places(list, value);
        member = json_object_iter_next(parent, member);
    }
}

static void keep_spare(struct place p, uint64_t *dice)
{
    struct spare s = {"", ""};
    if (!p.key || strlen(p.key) >= sizeof s.key ||
        json_dumpb(p.value, s.value, sizeof s.value, JSON_ENCODE_ANY) >= sizeof s.value)
        return;
    memcpy(s.key, p.key, strlen(p.key));
    spares[n_spares < N_SPARES ? n_spares++ : dice_roll(dice, N_SPARES)] = s;
}

static json_t *odd_value(uint64_t *dice)
{
    static const char *const VALUES[] = {
        "null",
        "true",
        "false",
        "\"\"",
        "\"\\u0000\"",
        "[]",
        "{}",
        "[[]]",
        "[{}]",
        "0",
        "1",
        "-1",
        "2",
        "0.5",
        "-0.0",
        "1e-300",
        "1e18",
        "1e300",
        "-1e300",
        "2147483648",
        "4294967296",
        "65536",
        "9223372036854775807",
        "-9223372036854775808",
    };
    return json_loads(VALUES[dice_roll(dice, COUNT_OF(VALUES))], JSON_DECODE_ANY | JSON_ALLOW_NUL,
                      NULL);
}

static json_t *changed_text(struct span text)
{
    uint8_t buffer[MAX_STRING];
    size_t size = min_size(text.size, sizeof buffer);
    memcpy(buffer, text.data, size);
    return json_text((char *)buffer, LLVMFuzzerMutate(buffer, size, sizeof buffer));
}

static json_t *changed_value(const json_t *value, uint64_t *dice)
{
    if (json_is_string(value))
        return changed_text(json_span(value));
    if (!json_is_number(value))
        return odd_value(dice);
    double x = json_number_value(value);
    double choices[] = {x + 1, x - 1, x * 2, x / 2, x * 10, x / 10, -x, x + 32, x - 32};
    x = choices[dice_roll(dice, COUNT_OF(choices))];
    return x > -1e18 && x < 1e18 && x == (double)(json_int_t)x ? json_integer((json_int_t)x)
                                                               : json_real(x);
}

/* Takes over the value; NULL removes what is there. */
static void replace(struct place p, json_t *value)
{
    if (p.key)
        value ? json_object_set_new(p.parent, p.key, value) : json_object_del(p.parent, p.key);
    else
        value ? json_array_set_new(p.parent, p.index, value) : json_array_remove(p.parent, p.index);
}

/* Takes over the value. */
static void add_beside(struct place p, const char *key, json_t *value)
{
    if (p.key)
        json_object_set_new(p.parent, key, value);
    else
        json_array_insert_new(p.parent, p.index, value);
}

static void change(struct place p, struct place other, uint64_t *dice)
{
    const struct spare *spare = &spares[dice_roll(dice, max_size(n_spares, 1))];
    json_t *key;
    switch (dice_roll(dice, 10)) {
    case 0:
        replace(p, NULL);
        break;
    case 1:
        replace(p, odd_value(dice));
        break;
    case 2:
        replace(p, json_deep_copy(other.value));
        break;
    case 3:
        add_beside(p, other.key ? other.key : "", json_deep_copy(other.value));
        break;
    case 4:
        key = changed_text(span_of(p.key && dice_roll(dice, 2) ? p.key : ""));
        add_beside(p, json_string_value(key), json_deep_copy(p.value));
        json_decref(key);
        break;
    case 5:
    case 6:
        add_beside(p, spare->key, json_loads(spare->value, JSON_DECODE_ANY, NULL));
        break;
    default:
        replace(p, changed_value(p.value, dice));
    }
}

/* Returns the field's new text, or NULL if it is no array or object. */
static char *mutate_field(struct span field, uint64_t *dice)
{
    static struct places list;
    json_t *root = json_loadb(field.data, field.size, JSON_ALLOW_NUL, NULL);
    list.count = 0;
    list_places(&list, root);
    char *text = NULL;
    if (list.count) {
        struct place p = list.items[dice_roll(dice, list.count)];
        keep_spare(list.items[dice_roll(dice, list.count)], dice);
        change(p, list.items[dice_roll(dice, list.count)], dice);
        text = json_dumps(root, JSON_COMPACT);
    }
    json_decref(root);
    return text;
}

size_t LLVMFuzzerCustomMutator(uint8_t *data, size_t size, size_t max_size, unsigned seed)
{
    uint64_t dice = seed;
    size_t chosen = dice_roll(&dice, size + 1), start = 0;
    struct span rest = {(const char *)data, size}, field = split_field(&rest);
    for (; rest.size && chosen >= size - rest.size; field = split_field(&rest))
        start = size - rest.size;

    char *text = dice_roll(&dice, 4) ? mutate_field(field, &dice) : NULL;
    struct span changed = span_of(text ? text : "");
    size_t after = size - start - field.size, total = start + changed.size + after;
    if (changed.size && total <= max_size) {
        memmove(data + start + changed.size, data + start + field.size, after);
        memcpy(data + start, changed.data, changed.size);
    } else {
        total = LLVMFuzzerMutate(data, size, max_size);
    }
    free(text);
    return total;
}
