/* The choice of an action in many lanes at once: runs of an ensemble, or agents of a population. */
#ifndef PTQL_LANES_H
#define PTQL_LANES_H

#include "learning/pregenerated.h"

#define EACH_LANE for (int lane = 0; lane < lanes; lane++)
#define EACH_LANE_UNROLLED _Pragma("GCC unroll 4") EACH_LANE
#define LANE_ARRAY(type, name) type name[BLOCK] __attribute__((aligned(64)))

/* A set of lanes is a word with a bit for each. Reading the bits is faster than shifting. */
#define FOUR_BITS(n) 1ull << (n), 2ull << (n), 4ull << (n), 8ull << (n)
#define SIXTEEN_BITS(n) FOUR_BITS(n), FOUR_BITS(n + 4), FOUR_BITS(n + 8), FOUR_BITS(n + 12)
static const uint64_t lane_bits[BLOCK] = {SIXTEEN_BITS(0), SIXTEEN_BITS(16), SIXTEEN_BITS(32),
                                          SIXTEEN_BITS(48)};
#define LANE_IF(condition) (lane_bits[lane] & -(uint64_t)(condition))

/* One loop over a few lanes mispredicts once, where a test in every lane would for each. */
#define EACH_LANE_IN(bits) \
    for (uint64_t rest = (bits), lane; rest && (lane = __builtin_ctzll(rest), 1); rest &= rest - 1)

/* ptql_choose for all lanes at once, over the ranks whose noise is ready. Returns the lanes that it
 * leaves undecided: those where a later rank could still win, or whose `next` is negative.
 * `own` is a constant: 1 if each lane has its own chooser, and 0 if they share one. */
PTQL_INLINE uint64_t choose_in_vectors(const ptql_chooser *restrict choosers, const int own,
                                       ptql_entry *const *restrict row,
                                       const ptrdiff_t *restrict next,
                                       const random_block *restrict block, int first, int ready,
                                       int lanes, ptql_entry **restrict chosen,
                                       double *restrict seen, double *restrict best) {
#define chooser (choosers + own * lane)
    LANE_ARRAY(double, score);
    LANE_ARRAY(ptrdiff_t, rank);
    LANE_ARRAY(double, rival);
    uint64_t undecided = 0, exploring = 0;
    EACH_LANE_UNROLLED best[lane] = row[lane][0].value, rival[lane] = row[lane][1].value;
    EACH_LANE {
        rank[lane] = 0, score[lane] = chooser->reach * block->noise[0][first + lane];
        seen[lane] = ptql_seen(chooser, best[lane], block->noise[0][first + lane]);
    }
    for (int k = 1; k < ready; k++) {
        EACH_LANE {
            double noise = block->noise[k][first + lane];
            double its = ptql_seen(chooser, rival[lane], noise);
            ptql_leader leader = ptql_challenge(chooser, (ptql_leader){rank[lane], score[lane]}, k,
                                                best[lane] - rival[lane], noise);
            seen[lane] = leader.score < score[lane] ? its : seen[lane];
            rank[lane] = leader.rank, score[lane] = leader.score;
        }
        EACH_LANE_UNROLLED rival[lane] = row[lane][k + 1].value;
    }
    EACH_LANE {
        int open = ptql_can_win(chooser, (ptql_leader){0, score[lane]}, best[lane] - rival[lane]);
        undecided |= LANE_IF(open | (next[lane] < 0));
        exploring |= LANE_IF(block->explore[first + lane] < chooser->explore_below);
        chosen[lane] = row[lane] + rank[lane];
    }
    EACH_LANE_IN(exploring) {
        ptql_stream stream = {block->position[first + lane], block->salt[first + lane]};
        ptrdiff_t other = ptql_other_rank(row[lane], NULL, rank[lane], block->explore[first + lane]);
        chosen[lane] = row[lane] + other;
        seen[lane] = ptql_seen(chooser, chosen[lane]->value, ptql_fresh_noise(stream, other));
    }
    return undecided;
#undef chooser
}

#endif
