"""Convert the text cells of a table. The usual spellings are read here, and the rest declined.

A block of cells is an array of code points of shape (rows, columns, width), padded with zeros.
"""

from cpython.unicode cimport PyUnicode_4BYTE_KIND, PyUnicode_FromKindAndData
from libc.math cimport NAN, ldexp
from libc.stdint cimport int64_t, uint32_t, uint64_t

ctypedef const uint32_t* Text

cdef extern from *:
    """
    #define upper_product(a, b) ((uint64_t)((unsigned __int128)(a) * (b) >> 64))
    """
    uint64_t upper_product(uint64_t a, uint64_t b)
    int leading_zeros "__builtin_clzll"(uint64_t)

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
    if at == start + negative:
        return NAN
    if mark and at[0] == mark:
        start = at + 1
        at = read_digits(start, &digits)
        power = start - at
    if at[0] == c"e" or at[0] == c"E":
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
    """Read plain numbers with this decimal mark ("" for none) as `float` would; others as NaN."""
    cdef uint32_t code = ord(mark) if mark else 0
    cdef Py_ssize_t row
    check(block, column, out.shape[0])
    for row in range(out.shape[0]):
        out[row] = number(&block[row, column, 0], code)


def ids(const uint32_t[:, :, ::1] block, Py_ssize_t column, dict codes, int64_t[::1] out):
    """Read plain whole numbers as they are. Other texts get the codes -1, -2, ... in `codes`."""
    cdef Py_ssize_t row, size
    cdef Text text
    cdef uint64_t value
    check(block, column, out.shape[0])
    for row in range(out.shape[0]):
        text, value = &block[row, column, 0], 0
        size = read_digits(text, &value) - text
        if not text[size] and (size == 1 or (1 < size < 19 and text[0] != c"0")):
            out[row] = value
            continue
        while text[size]:
            size += 1
        cell = PyUnicode_FromKindAndData(PyUnicode_4BYTE_KIND, text, size)
        code = codes.get(cell)
        if code is None:
            code = codes[cell] = -1 - len(codes)
        out[row] = code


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
