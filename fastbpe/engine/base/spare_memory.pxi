# Reusing the memory of large results that have been freed. Fresh pages cost a tenth of a long run.

cdef enum:
    SPARE_BLOCKS = 3  # ids, spans and one more of either
    MAX_SPARE_BYTES = 128 << 20  # in all


cdef inline double nearness(size_t capacity, size_t size) noexcept nogil:
    return <double>min(capacity, size) / max(capacity, size)


@cython.final
@cython.internal
cdef class SpareMemory:
    """An engine has one, and so does each result that may go back to it."""

    cdef Buffer blocks[SPARE_BLOCKS]
    cdef bint is_closed

    def __dealloc__(self):
        self.clear(True)

    cdef void clear(self, bint for_good) noexcept:
        cdef size_t i
        with cython.critical_section(self):
            self.is_closed |= for_good
            for i in range(SPARE_BLOCKS):
                release(&self.blocks[i])

    cdef void keep(self, Buffer* buffer) noexcept:
        """Takes the buffer's memory, if there is room for it."""
        cdef size_t i, total = buffer.capacity, empty = SPARE_BLOCKS
        if buffer.capacity <= KEPT_SCRATCH:
            return
        with cython.critical_section(self):
            for i in range(SPARE_BLOCKS):
                total += self.blocks[i].capacity
                if self.blocks[i].data == NULL:
                    empty = i
            if empty < SPARE_BLOCKS and total <= MAX_SPARE_BYTES and not self.is_closed:
                self.blocks[empty], buffer[0] = buffer[0], self.blocks[empty]

    cdef Block block_for(self, size_t size):
        """Returns an empty Block that will come back here. It has the spare memory that is nearest to `size`."""
        cdef Block block = new_block(0)
        cdef size_t i, best = 0
        if size <= KEPT_SCRATCH:
            return block
        block.home = self
        with cython.critical_section(self):
            for i in range(SPARE_BLOCKS):
                if nearness(self.blocks[i].capacity, size) > nearness(self.blocks[best].capacity, size):
                    best = i
            if self.blocks[best].data != NULL:
                release(&block.buffer)
                self.blocks[best], block.buffer = block.buffer, self.blocks[best]
        return block
