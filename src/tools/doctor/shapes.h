/* The shapes of the models that the report times. */
#ifndef TRIT_TOOLS_DOCTOR_SHAPES_H
#define TRIT_TOOLS_DOCTOR_SHAPES_H

#include "model/placement/random_model.h"

enum known_shape { SHAPE_SMALL, SHAPE_2B, SHAPE_27B };

/* The small one reaches the 27B's kinds of kernel with a thousandth of its work. As in the
 * published files, the ternary packings are rotated and the 1-bit one is not. */
static inline struct model_shape known_shape(enum known_shape which, enum packing packing)
{
    static const struct model_shape shapes[] = {
        [SHAPE_SMALL] = {4, 1024, 512, 1024, 4, 2, 128, 2, 4, 128, .rotation = 512},
        [SHAPE_2B] = {24, 248320, 2048, 6144, 8, 2, 256, 16, 16, 128, .rotation = 512},
        [SHAPE_27B] = {64, 248320, 5120, 17408, 24, 4, 256, 16, 48, 128, .rotation = 1024},
    };
    struct model_shape shape = shapes[which];
    shape.packing = packing;
    shape.rotation = packing == PACK_Q1_0 ? 0 : shape.rotation;
    return shape;
}

#endif
