# Encoding a text in which only some characters may become control tokens, and marking the ids to train on.

@cython.final
cdef class ControlTokens:
    """The level of trust that each added token of an engine needs. Every special token is allowed."""

    cdef Engine engine
    cdef bytes actions
    cdef bytes needed
    cdef bint any_late

    def __cinit__(self, Engine engine not None, dict levels_by_id not None):
        cdef const SpecialTable* table = &engine.specials.table
        cdef size_t count = len(engine.specials.names)
        self.engine = engine
        self.actions = bytes([ALLOW] * count)
        self.needed = bytes([levels_by_id.get(table.ids[i], 0) for i in range(count)])
        self.any_late = any([self.needed[index] for index in engine.specials.late_indexes])

    cdef Policy policy_for(self, text, bytes levels):
        cdef Policy policy = Policy.__new__(Policy)
        cdef Text units
        require_str(text, &units)
        policy.actions = self.actions
        if levels is None:
            return policy
        if len(levels) != units.length:
            raise ValueError("There must be one level for each character.")
        policy.trust = Trust(levels, self.needed, self.any_late)
        return policy

    def encode(self, text, bytes levels, bint continues=False):
        """Returns uint32 ids. `levels` has each character's trust, or is None if all are trusted."""
        return encode_to_block(self.engine, self.policy_for(text, levels), text, continues)

    def encode_with_spans(self, text, bytes levels, bint continues=False):
        """Also returns the int64 start and end of each id's characters."""
        return encode_to_spans(self.engine, self.policy_for(text, levels), text, continues, SPANS)[:2]


def mask_of_spans(spans, list ranges not None):
    """Returns a byte for each span: 1 if it overlaps one of the ranges, which are in order."""
    cdef View view = View(spans, PyBUF_C_CONTIGUOUS)
    cdef const uint8_t* edges = <const uint8_t*>view.buffer.buf
    cdef size_t at = 0, count = view.buffer.len // (2 * sizeof(int64_t))
    cdef Block mask = zeroed_block(count)
    cdef uint64_t start, end
    for start, end in ranges:
        while at < count and load64(edges + 16 * at) < end:
            mask.buffer.data[at] = load64(edges + 16 * at + 8) > start
            at += 1
    return mask
