# The size and depth of a JSON text, found before Python's parser gets it.

def json_outline(bytes text not None):
    """The number of commas outside strings, and the greatest depth. The text need not be valid."""
    cdef const uint8_t* data = text
    cdef size_t at = 0, size = len(text), commas = 0
    cdef Py_ssize_t depth = 0, deepest = 0
    cdef uint8_t byte
    while at < size:
        byte = data[at]
        if byte == c'"':
            at += 1
            while at < size and data[at] != c'"':
                at += 2 if data[at] == c"\\" else 1
        elif byte > c" ":
            commas += byte == c","
            depth += (byte | 0x20 == c"{") - (byte | 0x20 == c"}")  # or a square bracket
            deepest = max(deepest, depth)
        at += 1
    return commas, deepest
