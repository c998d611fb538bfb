# The steps that replace single characters.

cdef struct Replacement:
    uint32_t point
    uint8_t lead  # its first byte
    const uint8_t* text
    size_t size


cdef inline size_t next_replaced(
    const Replacement* replacement, TracedText source, size_t at, InterruptCheck* interrupt
) noexcept nogil:
    cdef size_t tries = 0
    at = find_byte(source.text, replacement.lead, at, source.length)
    while at < source.length and decode_character(source.text + at) != replacement.point:
        tries += 1
        if should_stop_at(interrupt, tries):
            return source.length
        at = find_byte(source.text, replacement.lead, at + 1, source.length)
    return at


cdef int replace_character(
    const void* data, TracedText source, TextBuffer* out, const StepContext* context
) noexcept nogil:
    cdef const Replacement* replacement = <const Replacement*>data
    cdef size_t copied = 0, count = 0, at = next_replaced(replacement, source, 0, context.interrupt)
    if at == source.length:
        return UNCHANGED
    while at < source.length:
        count += 1
        if should_stop_at(context.interrupt, count) or not append(out, part_of(source, copied, at)):
            return STEP_FAILED
        copied = at + character_size(replacement.lead)
        if not append_instead(out, part_of(source, at, copied), replacement.text, replacement.size):
            return STEP_FAILED
        at = next_replaced(replacement, source, copied, context.interrupt)
    return CHANGED if append(out, part_of(source, copied, source.length)) else STEP_FAILED


cdef bint replaces_nothing(
    const Normalization* normalization, TracedText source, InterruptCheck* interrupt
) noexcept nogil:
    """Every step must be a ReplaceCharacterStep."""
    cdef size_t i
    for i in range(normalization.count):
        if next_replaced(<const Replacement*>normalization.steps[i].data, source, 0, interrupt) < source.length:
            return False
    return True


cdef bint neither_is_replaced(const void* data, uint32_t left, uint32_t right) noexcept nogil:
    cdef uint32_t point = (<const Replacement*>data).point
    # Two surrogates make one character above U+FFFF, and one alone becomes U+FFFD.
    return left != point and right != point and not (point >= 0xFFFD and (is_surrogate(left) or is_surrogate(right)))


@cython.final
cdef class ReplaceCharacterStep(NormalizerStep):
    cdef Replacement replacement
    cdef bytes text

    def __cinit__(self, str character not None, str text not None):
        cdef bytes old = character.encode()
        self.text = text.encode()
        self.replacement = Replacement(ord(character), old[0], self.text, len(self.text))
        self.functions = StepFunctions(
            &self.replacement, replace_character, neither_is_replaced, len(old) if text else 0, NULL, NULL
        )


cdef inline uint32_t shown_byte(uint32_t byte) noexcept nogil:
    """As in _spec/byte_level.py."""
    if byte <= 0x20:
        return 0x100 + byte
    return 0x121 + byte - 0x7F if 0x7F <= byte <= 0xA0 else 0x143 if byte == 0xAD else byte


cdef int show_bytes(const void* data, TracedText source, TextBuffer* out, const StepContext* context) noexcept nogil:
    cdef uint8_t shown[4]
    cdef size_t at, size
    for at in range(source.length):
        size = write_character(shown, shown_byte(source.text[at])) - shown
        if should_stop_at(context.interrupt, at) or not append_instead(out, part_of(source, at, at + 1), shown, size):
            return STEP_FAILED
    return CHANGED


cdef bint both_show_as_themselves(const void* data, uint32_t left, uint32_t right) noexcept nogil:
    return 0x20 < left < 0x7F and 0x20 < right < 0x7F


@cython.final
cdef class ShowBytesStep(NormalizerStep):
    """Writes each byte as the printable character that GPT-2 uses for it."""

    def __cinit__(self):
        self.functions = StepFunctions(NULL, show_bytes, both_show_as_themselves, 1, NULL, NULL)
