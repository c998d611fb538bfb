# Growable memory, for use without the GIL.

cdef enum:
    PADDING = 96  # readable bytes that follow any text, since vector code reads past its end
    TEXT_START = 16  # zeros before a text, which the UTF-8 check and the cutter look back at
    KEPT_SCRATCH = 1 << 20  # scratch memory above this is given back after a call
    MANY_DOCUMENTS = 1024  # even listing so many is worth releasing the GIL for
    HUGE_IDS = 1 << 20  # so many ids are moved, not copied, so that they are never held twice


cdef struct Buffer:
    uint8_t* data
    size_t capacity


cdef bint resize(Buffer* buffer, size_t capacity) noexcept nogil:
    cdef void* data = realloc(buffer.data, capacity or 1)
    if data == NULL:
        return False
    advise_huge(data, capacity)
    buffer.data = <uint8_t*>data
    buffer.capacity = capacity
    return True


cdef inline bint reserve(Buffer* buffer, size_t size) noexcept nogil:
    """Makes room for `size` bytes, keeping the content. False if memory ran out."""
    if unlikely(size >= buffer.capacity):
        return resize(buffer, max(size + SPARE, buffer.capacity + buffer.capacity // 2))
    return True


cdef inline int require(Buffer* buffer, size_t size) except -1:
    if not reserve(buffer, size):
        raise MemoryError(f"Could not allocate {size:,} bytes. Pass less input at a time.")
    return 0


cdef inline void release(Buffer* buffer) noexcept nogil:
    free(buffer.data)
    buffer.data = NULL
    buffer.capacity = 0


cdef inline void trim(Buffer* buffer) noexcept nogil:
    if unlikely(buffer.capacity > KEPT_SCRATCH):
        release(buffer)


@cython.final
@cython.no_gc
cdef class Block:
    """Memory that Python owns, and that NumPy can view without a copy."""

    cdef Buffer buffer
    cdef size_t size
    cdef SpareMemory home  # or None

    def __dealloc__(self):
        if self.home is not None:
            self.home.keep(&self.buffer)
        release(&self.buffer)

    def __getbuffer__(self, Py_buffer* view, int flags):
        PyBuffer_FillInfo(view, self, self.buffer.data, self.size, False, flags)


cdef Block new_block(size_t size):
    cdef Block block = Block.__new__(Block)
    require(&block.buffer, size)
    block.size = size
    return block


cdef Block zeroed_block(size_t size):
    cdef Block block = new_block(size)
    memset(block.buffer.data, 0, size)
    return block


cdef Block copied_block(const void* data, size_t size):
    cdef Block block = new_block(size)
    memcpy(block.buffer.data, data, size)
    return block


cdef Block shortened(Block block, size_t size):
    if block.buffer.capacity <= KEPT_SCRATCH:
        # Shrinking a small block in place would have malloc map fresh pages for every call.
        return copied_block(block.buffer.data, size)
    resize(&block.buffer, size)
    block.size = size
    return block


cdef Block uint32_block(list values):
    cdef Block block = new_block(sizeof(uint32_t) * len(values))
    cdef Py_ssize_t i
    for i in range(len(values)):
        (<uint32_t*>block.buffer.data)[i] = values[i]
    return block


cdef Block padded_copy(bytes data):
    cdef Block block = new_block(len(data) + PADDING)
    memcpy(block.buffer.data, PyBytes_AS_STRING(data), len(data))
    memset(block.buffer.data + len(data), 0, PADDING)
    return block


@cython.final
@cython.internal
@cython.no_gc
cdef class View:
    """A hold on another object's buffer, which stops it from being resized or freed."""

    cdef Py_buffer buffer

    def __cinit__(self, source, int flags):
        PyObject_GetBuffer(source, &self.buffer, flags)

    def __dealloc__(self):
        PyBuffer_Release(&self.buffer)
