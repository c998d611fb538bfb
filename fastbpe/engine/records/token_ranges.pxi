# Moving and hashing documents that are already ids, many at a time and without the GIL.

def gather(data, starts, sizes, out):
    """Copies ranges of bytes from `data` to `out`, one after another. `starts` and `sizes` are int64."""
    cdef View source = View(data, PyBUF_C_CONTIGUOUS), target = View(out, PyBUF_C_CONTIGUOUS | PyBUF_WRITABLE)
    cdef View start_view = View(starts, PyBUF_C_CONTIGUOUS), size_view = View(sizes, PyBUF_C_CONTIGUOUS)
    cdef size_t i = 0, start, size, done = 0, available = source.buffer.len, room = target.buffer.len
    cdef size_t count = min(start_view.buffer.len, size_view.buffer.len) // sizeof(int64_t)
    with nogil:
        while i < count:
            start, size = (<const int64_t*>start_view.buffer.buf)[i], (<const int64_t*>size_view.buffer.buf)[i]
            if start > available or size > available - start or size > room - done:
                break
            memmove(<uint8_t*>target.buffer.buf + done, <const uint8_t*>source.buffer.buf + start, size)
            done += size
            i += 1
    if i < count:
        raise ValueError("A document is outside its buffer.")


cdef inline uint64_t id_of_width(const void* ids, size_t width, size_t i) noexcept nogil:
    if width == 4:
        return (<const uint32_t*>ids)[i]
    return (<const uint16_t*>ids)[i] if width == 2 else (<const uint8_t*>ids)[i]


cdef inline uint64_t absorb(uint64_t state, uint64_t word) noexcept nogil:
    state = (state ^ word) * 0x9E3779B97F4A7C15ULL
    return state ^ (state >> 29)


def hash_documents(ids, size_t width, positions):
    """A uint64 for each document, which depends on its ids but not on their `width` in bytes.

    It decides which documents `mix` holds out, so it must never change.
    """
    cdef View view = View(ids, PyBUF_C_CONTIGUOUS), bounds_view = View(positions, PyBUF_C_CONTIGUOUS)
    if width not in (1, 2, 4) or <size_t>bounds_view.buffer.len < sizeof(int64_t):
        raise ValueError("The width is not supported, or there are no positions.")
    cdef const int64_t* bounds = <const int64_t*>bounds_view.buffer.buf
    cdef const void* data = view.buffer.buf
    cdef size_t i = 0, at, end, count = bounds_view.buffer.len // sizeof(int64_t) - 1, most = view.buffer.len // width
    cdef Block hashes = new_block(count * sizeof(uint64_t))
    cdef uint64_t state
    with nogil:
        while i < count:
            at, end = bounds[i], bounds[i + 1]
            if not at <= end <= most:
                break
            state = absorb(0, end - at)
            while at + 1 < end:
                state = absorb(state, id_of_width(data, width, at) | id_of_width(data, width, at + 1) << 32)
                at += 2
            (<uint64_t*>hashes.buffer.data)[i] = absorb(state, id_of_width(data, width, at)) if at < end else state
            i += 1
    if i < count:
        raise ValueError("A document is outside its buffer.")
    hashes.size = count * sizeof(uint64_t)
    return hashes
