# The declarations of ptql.h for Cython. Compile with include_dirs=[ptql.get_include()].

cdef extern from "ptql.h" nogil:
    ctypedef double (*ptql_function)(double x, void *user_data) noexcept nogil
    ctypedef struct ptql_valuation:
        pass

    ptql_valuation ptql_identity()
    ptql_valuation ptql_logistic(double height, double steepness, double midpoint)
    ptql_valuation ptql_tversky_kahneman(
        double reference, double loss_aversion, double gain_exponent, double loss_exponent)
    ptql_valuation ptql_exponential(double aversion)
    ptql_valuation ptql_callback(ptql_function function, void *user_data)
    double ptql_value(const ptql_valuation *u, double x)
