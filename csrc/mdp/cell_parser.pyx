"""Convert the text cells of a table. The usual spellings are read here, and the rest declined.

A block of cells is an array of code points of shape (rows, columns, width), padded with zeros.
"""

import os

from cpython.object cimport PyObject
from cpython.unicode cimport PyUnicode_4BYTE_KIND, PyUnicode_FromKindAndData
from libc.math cimport NAN, ldexp
from libc.stdint cimport int32_t, int64_t, uint32_t, uint64_t
from libc.stdlib cimport calloc, free

ctypedef const uint32_t* Text

cdef extern from *:
    """
    #define upper_product(a, b) ((uint64_t)((unsigned __int128)(a) * (b) >> 64))
    """
    uint64_t upper_product(uint64_t a, uint64_t b)
    int leading_zeros "__builtin_clzll"(uint64_t)
    void prefetch "__builtin_prefetch"(const void*)

cdef enum:
    MOST_POWER = 64
    POWERS = 2 * MOST_POWER + 1

# 10 ** (i - MOST_POWER) is power_bits[i] * power_scale[i] / 2 ** 64, rounded down to 64 bits.
cdef uint64_t[POWERS] power_bits
cdef double[POWERS] power_scale


cdef tabulate_powers():
    cdef object ten = 10
    for i in range(POWERS):
        scaled = (ten**i << 512) // ten**MOST_POWER
        spare = scaled.bit_length() - 64
        power_bits[i], power_scale[i] = scaled >> spare, ldexp(1, spare - 512 + 64)


tabulate_powers()


cdef double nearest(uint64_t digits, int64_t power) except? -1:
    """The double nearest to digits * 10 ** power."""
    cdef uint64_t upper, half
    cdef int shift, spare
    if digits and -MOST_POWER <= power <= MOST_POWER:
        shift = leading_zeros(digits)
        upper = upper_product(digits << shift, power_bits[power + MOST_POWER])
        spare = 10 + (upper >> 63)
        half = 1 << (spare - 1)
        # The exact product is below upper + 2, so only these two remainders can round either way.
        if (upper & (2 * half - 1)) not in (half - 1, half):
            upper = ((upper >> (spare - 1)) + 1) >> 1
            return 2.0 * half * upper * power_scale[power + MOST_POWER] / (1ULL << shift)
    return float(f"{digits}e{power}") if digits else 0.0


cdef inline Text read_digits(Text at, uint64_t* value) noexcept:
    """Append digits to `value` and return where they end, or where the next might overflow."""
    cdef uint64_t total = value[0]
    while c"0" <= at[0] <= c"9" and total < 1_000_000_000_000_000_000ULL:
        total = 10 * total + (at[0] - c"0")
        at += 1
    value[0] = total
    return at


cdef inline Text past_spaces(Text at) noexcept:
    while at[0] == c" ":
        at += 1
    return at


cdef double number(Text at, uint32_t mark) except? -1:
    cdef Text start = past_spaces(at)
    cdef bint negative = start[0] == c"-", shrinks
    cdef uint64_t digits = 0, exponent = 0
    cdef int64_t power = 0
    at = read_digits(start + negative, &digits)
    cdef bint has_whole_part = at != start + negative
    if mark and at[0] == mark:
        start = at + 1
        at = read_digits(start, &digits)
        power = start - at
    if not (has_whole_part or power):
        return NAN
    if at[0] == c"%":
        at, power = at + 1, power - 2
    elif at[0] == c"e" or at[0] == c"E":
        shrinks = at[1] == c"-"
        start = at + 1 + (shrinks or at[1] == c"+")
        at = read_digits(start, &exponent)
        if at == start or exponent > 99:
            return NAN
        power += -<int64_t>exponent if shrinks else <int64_t>exponent
    if past_spaces(at)[0]:
        return NAN
    return -nearest(digits, power) if negative else nearest(digits, power)


cdef check(const uint32_t[:, :, ::1] block, Py_ssize_t column, Py_ssize_t rows):
    if not (rows == block.shape[0] and is_whole(block, column)):
        raise ValueError("the cells must end in a zero, and be as many as the outputs")


cpdef bint is_whole(const uint32_t[:, :, ::1] block, Py_ssize_t column) noexcept:
    """Whether no cell of the column fills the width, and so none was cut short."""
    cdef Py_ssize_t row
    if not (0 <= column < block.shape[1] and block.shape[2]):
        return False
    for row in range(block.shape[0]):
        if block[row, column, block.shape[2] - 1]:
            return False
    return True


def numbers(const uint32_t[:, :, ::1] block, Py_ssize_t column, str mark, double[::1] out):
    """Read plain numbers with this decimal mark ("" for none) as `float` would.

    Other cells become NaN, and their number is returned.
    """
    cdef uint32_t code = ord(mark) if mark else 0
    cdef Py_ssize_t row, declined = 0
    check(block, column, out.shape[0])
    for row in range(out.shape[0]):
        out[row] = number(&block[row, column, 0], code)
        declined += out[row] != out[row]
    return declined


ctypedef struct slot:
    uint32_t hash
    int32_t code  # 0 while the slot is free
    PyObject* text


cdef class Coder:
    """Gives distinct texts the codes -1, -2, ..., and lists them in `texts`.

    A dict would need a str for every cell. This hash table needs one for each new text.
    """

    cdef list known
    cdef slot* slots
    cdef size_t mask
    cdef uint64_t multiplier

    def __cinit__(self):
        self.known = []
        self.multiplier = int.from_bytes(os.urandom(8)) | 1  # no file can aim at it
        self.resize(64)

    def __dealloc__(self):
        free(self.slots)

    def texts(self, Py_ssize_t first=0):
        """Return the texts in the order of their codes, leaving out the `first` few."""
        return self.known[first:]

    def __len__(self):
        return len(self.known)

    def ids(self, const uint32_t[:, :, ::1] block, Py_ssize_t column, int64_t[::1] out):
        """Read plain whole numbers as they are, and other cells as their codes."""
        cdef Py_ssize_t row, size
        cdef Text text
        cdef uint64_t value
        cdef bint any_text = False
        check(block, column, out.shape[0])
        # Hash first and look up afterwards, so that the cache misses overlap.
        for row in range(out.shape[0]):
            text, value = &block[row, column, 0], 0
            size = read_digits(text, &value) - text
            if not text[size] and (size == 1 or (1 < size < 19 and text[0] != c"0")):
                out[row] = value
            else:
                out[row], any_text = ~<int64_t>self.hash_of(text), True
                prefetch(self.slots + (~out[row] & self.mask))
        if not any_text:
            return
        for row in range(out.shape[0]):
            if row + 8 < out.shape[0]:
                prefetch(self.slots[~out[row + 8] & self.mask].text)
            if out[row] < 0:
                out[row] = self.code_of(&block[row, column, 0], <uint32_t>~out[row])

    cdef inline uint32_t hash_of(self, Text text) noexcept:
        cdef uint64_t total = 0
        while text[0]:
            total = (total ^ (total >> 32) ^ text[0] ^ (<uint64_t>text[1] << 32)) * self.multiplier
            text += 2 if text[1] else 1
        return ((total ^ (total >> 32)) * self.multiplier) >> 32

    cdef inline int32_t code_of(self, Text text, uint32_t hash) except 0:
        cdef size_t place = hash & self.mask
        cdef Py_ssize_t size = 0
        while self.slots[place].code:
            if self.slots[place].hash == hash and is_same(text, <str>self.slots[place].text):
                return self.slots[place].code
            place = (place + 1) & self.mask
        while text[size]:
            size += 1
        cell = PyUnicode_FromKindAndData(PyUnicode_4BYTE_KIND, text, size)
        self.known.append(cell)
        cdef int32_t code = -len(self.known)
        self.slots[place] = slot(hash, code, <PyObject*>cell)
        if 2 * <size_t>len(self.known) > self.mask:
            self.resize(2 * (self.mask + 1))
        return code

    cdef resize(self, size_t count):
        cdef slot* slots = <slot*>calloc(count, sizeof(slot)) if count <= 1ULL << 31 else NULL
        cdef size_t old, place
        if not slots:
            raise MemoryError("too many distinct cells")
        for old in range(self.mask + 1 if self.slots else 0):
            if self.slots[old].code:
                place = self.slots[old].hash & (count - 1)
                while slots[place].code:
                    place = (place + 1) & (count - 1)
                slots[place] = self.slots[old]
        free(self.slots)
        self.slots, self.mask = slots, count - 1


cdef inline bint is_same(Text text, str known) noexcept:
    cdef Py_UCS4 letter
    for letter in known:
        if text[0] != <uint32_t>letter:
            return False
        text += 1
    return not text[0]


def blank_rows(const uint32_t[:, :, ::1] block):
    """Return the indices of the rows that hold nothing but white space."""
    cdef Py_ssize_t row, i, size = block.shape[1] * block.shape[2]
    cdef Text text
    blank = []
    for row in range(block.shape[0]):
        text = &block[row, 0, 0]
        for i in range(size):
            if text[i] and not (<Py_UCS4>text[i]).isspace():
                break
        else:
            blank.append(row)
    return blank
