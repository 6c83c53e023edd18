/* The arithmetic that ties a learner's numbers to the free parameters, and its reverse derivative.
 * Each operation writes the register with its own index, from earlier ones. */
#ifndef PTQL_FITTING_TIES_H
#define PTQL_FITTING_TIES_H

#include "lanes.h"

enum { PARAMETER, CONSTANT, ADD, SUBTRACT, MULTIPLY, DIVIDE, POWER };
enum { MOST_OPERATIONS = 256 };

typedef struct {
    int64_t code, left, right; /* `left` is also the index of a parameter or a constant */
} operation;

typedef struct {
    const operation *operations;
    const double *constants;
    ptrdiff_t count;
} ties;

PTQL_INLINE void run_ties(const ties *t, const lanes *point, lanes *registers) {
    for (ptrdiff_t i = 0; i < t->count; i++) {
        operation o = t->operations[i];
        double *out = registers[i];
        if (o.code == PARAMETER) EACH_LANE out[l] = point[o.left][l];
        else if (o.code == CONSTANT) EACH_LANE out[l] = t->constants[o.left];
        else {
            const double *a = registers[o.left], *b = registers[o.right];
            if (o.code == ADD) EACH_LANE out[l] = a[l] + b[l];
            else if (o.code == SUBTRACT) EACH_LANE out[l] = a[l] - b[l];
            else if (o.code == MULTIPLY) EACH_LANE out[l] = a[l] * b[l];
            else if (o.code == DIVIDE) EACH_LANE out[l] = a[l] / b[l];
            else EACH_LANE out[l] = ptql_exp2(b[l] * ptql_log2(ptql_greater(a[l], 1e-300)));
        }
    }
}

/* `by` holds the derivatives by the registers that were used, and 0 elsewhere. */
PTQL_INLINE void reverse_ties(const ties *t, const lanes *registers, lanes *by, lanes *gradient) {
    for (ptrdiff_t i = t->count - 1; i >= 0; i--) {
        operation o = t->operations[i];
        if (o.code == PARAMETER) EACH_LANE gradient[o.left][l] = by[i][l];
        if (o.code == PARAMETER || o.code == CONSTANT) continue;
        const double *a = registers[o.left], *b = registers[o.right], *out = registers[i];
        lanes by_a, by_b;
        if (o.code == ADD) EACH_LANE by_a[l] = 1, by_b[l] = 1;
        else if (o.code == SUBTRACT) EACH_LANE by_a[l] = 1, by_b[l] = -1;
        else if (o.code == MULTIPLY) EACH_LANE by_a[l] = b[l], by_b[l] = a[l];
        else if (o.code == DIVIDE) EACH_LANE by_a[l] = 1 / b[l], by_b[l] = -out[l] / b[l];
        else EACH_LANE {
            double base = ptql_greater(a[l], 1e-300);
            by_a[l] = b[l] * out[l] / base, by_b[l] = out[l] * natural_log(base);
        }
        EACH_LANE by[o.left][l] += by[i][l] * by_a[l];
        EACH_LANE by[o.right][l] += by[i][l] * by_b[l];
    }
}

#endif
