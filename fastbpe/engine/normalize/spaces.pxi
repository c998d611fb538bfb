# The steps that handle spaces: the space mark, and a space before the text.
#
# Where a model writes a space as U+2581, the engine does the reverse: its tokens hold real spaces,
# so only a U+2581 in the text has to be rewritten.

cdef enum:
    SPACE_MARK = 0x2581


cdef inline size_t next_mark(TracedText source, size_t at, InterruptCheck* interrupt) noexcept nogil:
    cdef size_t tries = 0
    at = find_byte(source.text, 0xE2, at, source.length)
    while at < source.length and decode_character(source.text + at) != SPACE_MARK:
        tries += 1
        at = source.length if should_stop_at(interrupt, tries) else find_byte(source.text, 0xE2, at + 1, source.length)
    return at


cdef int mark_spaces(const void* data, TracedText source, TextBuffer* out, const StepContext* context) noexcept nogil:
    cdef size_t copied = 0, marks = 0, at = next_mark(source, 0, context.interrupt)
    if at == source.length:
        return UNCHANGED
    while at < source.length:
        marks += 1
        if should_stop_at(context.interrupt, marks) or not append(out, part_of(source, copied, at)):
            return STEP_FAILED
        copied = at + 3
        if not append_instead(out, part_of(source, at, copied), b" ", 1):
            return STEP_FAILED
        at = next_mark(source, copied, context.interrupt)
    return CHANGED if append(out, part_of(source, copied, source.length)) else STEP_FAILED


cdef bint neither_is_a_mark(const void* data, uint32_t left, uint32_t right) noexcept nogil:
    return left != SPACE_MARK and right != SPACE_MARK


@cython.final
cdef class MarkSpacesStep(NormalizerStep):
    def __cinit__(self):
        self.functions = StepFunctions(NULL, mark_spaces, neither_is_a_mark, 3)


cdef struct Prefix:
    bint first_only  # only the first segment of a document gets one
    bint doubles  # a segment that already starts with a space gets one too


cdef int add_prefix(const void* data, TracedText source, TextBuffer* out, const StepContext* context) noexcept nogil:
    cdef const Prefix* prefix = <const Prefix*>data
    if context.continues or (prefix.first_only and not context.first):
        return UNCHANGED
    if source.text[0] == c" " and not prefix.doubles:
        return UNCHANGED
    return CHANGED if append_space_before(out, source) and append(out, source) else STEP_FAILED


cdef bint always_apart(const void* data, uint32_t left, uint32_t right) noexcept nogil:
    return True


@cython.final
cdef class PrefixStep(NormalizerStep):
    cdef Prefix prefix

    def __cinit__(self, bint first_only, bint doubles):
        self.prefix = Prefix(first_only, doubles)
        self.functions = StepFunctions(&self.prefix, add_prefix, always_apart, 1)
