/* Compile one plain C function for each CPU path, and choose among them at run time. */
#ifndef PTQL_DISPATCH_H
#define PTQL_DISPATCH_H

enum { PATH_BASELINE, PATH_AVX2, PATH_AVX512 };

#if defined(__x86_64__) && defined(__GNUC__)
#define TARGET_AVX2 __attribute__((target("avx2,bmi2")))
#if defined(__clang__)
#define TARGET_AVX512 \
    __attribute__((target("avx512f,avx512dq,avx512vl,avx512bw,bmi2"), min_vector_width(512)))
#else
#define TARGET_AVX512 \
    __attribute__((target("avx512f,avx512dq,avx512vl,avx512bw,bmi2,prefer-vector-width=512")))
#endif

static inline int best_cpu_path(void) {
    if (!__builtin_cpu_supports("avx2") || !__builtin_cpu_supports("bmi2")) return PATH_BASELINE;
    if (__builtin_cpu_supports("avx512f") && __builtin_cpu_supports("avx512dq") &&
        __builtin_cpu_supports("avx512vl") && __builtin_cpu_supports("avx512bw"))
        return PATH_AVX512;
    return PATH_AVX2;
}
#else
#define TARGET_AVX2
#define TARGET_AVX512
static inline int best_cpu_path(void) { return PATH_BASELINE; }
#endif

#define SPREAD(...) __VA_ARGS__

/* Given `PTQL_INLINE void NAME_body PARAMETERS`, define NAME(int path, PARAMETERS...). */
#define DISPATCH(name, parameters, arguments)                                            \
    static void name##_baseline parameters { name##_body arguments; }                    \
    TARGET_AVX2 static void name##_avx2 parameters { name##_body arguments; }            \
    TARGET_AVX512 static void name##_avx512 parameters { name##_body arguments; }        \
    static inline void name(int path, SPREAD parameters) {                               \
        (path == PATH_AVX512 ? name##_avx512                                             \
                             : path == PATH_AVX2 ? name##_avx2 : name##_baseline) arguments; \
    }

#endif
