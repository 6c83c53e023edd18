#ifndef PTQL_H
#define PTQL_H
#include "ptql/valuation.h"
#endif
