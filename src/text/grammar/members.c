#include "text/grammar/members.h"

#include "text/grammar/json_text.h"

static void remember(struct machine *m, struct frame *f, struct frame member)
{
    member.seen = f->seen;
    member.count = members_seen(m, f) + 1;
    f->seen = machine_save(m, &member);
}

void remember_key(struct machine *m, struct frame *f, uint64_t hash)
{
    remember(m, f, (struct frame){.hash = hash});
    f->hash = 0;
}

bool key_was_seen(const struct machine *m, const struct frame *f, uint64_t hash)
{
    for (uint32_t i = f->seen; i; i = m->saved.items[i].seen)
        if (m->saved.items[i].hash == hash)
            return true;
    return false;
}

/* Returns how like the member is to the likest of the earlier ones and the listed keys. */
static enum likeness compare_with_all(struct machine *m, const struct frame *f)
{
    if (m->distinct.rule == f->rule && m->distinct.start == f->low)
        return LIKENESS_DIFFERENT;
    struct span text = {m->text + f->low, m->text_size - f->low};
    size_t most = LIKENESS_DIFFERENT;
    for (uint32_t i = f->seen; i; i = m->saved.items[i].seen) {
        const struct frame *member = &m->saved.items[i];
        struct span earlier = {m->text + member->low, member->high - member->low};
        if (earlier.size)
            most = max_size(most, json_text_compare(text, earlier));
    }
    for (size_t i = 0; f->rule->kind == RULE_OBJECT && i < f->rule->object.keys.count; i++)
        most = max_size(most, json_text_compare(text, f->rule->object.keys.items[i].text));
    if (most == LIKENESS_DIFFERENT)
        m->distinct = (struct distinct_member){f->rule, f->low, m->text_size};
    return (enum likeness)most;
}

void member_start(const struct machine *m, struct frame *f)
{
    f->compared = true;
    f->low = (uint32_t)m->text_size - 1;
}

bool member_is_undecided(struct machine *m, const struct frame *f)
{
    return compare_with_all(m, f) != LIKENESS_DIFFERENT;
}

bool member_end(struct machine *m, struct frame *f)
{
    if (compare_with_all(m, f) == LIKENESS_SAME)
        return false;
    remember(m, f, (struct frame){.low = f->low, .high = (uint32_t)m->text_size - 1});
    f->low = 0;
    return true;
}
