/* Runs a grammar's rules over bytes. A byte turns a reading into none, one or several, and only
 * into readings that can be completed.
 *
 * Values nest, so machine.c and step_containers.c are mutually recursive: an array or an object
 * calls machine_enter, which steps the rules of its member. step_scalars.c calls neither. */
#ifndef TRIT_TEXT_GRAMMAR_MACHINE_H
#define TRIT_TEXT_GRAMMAR_MACHINE_H

#include "text/grammar/readings.h"

/* machine.c */

/* Stacks the readings that follow from the current ones, and returns whether there are any. */
bool machine_advance(struct machine *m, uint8_t byte);
/* Whether the text may end with this reading. */
bool machine_may_end(const struct machine *m, const struct frame *f);
/* Whether the reading may yet turn out to repeat an item or a key. */
bool machine_may_repeat(struct machine *m, const struct frame *f);

/* Gives the byte to a value of the shape, after which `next` goes on. */
void machine_enter(struct machine *m, const struct frame *next, const struct shape *shape,
                   uint8_t byte);
/* Does the same, but waits for the value's first byte. */
void machine_await(struct machine *m, const struct frame *next, const struct shape *shape);

/* A step emits what follows from the byte within the rule. A rule that no byte of its own closes
 * also says whether it is whole, so that the byte may belong to what follows it. */

/* step_scalars.c */

void step_string(struct machine *m, struct frame f, uint8_t byte);
bool string_is_whole(const struct frame *f);
bool string_room(const struct frame *f, struct text_room *out);
void step_number(struct machine *m, struct frame f, uint8_t byte);
bool number_is_whole(const struct frame *f);
/* Whether further digits could only be zeros that pad a fraction. */
bool number_is_settled(const struct frame *f);

/* step_containers.c */

void step_array(struct machine *m, struct frame f, uint8_t byte);
void step_object(struct machine *m, struct frame f, uint8_t byte);
void step_parameters(struct machine *m, struct frame f, uint8_t byte);
bool parameters_are_whole(const struct machine *m, const struct frame *f);
bool key_room(const struct frame *f, struct text_room *out);
/* Whether the frame is an array or object whose present or next member may repeat an earlier one.
 */
bool member_may_repeat(struct machine *m, const struct frame *f);
/* Whether the frame is an array or object, and not within a key. */
bool is_between_members(const struct frame *f);

#endif
