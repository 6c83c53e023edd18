/* ptql for C99 and C++: prospect-theoretic Q-learning inside your own loop.
 *
 * Header-only, with no global state and no allocation. Compile with -ffp-contract=off and without
 * -ffast-math to get the same bits as the Python package. See docs/embedding.md. */
#ifndef PTQL_H
#define PTQL_H

#include "ptql/agent.h"
#include "ptql/unsorted.h"

#endif
