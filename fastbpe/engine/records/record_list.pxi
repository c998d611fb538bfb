# Many records in one buffer, as `_documents/packed.py` holds them.

@cython.final
@cython.internal
cdef class RecordList:
    """Record i is `data[positions[i]:positions[i + 1]]`, where the positions are int64. They are taken in order."""

    cdef View view, bounds_view
    cdef const int64_t* bounds
    cdef size_t count
    cdef int64_t start, last

    def __cinit__(self, data, positions):
        self.view = View(data, PyBUF_C_CONTIGUOUS)
        self.bounds_view = View(positions, PyBUF_C_CONTIGUOUS)
        self.bounds = <const int64_t*>self.bounds_view.buffer.buf
        if <size_t>self.bounds_view.buffer.len < sizeof(int64_t):
            raise ValueError("There are no positions.")
        self.count = self.bounds_view.buffer.len // sizeof(int64_t) - 1
        self.start = self.bounds[0]
        self.last = self.bounds[self.count]
        if not 0 <= self.start <= self.last <= self.view.buffer.len:
            raise ValueError("The records are outside their buffer.")

    cdef inline size_t next(self, size_t index, const uint8_t** record) noexcept nogil:
        """Returns the record's size. Positions that are out of order cannot lead outside the buffer."""
        cdef int64_t end = min(max(self.bounds[index + 1], self.start), self.last)
        cdef size_t size = end - self.start
        record[0] = <const uint8_t*>self.view.buffer.buf + self.start
        self.start = end
        return size


cdef inline bint is_blank(const uint8_t* record, size_t size) noexcept nogil:
    """As `bytes.isspace`, but true for no bytes."""
    cdef size_t i
    for i in range(size):
        if record[i] != c" " and not c"\t" <= record[i] <= c"\r":
            return False
    return True
