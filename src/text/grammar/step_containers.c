/* Reads arrays, objects, and the parameters of a call in the XML format. */
#include <string.h>

#include "text/grammar/machine.h"
#include "text/grammar/members.h"

enum phase {
    BEFORE_OPENING,
    BEFORE_FIRST,
    BEFORE_NEXT, /* A comma has been read. */
    IN_LISTED_KEY,
    IN_OTHER_KEY,
    AFTER_NAMED_KEY, /* `high` tells which of the rule's named keys it is. */
    AFTER_KEY,
    BEFORE_VALUE,
    AFTER_VALUE,
};

enum { INDENT = 4, AFTER_NEWLINE = 2 };

static void move_on(struct frame *f, enum phase phase)
{
    f->phase = phase;
    f->at = 0;
    f->space = 0;
}

static void emit_at(struct machine *m, struct frame f, enum phase phase)
{
    move_on(&f, phase);
    machine_emit(m, &f);
}

/* What arrays and objects share */

/* A gap is one space, or a newline and the indentation of its level. */
static bool take_space(struct frame *f, uint8_t byte)
{
    if (!f->space && (byte == ' ' || byte == '\n')) {
        f->space = byte == ' ' ? 1 : AFTER_NEWLINE;
        return true;
    }
    return (byte == ' ' || byte == '\t') && f->space >= AFTER_NEWLINE &&
           f->space++ < AFTER_NEWLINE + INDENT * f->depth;
}

/* Reads the brackets, commas and gaps. Returns true if the byte should instead start a member. */
static bool step_between(struct machine *m, struct frame f, uint8_t byte, const char *brackets,
                         bool may_close, bool (*may_grow)(struct machine *, const struct frame *))
{
    if (f.phase == BEFORE_OPENING) {
        f.depth++;
        if (byte == (uint8_t)brackets[0])
            emit_at(m, f, BEFORE_FIRST);
    } else if (byte == (uint8_t)brackets[1]) {
        if (f.phase != BEFORE_NEXT && may_close)
            machine_leave(m, &f);
    } else if (byte == ',') {
        if (f.phase == AFTER_VALUE && !f.space && may_grow(m, &f))
            emit_at(m, f, BEFORE_NEXT);
    } else if (take_space(&f, byte)) {
        if (f.phase != AFTER_VALUE || may_close)
            machine_emit(m, &f);
    } else {
        return f.phase != AFTER_VALUE;
    }
    return false;
}

bool member_may_repeat(struct machine *m, const struct frame *f)
{
    bool unique = f->rule->kind == RULE_ARRAY && f->rule->array.unique;
    bool named = f->rule->kind == RULE_OBJECT && f->rule->object.n_named;
    if ((unique && f->low) || (named && f->phase == AFTER_NAMED_KEY))
        return member_is_undecided(m, f);
    /* An array that is short of its minimum is known to have a new item left. */
    return f->phase == BEFORE_NEXT && (named || (unique && f->count >= f->rule->array.min));
}

bool is_between_members(const struct frame *f)
{
    return (f->rule->kind == RULE_ARRAY || f->rule->kind == RULE_OBJECT) &&
           f->phase != IN_LISTED_KEY && f->phase != IN_OTHER_KEY;
}

/* Arrays */

static bool array_may_grow(struct machine *m, const struct frame *f)
{
    (void)m;
    const struct array_rule *rule = &f->rule->array;
    return f->count < rule->max && frame_has_room(f, array_item(rule, f->count)->height);
}

void step_array(struct machine *m, struct frame f, uint8_t byte)
{
    const struct array_rule *rule = &f.rule->array;
    if (f.low && !(byte && strchr(",] \n", byte) && member_end(m, &f)))
        return;
    if (!step_between(m, f, byte, "[]", f.count >= rule->min, array_may_grow) ||
        !array_may_grow(m, &f))
        return;
    const struct shape *item = array_item(rule, f.count++);
    move_on(&f, AFTER_VALUE);
    if (rule->unique)
        member_start(m, &f);
    machine_enter(m, &f, item, byte);
}

/* Keys. After one has been read, `low` is its index, or past the last if it is not listed. */

/* Whether an optional key would leave room for the required ones. */
static bool has_spare_key(const struct machine *m, const struct frame *f)
{
    const struct object_rule *rule = &f->rule->object;
    return members_seen(m, f) + (rule->n_required - f->count) < rule->max;
}

static bool has_enough_keys(const struct machine *m, const struct frame *f)
{
    const struct object_rule *rule = &f->rule->object;
    return f->count == rule->n_required && members_seen(m, f) >= rule->min;
}

static bool may_take_any(const struct machine *m, const struct frame *f, size_t low, size_t high)
{
    const struct object_rule *rule = &f->rule->object;
    bool spare = has_spare_key(m, f);
    for (size_t i = low; i < high; i++) {
        const struct word *key = &rule->keys.items[i];
        if (key->required && rule->ordered
                ? key->rank == f->count
                : (key->required || spare) && frame_has_room(f, key->then->height) &&
                      !key_was_seen(m, f, key->hash))
            return true;
    }
    return false;
}

static bool may_take_other(const struct machine *m, const struct frame *f,
                           const struct shape *values)
{
    return values && frame_has_room(f, values->height) && has_spare_key(m, f);
}

/* Returns true if the byte ends the key; any other reading it emits. */
static bool take_listed_key(struct machine *m, struct frame *f, uint8_t byte)
{
    const struct words *keys = &f->rule->object.keys;
    if (!frame_narrow(f, keys, byte) || !may_take_any(m, f, f->low, f->high))
        return false;
    const struct word *key = &keys->items[f->low];
    if (key->text.size > f->at) {
        machine_emit(m, f);
        return false;
    }
    f->count += key->required;
    remember_key(m, f, key->hash);
    return true;
}

/* A key that is not listed must differ from those that are, however it is spelled. */
static bool end_other_key(struct machine *m, struct frame *f)
{
    const struct words *keys = &f->rule->object.keys;
    for (size_t i = 0; i < keys->count; i++)
        if (keys->items[i].hash == f->hash)
            return false;
    if (key_was_seen(m, f, f->hash))
        return false;
    f->low = (uint32_t)keys->count;
    remember_key(m, f, f->hash);
    return true;
}

static const struct shape *value_of_key(const struct frame *f)
{
    const struct object_rule *rule = &f->rule->object;
    if (f->low < rule->keys.count)
        return rule->keys.items[f->low].then;
    return rule->extra ? rule->extra : rule->named[f->high].values;
}

/* Objects */

static bool object_may_grow(struct machine *m, const struct frame *f)
{
    const struct object_rule *rule = &f->rule->object;
    for (size_t i = 0; i < rule->n_named; i++)
        if (may_take_other(m, f, rule->named[i].values))
            return true;
    return may_take_other(m, f, rule->extra) || may_take_any(m, f, 0, rule->keys.count);
}

static void start_key(struct machine *m, struct frame f, uint8_t byte)
{
    const struct object_rule *rule = &f.rule->object;
    if (byte != '"')
        return;
    if (may_take_other(m, &f, rule->extra))
        emit_at(m, f, IN_OTHER_KEY);
    for (uint32_t i = 0; i < rule->n_named; i++) {
        struct frame next = f;
        move_on(&next, AFTER_NAMED_KEY);
        member_start(m, &next);
        next.high = i;
        if (may_take_other(m, &f, rule->named[i].values))
            machine_enter(m, &next, rule->named[i].names, byte);
    }
    move_on(&f, IN_LISTED_KEY);
    take_listed_key(m, &f, byte);
}

static void step_other_key(struct machine *m, struct frame f, uint8_t byte)
{
    if (byte == '"' && !f.reader.phase) {
        if (end_other_key(m, &f))
            emit_at(m, f, AFTER_KEY);
        return;
    }
    uint32_t code;
    enum char_reader_result result = char_reader_feed(&f.reader, byte, false, &code);
    if (result == CHAR_READ_WHOLE)
        f.hash = hash_more(f.hash, code);
    if (result != CHAR_READ_INVALID)
        machine_emit(m, &f);
}

bool key_room(const struct frame *f, struct text_room *out)
{
    *out = (struct text_room){.characters = UNBOUNDED};
    return f->rule->kind == RULE_OBJECT && f->phase == IN_OTHER_KEY && !f->reader.phase;
}

static void step_value(struct machine *m, struct frame f, uint8_t byte)
{
    if (byte == ' ' && take_space(&f, byte)) {
        machine_emit(m, &f);
        return;
    }
    move_on(&f, AFTER_VALUE);
    machine_enter(m, &f, value_of_key(&f), byte);
}

void step_object(struct machine *m, struct frame f, uint8_t byte)
{
    switch (f.phase) {
    case IN_LISTED_KEY:
        if (take_listed_key(m, &f, byte))
            emit_at(m, f, AFTER_KEY);
        break;
    case IN_OTHER_KEY:
        step_other_key(m, f, byte);
        break;
    case AFTER_NAMED_KEY:
        if (byte == ':' && member_end(m, &f)) {
            f.low = (uint32_t)f.rule->object.keys.count;
            emit_at(m, f, BEFORE_VALUE);
        }
        break;
    case AFTER_KEY:
        if (byte == ':')
            emit_at(m, f, BEFORE_VALUE);
        break;
    case BEFORE_VALUE:
        step_value(m, f, byte);
        break;
    default:
        f.compared |= f.rule->object.n_named > 0;
        if (step_between(m, f, byte, "{}", has_enough_keys(m, &f), object_may_grow))
            start_key(m, f, byte);
    }
}

/* Parameters. The frame's depth counts the object that they stand for only while in one of them. */

bool parameters_are_whole(const struct machine *m, const struct frame *f)
{
    return f->phase == BEFORE_OPENING && has_enough_keys(m, f);
}

/* The mask is quick for a frame that stands in a string, so the value starts at once. */
static void await_parameter(struct machine *m, struct frame f)
{
    move_on(&f, AFTER_VALUE);
    machine_await(m, &f, value_of_key(&f));
}

static bool is_name_byte(uint8_t byte)
{
    uint8_t lower = byte | 0x20;
    return (lower >= 'a' && lower <= 'z') || (byte >= '0' && byte <= '9') || byte == '_' ||
           byte == '-' || byte == '.';
}

static void step_other_name(struct machine *m, struct frame f, uint8_t byte)
{
    size_t at = f.at++, tag = strlen(PARAMETER_OPEN);
    if (at < tag) {
        if (byte == (uint8_t)PARAMETER_OPEN[at])
            machine_emit(m, &f);
    } else if (is_name_byte(byte)) {
        f.hash = hash_more(f.hash, byte);
        machine_emit(m, &f);
    } else if (byte == '>' && at > tag && end_other_key(m, &f)) {
        emit_at(m, f, AFTER_KEY);
    }
}

static void step_closing_tag(struct machine *m, struct frame f, uint8_t byte)
{
    if (byte != (uint8_t)XML_VALUE_CLOSE[f.at++])
        return;
    if (!XML_VALUE_CLOSE[f.at]) {
        f.depth--;
        move_on(&f, BEFORE_OPENING);
    }
    machine_emit(m, &f);
}

void step_parameters(struct machine *m, struct frame f, uint8_t byte)
{
    switch (f.phase) {
    case BEFORE_OPENING:
        f.depth++;
        f.phase = IN_OTHER_KEY;
        if (may_take_other(m, &f, f.rule->object.extra))
            step_other_name(m, f, byte);
        f.phase = IN_LISTED_KEY;
        take_listed_key(m, &f, byte);
        break;
    case IN_LISTED_KEY:
        if (take_listed_key(m, &f, byte))
            await_parameter(m, f);
        break;
    case IN_OTHER_KEY:
        step_other_name(m, f, byte);
        break;
    case AFTER_KEY:
        if (byte == '\n')
            await_parameter(m, f);
        break;
    default:
        step_closing_tag(m, f, byte);
    }
}
