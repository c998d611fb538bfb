# Markers: the ids that go before and after each document, such as BOS and EOS.

cdef struct Markers:
    const uint32_t* ids  # those before, then those after
    size_t before
    size_t after


cdef Block set_markers(Markers* markers, tuple before, tuple after):
    """The caller keeps the result alive while it uses `markers`."""
    cdef Block ids = uint32_block([*before, *after])
    markers[0] = Markers(<uint32_t*>ids.buffer.data, len(before), len(after))
    return ids
