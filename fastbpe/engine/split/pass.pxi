# The interface of a pass: one or more splits of a chain, which put a mark on each byte of a piece.

cdef enum:
    # The marks, as in _compile/splitting/stages.py
    CONTINUES = 0
    STARTS_PIECE = 1
    STARTS_GAP = 2


cdef struct PassFunctions:
    const void* data
    # Marks the text from a start to an end, as if there were no other. False after a fault.
    bint (*mark)(const void*, SplitCursor*, size_t, size_t, uint8_t*) noexcept nogil


cdef class Pass:
    """The base of the passes that Python can make. Each subclass fills in the fields."""

    cdef PassFunctions functions
    cdef bint drops, by_byte
    cdef str description
