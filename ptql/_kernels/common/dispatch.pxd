cdef int cpu_path() noexcept nogil
