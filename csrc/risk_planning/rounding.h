/* How rewards become whole cells. Planning and running a policy must agree on it to the bit. */
#ifndef PTQL_ROUNDING_H
#define PTQL_ROUNDING_H

#include "ptql/arithmetic.h"

/* The nearest whole number, ties to even as in numpy.rint. Needs |cells| < 2^51. */
PTQL_INLINE double whole_cells(double cells) { return (cells + PTQL_ROUNDER) - PTQL_ROUNDER; }

#endif
