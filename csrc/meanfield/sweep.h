/* The monotone iteration of the expectations, in place: each uses the newest values of the others,
 * and is skipped while its row of q stands still. Any such order stays on its side of every
 * equilibrium, since each new value is an image of values that were on that side. */
#ifndef PTQL_SWEEP_H
#define PTQL_SWEEP_H

#include "meanfield/expectation.h"

typedef struct {
    const int32_t *offsets, *columns; /* W / gain, as compressed rows */
    const double *chances, *base, *shift;
    const int64_t *state;
    double gain, heading;
    double still; /* a row that has moved less than this is not worth an update */
    double *q;    /* the rows from which the expectations were last worked out */
    double *z, *row;
} sweeping;

/* Work out the row of a state anew, and return whether it has moved. */
PTQL_INLINE int refresh_row(const sweeping *s, ptrdiff_t state, ptrdiff_t actions) {
    double *kept = s->q + state * actions;
    int moved = 0;
    for (ptrdiff_t w = 0, pair = state * actions; w < actions; w++, pair++) {
        double sum = 0;
        for (int32_t k = s->offsets[pair]; k < s->offsets[pair + 1]; k++)
            sum += s->chances[k] * s->z[s->columns[k]];
        s->row[w] = s->base[pair] + s->gain * sum;
        moved |= fabs(s->row[w] - kept[w]) > s->still;
    }
    for (ptrdiff_t w = 0; moved && w < actions; w++) kept[w] = s->row[w];
    return moved;
}

/* Update the expectations of the even or the odd states, from `first` to before `last`, and return
 * their greatest advance. A block is updated at once, so it had better hold no neighbours. */
static double sweep(const perception *p, const sweeping *s, ptrdiff_t first, ptrdiff_t last,
                    int odd) {
    double most = 0, shift[BLOCK_ACTIONS], value[BLOCK_ACTIONS];
    const double *rows[BLOCK_ACTIONS];
    ptrdiff_t which[BLOCK_ACTIONS], full = block_rows(p);
    for (ptrdiff_t i = first, moved = 0; i < last;) {
        ptrdiff_t count = 0;
        for (; i < last && count < full; i++) {
            if ((s->state[i] & 1) != odd) continue;
            if (i == first || s->state[i] != s->state[i - 1])
                moved = refresh_row(s, s->state[i], p->actions) ||
                        (i && s->state[i] == s->state[i - 1]);
            rows[count] = s->q + s->state[i] * p->actions, shift[count] = s->shift[i];
            which[count] = i, count += moved;
        }
        expect_block(p, count, rows, shift, value, s->row, 0, NULL);
        for (ptrdiff_t k = 0; k < count; k++) {
            double advance = s->heading * (value[k] - s->z[which[k]]);
            if (advance > 0) s->z[which[k]] = value[k], most = greater(most, advance);
        }
    }
    return most;
}

#endif
