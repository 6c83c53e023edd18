# ptql.h for Cython; the headers document each name. Compile with
# include_dirs=[ptql.get_include()]. Nothing here needs the GIL.

from libc.stdint cimport int64_t, uint8_t, uint64_t


cdef extern from "ptql.h" nogil:
    ctypedef struct ptql_stream:
        pass

    ptql_stream ptql_seed(uint64_t seed, uint64_t index)
    ptql_stream ptql_seed128(uint64_t low, uint64_t high, uint64_t index)
    ptql_stream ptql_skip(ptql_stream stream, uint64_t steps)
    uint64_t ptql_word(ptql_stream stream, uint64_t slot)
    double ptql_uniform(uint64_t word)

    enum:
        PTQL_COSINE_NOISE, PTQL_UNIFORM_NOISE, PTQL_NORMAL_NOISE

    double ptql_noise(ptql_stream *stream, double half_width)
    double ptql_sample_noise(ptql_stream *stream, int law, double size)

    ctypedef double (*ptql_function)(double x, void *user_data) noexcept nogil
    ctypedef struct ptql_valuation:
        pass

    enum:
        PTQL_IDENTITY, PTQL_LOGISTIC, PTQL_TVERSKY_KAHNEMAN, PTQL_EXPONENTIAL

    ptql_valuation ptql_make_valuation(int kind, const void *parameters)
    ptql_valuation ptql_identity()
    ptql_valuation ptql_logistic(double height, double steepness, double midpoint)
    ptql_valuation ptql_tversky_kahneman(
        double reference, double loss_aversion, double gain_exponent, double loss_exponent)
    ptql_valuation ptql_exponential(double aversion)
    ptql_valuation ptql_callback(ptql_function function, void *user_data)
    double ptql_value(const ptql_valuation *u, double x)

    enum:
        PTQL_GLOBAL_CLOCK, PTQL_PAIR_CLOCK
    ctypedef struct ptql_schedule:
        pass

    void ptql_constant(ptql_schedule *s, double rate)
    void ptql_harmonic(ptql_schedule *s, double block, int clock)
    void ptql_polynomial(ptql_schedule *s, double power, double offset, int clock)
    double ptql_step_size(const ptql_schedule *s, double n)

    ctypedef struct ptql_entry:
        pass

    size_t PTQL_TABLE_ENTRIES(size_t states, size_t actions)
    int ptql_epsilon_greedy(
        const double *values, int count, double epsilon, double half_width, ptql_stream *stream,
        ptql_entry *scratch)

    enum:
        PTQL_FUTURE, PTQL_TOTAL, PTQL_UTILITY
    enum:
        PTQL_GOES_ON, PTQL_TERMINATED, PTQL_TRUNCATED
    enum:
        PTQL_BAD_SETTING, PTQL_BAD_STATE, PTQL_BAD_ACTION, PTQL_BAD_REWARD, PTQL_BAD_NEXT_STATE
        PTQL_EMPTY_MASK, PTQL_LATE_MASK, PTQL_DIVERGED, PTQL_BEYOND_TABLE

    ctypedef struct ptql_rule:
        int form
        double discount, level
        ptql_valuation valuation

    ctypedef struct ptql_settings:
        ptql_rule rule
        double epsilon, half_width
        const ptql_schedule *schedule

    ctypedef struct ptql_chooser:
        pass

    ptql_chooser ptql_greedy(double epsilon, int law, double noise_size)
    ptql_chooser ptql_softmax(
        double inverse_temperature, double stickiness, double lapse, int law, double noise_size)

    ctypedef struct ptql_learner:
        ptql_chooser chooser
        ptql_rule rule

    ctypedef struct ptql_agent:
        pass

    ptql_settings ptql_make_settings(
        double discount, ptql_valuation valuation, const ptql_schedule *schedule)
    int ptql_init(
        ptql_agent *agent, const ptql_settings *settings, int states, int actions,
        ptql_entry *table, const double *q0, ptql_stream stream)
    ptql_learner ptql_make_learner(const ptql_settings *settings)
    int ptql_set_learner(ptql_agent *agent, const ptql_learner *learner)
    int ptql_act(ptql_agent *agent, int64_t state, const uint8_t *mask)
    int ptql_observe(
        ptql_agent *agent, int64_t state, int64_t action, double reward, int64_t next_state,
        int ending, const uint8_t *next_mask)
    void ptql_export(const ptql_agent *agent, double *q, int64_t *visits)
