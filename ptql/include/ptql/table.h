/* The Q table. Each state's actions are kept sorted by value, best first, so the actions that
 * can win under noise are the first few, and an update seldom moves anything. */
#ifndef PTQL_TABLE_H
#define PTQL_TABLE_H

#include "arithmetic.h"

#define PTQL_ACTION_BITS 20
#define PTQL_MAX_ACTIONS ((1 << PTQL_ACTION_BITS) - 1)

typedef struct {
    double value; /* -inf for an unavailable action */
    uint64_t tag; /* visits << PTQL_ACTION_BITS | action */
} ptql_entry;

/* A row lies between two sentinels, +inf and -inf. The first holds the available count, and in its
 * high half 1 + the action that was last taken in the state, or 0. */
#define PTQL_TABLE_ENTRIES(states, actions) ((size_t)(states) * ((size_t)(actions) + 2))

PTQL_INLINE ptql_entry *ptql_row(ptql_entry *table, ptrdiff_t actions, ptrdiff_t state) {
    return table + state * (actions + 2) + 1;
}

PTQL_INLINE ptrdiff_t ptql_row_size(const ptql_entry *row) { return (uint32_t)row[-1].tag; }

PTQL_INLINE ptrdiff_t ptql_last_action(const ptql_entry *row) {
    return (ptrdiff_t)(row[-1].tag >> 32) - 1;
}

PTQL_INLINE void ptql_set_last_action(ptql_entry *row, ptrdiff_t action) {
    row[-1].tag = (uint64_t)(action + 1) << 32 | (uint32_t)row[-1].tag;
}

PTQL_INLINE ptrdiff_t ptql_action_of(const ptql_entry *entry) {
    return (ptrdiff_t)(entry->tag & PTQL_MAX_ACTIONS);
}

PTQL_INLINE uint64_t ptql_visits(uint64_t tag) { return tag >> PTQL_ACTION_BITS; }

/* The tag after one more visit. */
PTQL_INLINE uint64_t ptql_visited(uint64_t tag) { return tag + ((uint64_t)1 << PTQL_ACTION_BITS); }

/* Ties go by action, so the order follows from the values alone and need not be saved. */
PTQL_INLINE int ptql_precedes(const ptql_entry *a, const ptql_entry *b) {
    return a->value > b->value || (a->value == b->value && ptql_action_of(a) < ptql_action_of(b));
}

/* `values` are finite or -inf; `visits` may be NULL. */
PTQL_INLINE void ptql_load_row(ptql_entry *row, ptrdiff_t actions, const double *values,
                               const int64_t *visits) {
    ptrdiff_t i, j, gap = 1;
    row[-1].value = HUGE_VAL, row[-1].tag = 0;
    row[actions].value = -HUGE_VAL, row[actions].tag = 0;
    for (i = 0; i < actions; i++) {
        row[i].value = values[i];
        row[i].tag = (visits ? (uint64_t)visits[i] << PTQL_ACTION_BITS : 0) | (uint64_t)i;
        row[-1].tag += values[i] > -HUGE_VAL;
    }
    while (gap < actions / 9) gap = 3 * gap + 1; /* Shell's sort, since qsort may allocate */
    for (; gap > 0; gap /= 3)
        for (i = gap; i < actions; i++) {
            ptql_entry moving = row[i];
            for (j = i; j >= gap && ptql_precedes(&moving, row + j - gap); j -= gap)
                row[j] = row[j - gap];
            row[j] = moving;
        }
}

/* A table's arrays in row order: Q, the visits, and each state's last action or -1. All but `q` may
 * be NULL. */
PTQL_OUTLINE void ptql_load_table(ptql_entry *table, ptrdiff_t states, ptrdiff_t actions,
                                  const double *q, const int64_t *visits, const int32_t *last) {
    for (ptrdiff_t s = 0; s < states; s++) {
        ptql_entry *row = ptql_row(table, actions, s);
        ptql_load_row(row, actions, q + s * actions, visits ? visits + s * actions : NULL);
        if (last) ptql_set_last_action(row, last[s]);
    }
}

PTQL_OUTLINE void ptql_save_table(ptql_entry *table, ptrdiff_t states, ptrdiff_t actions, double *q,
                                  int64_t *visits, int32_t *last) {
    for (ptrdiff_t s = 0; s < states; s++) {
        const ptql_entry *row = ptql_row(table, actions, s);
        for (const ptql_entry *entry = row; entry < row + actions; entry++) {
            q[s * actions + ptql_action_of(entry)] = entry->value;
            if (visits) visits[s * actions + ptql_action_of(entry)] =
                (int64_t)ptql_visits(entry->tag);
        }
        if (last) last[s] = (int32_t)ptql_last_action(row);
    }
}

/* NULL if the action is unavailable. */
PTQL_INLINE ptql_entry *ptql_find(ptql_entry *row, ptrdiff_t action) {
    for (; row->value > -HUGE_VAL; row++)
        if (ptql_action_of(row) == action) return row;
    return NULL;
}

/* Move an entry to its place. Returns where the entry that was at `watched` now is. */
PTQL_INLINE ptql_entry *ptql_settle(ptql_entry *entry, ptql_entry *watched) {
    ptql_entry moving = *entry, *place = entry;
    for (; ptql_precedes(&moving, place - 1); place--) place[0] = place[-1];
    for (; ptql_precedes(place + 1, &moving); place++) place[0] = place[1];
    *place = moving;
    if (watched == entry) return place;
    return watched + (place <= watched && watched < entry) - (entry < watched && watched <= place);
}

/* Give an entry a new value and count the visit, keeping `*watched` on its own entry of the same
 * table. Returns 0, and changes nothing, if the value is not finite. */
PTQL_INLINE int ptql_store(ptql_entry *entry, double value, ptql_entry **watched) {
    /* The sentinels make this false for NaN and both infinities. */
    int in_order = entry[-1].value > value && value > entry[1].value;
    if (PTQL_RARELY(!in_order) && !(fabs(value) < HUGE_VAL)) return 0;
    entry->value = value, entry->tag = ptql_visited(entry->tag);
    if (PTQL_RARELY(!in_order)) *watched = ptql_settle(entry, *watched);
    return 1;
}

#endif
