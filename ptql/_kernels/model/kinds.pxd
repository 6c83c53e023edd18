# The numbers of the kinds in ptql/kinds.h, by name.

cdef extern from *:
    """
    #include "ptql/kinds.h"
    #define NAME_OF(KIND, name, unused) #name " "
    #define NAMES_IN(LIST) LIST(NAME_OF, )
    """
    const char *VALUATIONS "NAMES_IN(PTQL_VALUATIONS)"
    const char *NOISE_LAWS "NAMES_IN(PTQL_NOISE_LAWS)"
    const char *CHOICE_RULES "NAMES_IN(PTQL_CHOICE_RULES)"
    const char *FORMS "NAMES_IN(PTQL_FORMS)"


cdef inline int kind_of(const char *names, str name) except -1:
    known = names.decode("ascii").split()
    if name not in known:
        raise NotImplementedError(f"{name} is not in its list in ptql/kinds.h")
    return known.index(name)
