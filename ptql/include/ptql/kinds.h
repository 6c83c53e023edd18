/* The one list of each kind of part. Enums, switches and Python's names are made from these, so a
 * part that lacks one of its functions does not compile. */
#ifndef PTQL_KINDS_H
#define PTQL_KINDS_H

#include "valuations/callback.h"
#include "valuations/exponential.h"
#include "valuations/identity.h"
#include "valuations/logistic.h"
#include "valuations/table.h"
#include "valuations/tversky_kahneman.h"
#define PTQL_VALUATIONS(X, ...)                             \
    X(PTQL_IDENTITY, identity, __VA_ARGS__)                 \
    X(PTQL_LOGISTIC, logistic, __VA_ARGS__)                 \
    X(PTQL_TVERSKY_KAHNEMAN, tversky_kahneman, __VA_ARGS__) \
    X(PTQL_EXPONENTIAL, exponential, __VA_ARGS__)           \
    X(PTQL_TABLE, table, __VA_ARGS__)                       \
    X(PTQL_CALLBACK, callback, __VA_ARGS__)

#include "noise/cosine.h"
#include "noise/normal.h"
#include "noise/uniform.h"
#define PTQL_NOISE_LAWS(X, ...)                 \
    X(PTQL_COSINE_NOISE, cosine, __VA_ARGS__)   \
    X(PTQL_UNIFORM_NOISE, uniform, __VA_ARGS__) \
    X(PTQL_NORMAL_NOISE, normal, __VA_ARGS__)

#include "choices/epsilon_greedy.h"
#include "choices/softmax.h"
#define PTQL_CHOICE_RULES(X, ...)                       \
    X(PTQL_EPSILON_GREEDY, epsilon_greedy, __VA_ARGS__) \
    X(PTQL_SOFTMAX, softmax, __VA_ARGS__)

/* These two are small enough to share rule.h and schedule.h. */
#define PTQL_FORMS(X, ...)              \
    X(PTQL_FUTURE, future, __VA_ARGS__) \
    X(PTQL_TOTAL, total, __VA_ARGS__)   \
    X(PTQL_UTILITY, utility, __VA_ARGS__)

#define PTQL_SCHEDULES(X, ...)              \
    X(PTQL_CONSTANT, constant, __VA_ARGS__) \
    X(PTQL_HARMONIC, harmonic, __VA_ARGS__) \
    X(PTQL_POLYNOMIAL, polynomial, __VA_ARGS__)

#define PTQL_ENUMERATOR(KIND, name, unused) KIND,
enum { PTQL_VALUATIONS(PTQL_ENUMERATOR, ) PTQL_VALUATION_COUNT };
enum { PTQL_NOISE_LAWS(PTQL_ENUMERATOR, ) PTQL_NOISE_LAW_COUNT };
enum { PTQL_CHOICE_RULES(PTQL_ENUMERATOR, ) PTQL_CHOICE_RULE_COUNT };
enum { PTQL_FORMS(PTQL_ENUMERATOR, ) PTQL_FORM_COUNT };
enum { PTQL_SCHEDULES(PTQL_ENUMERATOR, ) PTQL_SCHEDULE_COUNT };

/* Return ptql_NAME_function(...) for the NAME that `kind` has in LIST. With a constant `kind` no
 * branch is left. */
#define PTQL_RETURN_BY_KIND(LIST, kind, function, ...) \
    LIST(PTQL_RETURN_CASE, kind, function, __VA_ARGS__) PTQL_UNREACHABLE
#define PTQL_RETURN_CASE(KIND, name, kind, function, ...) \
    if (kind == KIND) return ptql_##name##_##function(__VA_ARGS__);

/* Run a statement with `constant` a compile-time constant equal to `kind`, so that the loops in it
 * vectorise. */
#define PTQL_WITH_KIND(LIST, constant, kind, ...) \
    LIST(PTQL_CONSTANT_CASE, constant, kind, __VA_ARGS__) PTQL_UNREACHABLE
#define PTQL_CONSTANT_CASE(KIND, name, constant, kind, ...) \
    if ((kind) == KIND) { const int constant = KIND; __VA_ARGS__; } else

#endif
