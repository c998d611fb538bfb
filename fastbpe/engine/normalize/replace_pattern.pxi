# The steps that replace runs of characters: each match of a pattern, and the white space at a segment's ends.

cdef struct PatternReplacement:
    const General* finder  # a match is a gap, and each other character a piece
    const uint8_t* text
    size_t size
    const uint32_t* readable  # the edges of the set of characters that a match can have
    size_t readable_count


cdef int replace_pattern(
    const void* data, TracedText source, TextBuffer* out, const StepContext* context
) noexcept nogil:
    cdef const PatternReplacement* step = <const PatternReplacement*>data
    cdef SplitCursor cursor = start_split(source.text, 0, source.length, context.split_memory, context.interrupt)
    cdef size_t copied = 0, at, size
    cdef const uint8_t* marks
    while cursor.at < source.length:
        if not mark_block(step.finder, &cursor):
            context.fault[0] = cursor.fault
            return STEP_FAILED
        marks, size = cursor.memory.marks.data, cursor.marked_until - cursor.at
        at = find_byte(marks, STARTS_GAP, 0, size)
        while at < size:
            if not append(out, part_of(source, copied, cursor.at + at)):
                return STEP_FAILED
            at = next_marked(marks, at + 1)
            copied = cursor.at + at
            # As in tokenizers, the new text has the trace of the last character that it replaces.
            if not append_instead(out, part_of(source, copied - 1, copied), step.text, step.size):
                return STEP_FAILED
            at = find_byte(marks, STARTS_GAP, at, size)
        cursor.at = cursor.marked_until
        if cursor.at < source.length and should_stop(context.interrupt):
            return STEP_FAILED
    if not copied:
        return UNCHANGED
    return CHANGED if append(out, part_of(source, copied, source.length)) else STEP_FAILED


cdef bint replacing_keeps_apart(const void* data, uint32_t left, uint32_t right) noexcept nogil:
    """A match may start with the right character, if the new text does too."""
    cdef const PatternReplacement* step = <const PatternReplacement*>data
    if not general_always_splits(step.finder, left, right) or is_member(step.readable, step.readable_count, left):
        return False
    if step.size and decode_character(step.text) == right:
        return True
    return not is_member(step.readable, step.readable_count, right)


@cython.final
cdef class ReplacePatternStep(NormalizerStep):
    cdef PatternReplacement step
    cdef GeneralSplitter finder
    cdef bytes text
    cdef Block readable

    def __cinit__(self, GeneralSplitter finder not None, str text not None, readable):
        if finder.general.by_byte:
            raise ValueError("A normalizer cannot replace bytes.")
        self.finder, self.text, self.readable = finder, text.encode(), uint32_block(list(readable))
        self.step = PatternReplacement(
            &finder.general, self.text, len(self.text), <uint32_t*>self.readable.buffer.data, len(readable)
        )
        self.backtracks = finder.functions.backtracks
        self.functions = StepFunctions(&self.step, replace_pattern, replacing_keeps_apart, 0, NULL, NULL)


cdef struct Strip:
    bint left, right


cdef int strip_ends(const void* data, TracedText source, TextBuffer* out, const StepContext* context) noexcept nogil:
    cdef const Strip* strip = <const Strip*>data
    cdef size_t start = 0, end = source.length
    while strip.left and not context.continues and start < end and is_white_space(source.text + start):
        start += character_size(source.text[start])
    while strip.right and start < end and is_white_space(source.text + previous_character(source.text, end)):
        end = previous_character(source.text, end)
    if end - start == source.length:
        return UNCHANGED
    return CHANGED if append(out, part_of(source, start, end)) else STEP_FAILED


cdef bint left_is_not_space(const void* data, uint32_t left, uint32_t right) noexcept nogil:
    return not classes[left] & SPACE


@cython.final
cdef class StripStep(NormalizerStep):
    cdef Strip strip

    def __cinit__(self, bint left, bint right):
        self.strip = Strip(left, right)
        self.functions = StepFunctions(&self.strip, strip_ends, left_is_not_space, 0, NULL, NULL)
