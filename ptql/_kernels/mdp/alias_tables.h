/* Draw an MDP's outcomes in constant time, by Walker's alias method. */
#ifndef PTQL_ALIAS_TABLES_H
#define PTQL_ALIAS_TABLES_H

#include "ptql/random.h"

/* next[0] below the threshold, else next[1]. A terminated outcome is stored as ~state. */
typedef struct {
    uint32_t threshold;
    int32_t next[2];
} alias_cell;

typedef struct {
    uint32_t first, count;
    double reward;
} alias_row;

/* A third of the size, for models where cell i of every row has state i in next[0]. */
typedef struct {
    uint16_t threshold, alias; /* the threshold's leading bits */
} short_cell;

typedef struct {
    const short_cell *short_cells; /* NULL unless every pair can lead to every state */
    const alias_row *rows;      /* one for each pair */
    const alias_cell *cells;    /* one for each outcome */
    const double *cell_rewards; /* two for each cell; NULL if rewards depend on the pair alone */
    const alias_cell *starts;   /* the initial distribution */
    const int32_t *open_states; /* the state of each available pair */
    const uint32_t *state_cells; /* where each state's cells begin; NULL unless worth prefetching */
    uint64_t start_count, open_count;
    uint64_t even_count; /* the number of outcomes of every pair, or 0 if that varies */
    ptrdiff_t state_lines; /* the cache lines that a state's cells usually touch */
    ptrdiff_t states, actions;
} chain;

/* Uniform on 0 .. count - 1. */
PTQL_INLINE uint64_t uniform_index(uint64_t word, uint64_t count) {
#ifdef __CUDA_ARCH__
    return __umul64hi(word, count);
#else
    return (uint64_t)(((unsigned __int128)word * count) >> 64);
#endif
}

/* Returns the label drawn; `side` gets 2 * cell + which half of it. */
PTQL_INLINE int32_t alias_draw(const alias_cell *cells, uint64_t first, uint64_t count,
                               uint64_t word, uint64_t *side) {
    uint64_t cell = first + uniform_index(word, count);
    uint64_t aliased = (uint32_t)((word * count) >> 32) >= cells[cell].threshold;
    *side = 2 * cell + aliased;
    return cells[cell].next[aliased];
}

/* The next state of an available pair, or ~state if the outcome is terminated. */
PTQL_INLINE int32_t chain_step(const chain *c, ptrdiff_t pair, uint64_t word, double *reward) {
    const alias_row *row = c->rows + pair;
    uint64_t side;
    if (c->short_cells) {
        uint64_t state = uniform_index(word, c->states), coin = word * c->states >> 48;
        short_cell cell = c->short_cells[pair * c->states + state];
        *reward = row->reward;
        uint64_t aliased = -(uint64_t)(coin > cell.threshold);
#ifndef __CUDA_ARCH__
        __asm__("" : "+r"(aliased)); /* or GCC makes a branch of it, which misses half the time */
#endif
        if (!PTQL_RARELY(coin == cell.threshold)) return state ^ ((state ^ cell.alias) & aliased);
    }
    /* Even rows need no lookup, which takes a load off the path from one state to the next. */
    int32_t next = c->even_count
                       ? alias_draw(c->cells, pair * c->even_count, c->even_count, word, &side)
                       : alias_draw(c->cells, row->first, row->count, word, &side);
    *reward = c->cell_rewards ? c->cell_rewards[side] : row->reward;
    return next;
}

/* Ask for what any action of a state would read, so that its misses overlap that of the Q table. */
PTQL_INLINE void chain_prefetch(const chain *c, ptrdiff_t state) {
#ifndef __CUDA_ARCH__
    const alias_row *rows = c->rows + state * c->actions;
    const char *cells = (const char *)(c->cells + (c->even_count ? state * c->actions * c->even_count
                                                                 : c->state_cells[state]));
    for (ptrdiff_t i = 0; i < c->actions; i += 4) __builtin_prefetch(rows + i);
    __builtin_prefetch(rows + c->actions - 1);
    for (ptrdiff_t i = 0; i < c->state_lines; i++) __builtin_prefetch(cells + 64 * i);
#endif
}

PTQL_INLINE int32_t chain_start(const chain *c, uint64_t word) {
    uint64_t side;
    return alias_draw(c->starts, 0, c->start_count, word, &side);
}

/* Fill `cells` so that next[] holds indices into `probability`. Scratch: `count` of each. */
static inline void alias_build(alias_cell *cells, const double *probability, int32_t count,
                               double *mass, int32_t *queue) {
    int32_t light = 0, heavy = count; /* two stacks, from the two ends of the queue */
    for (int32_t i = 0; i < count; i++) {
        mass[i] = probability[i] * count;
        cells[i].threshold = UINT32_MAX;
        cells[i].next[0] = cells[i].next[1] = i;
        int is_light = mass[i] < 1;
        queue[light] = queue[heavy - 1] = i;
        light += is_light;
        heavy -= !is_light;
    }
    while (light > 0 && heavy < count) {
        int32_t poor = queue[--light], rich = queue[heavy];
        cells[poor].threshold = (uint32_t)(mass[poor] * 4294967296.0);
        cells[poor].next[1] = rich;
        mass[rich] -= 1 - mass[poor];
        int is_light = mass[rich] < 1;
        queue[light] = rich;
        light += is_light;
        heavy += is_light;
    }
}

#endif
