/* Counter-based random numbers: each word is a hash of (stream, step, slot).
 *
 * So a word can be made early in a vector, late on its own, or never, and no other word changes.
 * That is why CPU paths, workers and resumed runs all give the same bits. */
#ifndef PTQL_RANDOM_H
#define PTQL_RANDOM_H

#include "arithmetic.h"

#define PTQL_STEP_STRIDE 0x9E3779B97F4A7C15u /* 2^64 / golden ratio */
#define PTQL_SLOT_STRIDE 0xDF442D22CE4859B9u /* its square: 2^20 slots stay 2^42 steps apart */

/* What each word of a step is for. The action of rank k has the noise slot PTQL_SLOT_NOISE + k,
 * and the slot -1 - k for its Gumbel variable. */
enum { PTQL_SLOT_OUTCOME, PTQL_SLOT_EXPLORE, PTQL_SLOT_RESTART, PTQL_SLOT_SPARE, PTQL_SLOT_NOISE };

typedef struct {
    uint64_t position, salt;
} ptql_stream;

/* SplitMix64's finaliser, salted midway so that two streams never run into each other. */
PTQL_INLINE uint64_t ptql_mix(uint64_t z, uint64_t salt) {
    z = (z ^ (z >> 30)) * 0xBF58476D1CE4E5B9u;
    z = (z ^ (z >> 27) ^ salt) * 0x94D049BB133111EBu;
    return z ^ (z >> 31);
}

/* The stream as it stands `steps` steps later. */
PTQL_INLINE ptql_stream ptql_skip(ptql_stream stream, uint64_t steps) {
    stream.position += steps * PTQL_STEP_STRIDE;
    return stream;
}

PTQL_INLINE uint64_t ptql_word(ptql_stream stream, uint64_t slot) {
    return ptql_mix(stream.position + slot * PTQL_SLOT_STRIDE, stream.salt);
}

/* The stream of run or agent number `index`, under the seed high * 2^64 + low. */
PTQL_INLINE ptql_stream ptql_seed128(uint64_t low, uint64_t high, uint64_t index) {
    ptql_stream root, stream;
    root.position = ptql_mix(low + PTQL_STEP_STRIDE, 0);
    root.salt = ptql_mix(high + PTQL_SLOT_STRIDE, root.position);
    stream.position = ptql_word(ptql_skip(root, index), 0);
    stream.salt = ptql_word(ptql_skip(root, index), 1);
    return stream;
}

PTQL_INLINE ptql_stream ptql_seed(uint64_t seed, uint64_t index) {
    return ptql_seed128(seed, 0, index);
}

/* Uniform on [0, 1). */
PTQL_INLINE double ptql_uniform(uint64_t word) {
    return ptql_from_bits(word >> 12 | 0x3FF0000000000000u) - 1;
}

#endif
