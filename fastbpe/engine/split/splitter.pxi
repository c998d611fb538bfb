# The interface of a splitter: text in, the ends of its pieces out. A splitter knows nothing about the model.

cdef enum:
    SPLIT_BYTES = 2048  # roughly how much text one call takes
    SPLIT_PIECES = SPLIT_BYTES + 256  # more than one call writes


cdef struct SplitCursor:
    # A position in one segment. PADDING readable bytes follow the text.
    const uint8_t* text
    size_t at
    size_t end
    int saw_wide  # set by a call that met characters of three or more bytes


cdef struct SplitFunctions:
    const void* data  # passed to the two functions
    # Writes the ends of the next pieces, at least one, and moves the cursor past them. Returns how many.
    size_t (*split)(const void*, SplitCursor*, uint32_t*) noexcept nogil
    # Whether a piece ends between two characters whatever surrounds them, and the text on each side
    # splits as it would alone. Long texts are divided only there.
    bint (*always_splits)(const void*, uint32_t, uint32_t) noexcept nogil


cdef class Splitter:
    """The base of the splitters that Python can make. Each subclass fills in `functions`."""

    cdef SplitFunctions functions
