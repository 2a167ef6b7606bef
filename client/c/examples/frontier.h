// What a client must know of Frontier to walk in it: two values, laid out as the schema says, and the step.

#ifndef FRONTIER_H
#define FRONTIER_H

#include "worldmesh.h"

typedef struct {
    double x, y, z;
    double yaw;
    uint64_t jumps;
} Motion;

typedef struct {
    double heading;
    double pace;
} Controls;

static inline double on_map(double metres) {
    return metres < -512 ? -512 : metres > 512 ? 512 : metres;
}

// The same arithmetic as the server's, in the same order, so that the two agree to the last bit.
static inline void advance(Motion *motion, double heading, double distance_m) {
    double x, z;
    worldmesh_direction(heading, &x, &z);
    motion->x = on_map(motion->x + x * distance_m);
    motion->z = on_map(motion->z + z * distance_m);
    motion->yaw = heading;
}

static inline void step(void *context, void *state, const void *input) {
    const Controls *controls = (const Controls *)input;
    (void)context;
    advance((Motion *)state, controls->heading, controls->pace * 0.2);
}

#endif
