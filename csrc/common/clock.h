/* Seconds on a steady clock that can be read without the GIL. */
#ifndef PTQL_CLOCK_H
#define PTQL_CLOCK_H

#ifdef _WIN32
/* Declared here, because windows.h defines common words as macros. */
union _LARGE_INTEGER;
__declspec(dllimport) int __stdcall QueryPerformanceCounter(union _LARGE_INTEGER *);
__declspec(dllimport) int __stdcall QueryPerformanceFrequency(union _LARGE_INTEGER *);

static inline double clock_seconds(void) {
    long long ticks, ticks_per_second;
    QueryPerformanceCounter((union _LARGE_INTEGER *)&ticks);
    QueryPerformanceFrequency((union _LARGE_INTEGER *)&ticks_per_second);
    return (double)ticks / (double)ticks_per_second;
}
#else
#include <time.h>

static inline double clock_seconds(void) {
    struct timespec time;
    clock_gettime(CLOCK_MONOTONIC, &time);
    return time.tv_sec + 1e-9 * time.tv_nsec;
}
#endif

#endif
