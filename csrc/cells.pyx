"""Convert the text cells of a table. The usual spellings are read here, and the rest declined."""

from cpython.unicode cimport PyUnicode_AsUTF8AndSize
from libc.math cimport NAN, ldexp
from libc.stdint cimport int64_t, uint64_t

cdef extern from *:
    """
    #define upper_product(a, b) ((uint64_t)((unsigned __int128)(a) * (b) >> 64))
    """
    uint64_t upper_product(uint64_t a, uint64_t b)
    int leading_zeros "__builtin_clzll"(uint64_t)

cdef enum:
    MOST_POWER = 64
    POWERS = 2 * MOST_POWER + 1

# 10 ** (i - MOST_POWER) is power_bits[i] * 2 ** power_exponent[i], rounded down to 64 bits.
cdef uint64_t[POWERS] power_bits
cdef int[POWERS] power_exponent


cdef tabulate_powers():
    cdef object ten = 10
    for i in range(POWERS):
        scaled = (ten**i << 512) // ten**MOST_POWER
        spare = scaled.bit_length() - 64
        power_bits[i], power_exponent[i] = scaled >> spare, spare - 512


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
            return ldexp(
                <int64_t>((upper >> (spare - 1)) + 1 >> 1),
                power_exponent[power + MOST_POWER] + 64 + spare - shift,
            )
    return float(f"{digits}e{power}") if digits else 0.0


cdef inline const char* read_digits(const char* at, uint64_t* value) noexcept:
    """Append digits to `value` and return where they end, or where the next might overflow."""
    cdef uint64_t total = value[0]
    while c"0" <= at[0] <= c"9" and total < 1_000_000_000_000_000_000ULL:
        total = 10 * total + (at[0] - c"0")
        at += 1
    value[0] = total
    return at


cdef inline const char* past_spaces(const char* at) noexcept:
    while at[0] == c" ":
        at += 1
    return at


cdef double number(str cell, char mark) except? -1:
    cdef Py_ssize_t size
    cdef const char* text = PyUnicode_AsUTF8AndSize(cell, &size)
    cdef const char* start = past_spaces(text)
    cdef bint negative = start[0] == c"-", shrinks
    cdef uint64_t digits = 0, exponent = 0
    cdef int64_t power = 0
    cdef const char* at = read_digits(start + negative, &digits)
    if at == start + negative:
        return NAN
    if mark and at[0] == mark:
        start = at + 1
        at = read_digits(start, &digits)
        power = start - at
    if at[0] in b"eE":
        shrinks = at[1] == c"-"
        start = at + 1 + (at[1] in b"+-")
        at = read_digits(start, &exponent)
        if at == start or exponent > 999:
            return NAN
        power += -<int64_t>exponent if shrinks else <int64_t>exponent
    if past_spaces(at) != text + size:
        return NAN
    return -nearest(digits, power) if negative else nearest(digits, power)


def numbers(object[:] cells, str mark, double[::1] out):
    """Read plain numbers with this decimal mark ("" for none) as `float` would; others as NaN."""
    cdef char code = ord(mark) if mark else 0
    cdef Py_ssize_t i
    for i in range(min(cells.shape[0], out.shape[0])):
        out[i] = number(cells[i], code)


def ids(object[:] cells, dict codes not None, int64_t[::1] out):
    """Read plain whole numbers as they are. Other texts get the codes -1, -2, ... in `codes`."""
    cdef Py_ssize_t i, size
    cdef const char* text
    cdef uint64_t value
    for i in range(min(cells.shape[0], out.shape[0])):
        cell, value = cells[i], 0
        text = PyUnicode_AsUTF8AndSize(cell, &size)
        if size == 1 or (1 < size < 19 and text[0] != c"0"):
            if read_digits(text, &value) == text + size:
                out[i] = value
                continue
        code = codes.get(cell)
        if code is None:
            code = codes[cell] = -1 - len(codes)
        out[i] = code


def blank_rows(object[:, :] cells):
    """Return the indices of the rows that hold nothing but white space."""
    cdef Py_ssize_t row, column
    cdef str cell
    blank = []
    for row in range(cells.shape[0]):
        for column in range(cells.shape[1]):
            cell = cells[row, column]
            if len(cell) and not (cell[0].isspace() and cell.isspace()):
                break
        else:
            blank.append(row)
    return blank
