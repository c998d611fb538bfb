# Reusing the memory of large results that have been freed. Fresh pages cost a tenth of a long run.

cdef enum:
    SPARE_BLOCKS = 3  # ids, spans and one more of either
    MAX_SPARE_BYTES = 128 << 20  # in all


cdef inline double nearness(size_t capacity, size_t size) noexcept nogil:
    return <double>min(capacity, size) / max(capacity, size)


@cython.final
@cython.internal
cdef class SpareMemory:
    """An engine has one, and so does each result that may go back to it. It needs no lock, so `fork` is safe."""

    cdef void* blocks[SPARE_BLOCKS]  # each starts with its capacity
    cdef size_t is_closed

    def __dealloc__(self):
        self.close()

    cdef void close(self) noexcept nogil:
        cdef size_t i
        atomic_store(&self.is_closed, True)
        for i in range(SPARE_BLOCKS):
            free(atomic_take(&self.blocks[i]))

    cdef size_t take_all(self, Buffer* taken) noexcept nogil:
        """Returns their bytes."""
        cdef size_t i, total = 0
        for i in range(SPARE_BLOCKS):
            taken[i].data = <uint8_t*>atomic_take(&self.blocks[i])
            taken[i].capacity = load64(taken[i].data) if taken[i].data != NULL else 0
            total += taken[i].capacity
        return total

    cdef void put_back(self, Buffer* taken) noexcept nogil:
        cdef size_t i
        for i in range(SPARE_BLOCKS):
            if taken[i].data != NULL:
                memcpy(taken[i].data, &taken[i].capacity, sizeof(size_t))
                if not atomic_put_if_empty(&self.blocks[i], taken[i].data):
                    free(taken[i].data)

    cdef void keep(self, Buffer* buffer) noexcept nogil:
        """Takes the buffer's memory, if there is room for it."""
        cdef Buffer taken[SPARE_BLOCKS]
        cdef size_t i
        if not KEPT_SCRATCH < buffer.capacity <= MAX_SPARE_BYTES or atomic_load(&self.is_closed):
            return
        if self.take_all(taken) + buffer.capacity <= MAX_SPARE_BYTES:
            for i in range(SPARE_BLOCKS):
                if taken[i].data == NULL:
                    taken[i], buffer[0] = buffer[0], taken[i]
        self.put_back(taken)

    cdef Block block_for(self, size_t size):
        """Returns an empty Block that will come back here. It has the spare memory that is nearest to `size`."""
        cdef Block block = new_block(0)
        cdef Buffer taken[SPARE_BLOCKS]
        cdef size_t i, best = 0
        if size <= KEPT_SCRATCH:
            return block
        block.home = self
        self.take_all(taken)
        for i in range(SPARE_BLOCKS):
            if nearness(taken[i].capacity, size) > nearness(taken[best].capacity, size):
                best = i
        if taken[best].data != NULL:
            release(&block.buffer)
            taken[best], block.buffer = block.buffer, taken[best]
        self.put_back(taken)
        return block
