/* Compile one plain C function for each CPU path, and choose among them at run time. */
#ifndef PTQL_DISPATCH_H
#define PTQL_DISPATCH_H

#include "ptql/cpu.h"

/* Run STATEMENT with `name` a compile-time constant equal to `value`, one of three. */
#define WITH_CONSTANT(name, value, first, second, third, STATEMENT)  \
    if (value == first) { const int name = first; STATEMENT; }       \
    else if (value == second) { const int name = second; STATEMENT; } \
    else { const int name = third; STATEMENT; }

#define SPREAD(...) __VA_ARGS__

/* Given `PTQL_INLINE void NAME_body PARAMETERS`, define NAME(int path, PARAMETERS...). */
#define DISPATCH(name, parameters, arguments)                                          \
    static void name##_baseline parameters { name##_body arguments; }                  \
    PTQL_TARGET_AVX2 static void name##_avx2 parameters { name##_body arguments; }     \
    PTQL_TARGET_AVX512 static void name##_avx512 parameters { name##_body arguments; } \
    static inline void name(int path, SPREAD parameters) {                             \
        (path == PTQL_PATH_AVX512 ? name##_avx512                                      \
         : path == PTQL_PATH_AVX2 ? name##_avx2                                        \
                                  : name##_baseline) arguments;                        \
    }

#endif
