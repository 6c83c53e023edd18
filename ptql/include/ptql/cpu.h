/* The instruction sets that a function can be compiled for, and the best one that this CPU has. */
#ifndef PTQL_CPU_H
#define PTQL_CPU_H

enum { PTQL_PATH_BASELINE, PTQL_PATH_AVX2, PTQL_PATH_AVX512 };

/* On Windows, GCC spills AVX vectors to a stack that it does not align. That is harmless under
 * -Wa,-muse-unaligned-vector-move: pass it with -DPTQL_UNALIGNED_MOVES to have the wide paths. */
#if defined(__x86_64__) && defined(__GNUC__) && \
    (!defined(_WIN32) || defined(__clang__) || defined(PTQL_UNALIGNED_MOVES))
#define PTQL_TARGET_AVX2 __attribute__((target("avx2,bmi2")))
#if defined(__clang__)
#define PTQL_TARGET_AVX512 \
    __attribute__((target("avx512f,avx512dq,avx512vl,avx512bw,bmi2"), min_vector_width(512)))
#else
#define PTQL_TARGET_AVX512 \
    __attribute__((target("avx512f,avx512dq,avx512vl,avx512bw,bmi2,prefer-vector-width=512")))
#endif

static inline int ptql_best_path(void) {
    if (!__builtin_cpu_supports("avx2") || !__builtin_cpu_supports("bmi2")) return PTQL_PATH_BASELINE;
    if (__builtin_cpu_supports("avx512f") && __builtin_cpu_supports("avx512dq") &&
        __builtin_cpu_supports("avx512vl") && __builtin_cpu_supports("avx512bw"))
        return PTQL_PATH_AVX512;
    return PTQL_PATH_AVX2;
}
#else
#define PTQL_TARGET_AVX2
#define PTQL_TARGET_AVX512
static inline int ptql_best_path(void) { return PTQL_PATH_BASELINE; }
#endif

#endif
