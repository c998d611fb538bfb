# The step that puts text, nearly always a space, before a segment.

cdef struct Prefix:
    const uint8_t* text
    size_t size
    bint first_only  # only the first segment of a document gets it
    bint doubles  # a segment that already starts with it gets it too
    bint by_trace  # "first" is any segment that starts with what the document's first character became


cdef int add_prefix(const void* data, TracedText source, TextBuffer* out, const StepContext* context) noexcept nogil:
    cdef const Prefix* prefix = <const Prefix*>data
    cdef bint added, first = context.first
    if prefix.by_trace:
        first = context.opens_document and source.traces != NULL and source.traces[0].start == 0
    if context.continues or (prefix.first_only and not first):
        return UNCHANGED
    if not prefix.doubles and source.length >= prefix.size and memcmp(source.text, prefix.text, prefix.size) == 0:
        return UNCHANGED
    if context.aligns_exactly:
        added = append_instead(out, part_of(source, 0, 1), prefix.text, prefix.size)
    else:
        added = append_before(out, source, prefix.text, prefix.size)
    return CHANGED if added and append(out, source) else STEP_FAILED


cdef bint prefix_keeps_apart(const void* data, uint32_t left, uint32_t right) noexcept nogil:
    return True


@cython.final
cdef class PrefixStep(NormalizerStep):
    cdef Prefix prefix
    cdef bytes text

    def __cinit__(self, str text not None, bint first_only, bint doubles, bint by_trace):
        self.text, self.needs_traces = text.encode(), by_trace
        self.prefix = Prefix(self.text, len(self.text), first_only, doubles, by_trace)
        self.functions = StepFunctions(&self.prefix, add_prefix, prefix_keeps_apart, 1, NULL, NULL)
