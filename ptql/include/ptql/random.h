/* Counter-based random numbers: each word is a hash of (stream, step, slot).
 *
 * So a word can be made early in a vector, late on its own, or never, and no other word changes.
 * That is why CPU paths, workers and resumed runs all give the same bits. */
#ifndef PTQL_RANDOM_H
#define PTQL_RANDOM_H

#include "arithmetic.h"

#define PTQL_STEP_STRIDE 0x9E3779B97F4A7C15u /* 2^64 / golden ratio */
#define PTQL_SLOT_STRIDE 0xDF442D22CE4859B9u /* its square: 2^20 slots stay 2^42 steps apart */

/* What each word of a step is for. The action of rank k has the noise slot PTQL_SLOT_NOISE + k. */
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

/* The density (1 + cos(pi y)) / 2 on [-1, 1], with no rejection.
 *
 * |y| = 1/2 + t is kept with probability cos^2(pi y / 2) = (1 - sin(pi t)) / 2, and is otherwise
 * reflected to 1/2 - t. The word's high bits make t, its low half the coin and the sign. The
 * sine is within 1e-8. */
PTQL_INLINE double ptql_cosine(uint64_t word) {
    double t = ptql_from_bits(word >> 12 | 0x3FF0000000000001u) - 1.5;
    double coin = ptql_from_bits((word << 20 & 0x000FFFFFFFE00000u) | 0x4000000000100000u) - 3;
    double z = t * t;
    double sine = t * ((3.1415926400772033 + z * -5.1677100766683144) +
                       z * z * (2.5500773865289119 + z * (-0.59829041128342753 + z * 0.077655912276013869)));
    uint64_t reflect = ptql_to_bits(coin - sine) & 0x8000000000000000u;
    double size = 0.5 + ptql_from_bits(ptql_to_bits(t) ^ reflect);
    return ptql_from_bits(ptql_to_bits(size) | word << 63);
}

/* One draw of cosine noise on [-half_width, half_width]; moves the stream on. */
PTQL_INLINE double ptql_noise(ptql_stream *stream, double half_width) {
    double draw = half_width * ptql_cosine(ptql_word(*stream, PTQL_SLOT_NOISE));
    *stream = ptql_skip(*stream, 1);
    return draw;
}

#endif
