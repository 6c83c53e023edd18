"""A Learner and a discount in the form that kernels read, for one agent or for each of many."""

cimport cython

from ptql cimport capi
from ptql._kernels.model cimport kinds
from ptql._kernels.model.curves cimport Curve

cdef extern from "ptql.h" nogil:
    capi.ptql_chooser ptql_make_chooser(int, const double *, int, double)


cdef inline const double *gather(Numbers *numbers, Py_ssize_t agent) noexcept:
    cdef int k
    for k in range(numbers.count):
        if numbers.own[k] != NULL:
            numbers.shared[k] = numbers.own[k][agent]
    return numbers.shared


@cython.final
cdef class Learners:
    """A part is its name in ptql/kinds.h and its parameters: floats, or arrays by agent.

    The valuation may instead be a list with one `Curve`, or one for each agent.
    """

    def __cinit__(self, *, str form, valuation, tuple choice, tuple noise, discount, level):
        self.keep_alive, self.alike = [], True
        self.form = kinds.kind_of(kinds.FORMS, form)
        self.choice = kinds.kind_of(kinds.CHOICE_RULES, choice[0])
        self.law = kinds.kind_of(kinds.NOISE_LAWS, noise[0])
        if isinstance(valuation, list):
            self.curves, self.alike = [<Curve?> each for each in valuation], len(valuation) == 1
        else:
            self.valuation = kinds.kind_of(kinds.VALUATIONS, valuation[0])
            self.of_valuation = self.read(valuation[1:])
        self.of_choice = self.read(choice[1:])
        self.others = self.read((noise[1], discount, level))

    cdef Numbers read(self, numbers) except *:
        cdef Numbers result
        cdef const double[::1] by_agent
        assert len(numbers) <= MOST_PARAMETERS
        result.count = len(numbers)
        for k, number in enumerate(numbers):
            if isinstance(number, float):
                result.shared[k], result.own[k] = number, NULL
            else:
                by_agent = number
                self.keep_alive.append(by_agent)
                result.own[k], self.alike = &by_agent[0], False
        return result

    cdef ptql_learner of_agent(self, Py_ssize_t i) noexcept:
        cdef ptql_learner learner
        cdef const double *others = gather(&self.others, i)
        learner.chooser = ptql_make_chooser(
            self.choice, gather(&self.of_choice, i), self.law, others[0])
        learner.rule.form = self.form
        learner.rule.discount, learner.rule.level = others[1], others[2]
        if self.curves is None:
            learner.rule.valuation = capi.ptql_make_valuation(
                self.valuation, gather(&self.of_valuation, i))
        else:
            learner.rule.valuation = (<Curve> self.curves[i if len(self.curves) > 1 else 0]).native
        return learner
