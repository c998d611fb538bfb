# The size and depth of a JSON text, found before Python's parser gets it.

cdef inline size_t closing_quote(const uint8_t* data, size_t at, size_t size) noexcept:
    """From an opening quote to the next one that has an even number of backslashes before it, or else to the end."""
    cdef const uint8_t* quote
    cdef size_t backslashes = 1
    while backslashes % 2:
        quote = <const uint8_t*>memchr(data + at + 1, c'"', size - at - 1)
        if quote == NULL:
            return size
        at = quote - data
        backslashes = 0
        while data[at - backslashes - 1] == c"\\":
            backslashes += 1
    return at


def json_outline(bytes text not None):
    """The number of commas outside strings, and the greatest depth. The text need not be valid."""
    cdef const uint8_t* data = text
    cdef size_t at = 0, size = len(text), commas = 0
    cdef Py_ssize_t depth = 0, deepest = 0
    cdef uint8_t byte
    while at < size:
        byte = data[at]
        if byte == c'"':
            at = closing_quote(data, at, size)
        elif byte > c" ":
            commas += byte == c","
            depth += (byte | 0x20 == c"{") - (byte | 0x20 == c"}")  # or a square bracket
            deepest = max(deepest, depth)
        at += 1
    return commas, deepest
