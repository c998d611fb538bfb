# The interface of a normalizer step, and running a list of steps.
#
# A step rewrites one segment: the text between two added tokens. Most text is already normal, so a step
# that has nothing to change says so and copies nothing.

cdef enum:
    MAX_STEPS = 64
    # The results of a step
    STEP_FAILED = 0  # memory ran out, or the call was interrupted
    UNCHANGED = 1
    CHANGED = 2


cdef struct StepContext:
    bint first  # the segment starts its document
    bint continues  # the segment starts where a longer text was divided, so it gets no prefix
    Buffer* scratch
    InterruptCheck* interrupt  # or NULL


cdef struct StepFunctions:
    const void* data  # passed to the two functions
    # Appends the new text to the buffer, unless it returns UNCHANGED. The text is never empty.
    int (*run)(const void*, TracedText, TextBuffer*, const StepContext*) noexcept nogil
    # Whether two adjacent characters stay as they are, whatever surrounds them. Long texts are divided only there.
    bint (*keeps_apart)(const void*, uint32_t, uint32_t) noexcept nogil
    size_t shrinkage  # an upper bound on the input bytes that become one output byte


cdef class NormalizerStep:
    """The base of the steps that Python can make. Each subclass fills in `functions`."""

    cdef StepFunctions functions


cdef struct Normalization:
    # Mirrors `_spec.Normalization`. Normalized added tokens are searched for after the first `early_count` steps.
    StepFunctions steps[MAX_STEPS]
    size_t early_count
    size_t count
    bint marks_spaces_early  # U+0020 then stands for U+2581 in that search, and is not white space


cdef bint run_steps(
    const StepFunctions* steps, size_t count, TracedText* text, TextBuffer* pair, const StepContext* context
) noexcept nogil:
    """Replaces `text`, using the two buffers of `pair` in turn. False if a step failed."""
    cdef size_t i, turn = 0
    cdef int result
    for i in range(count):
        if not text.length:
            break
        pair[turn].size = 0
        result = steps[i].run(steps[i].data, text[0], &pair[turn], context)
        if result == STEP_FAILED:
            return False
        if result == CHANGED:
            text[0] = content_of(&pair[turn], text.origins != NULL)
            turn ^= 1
    return True


cdef inline bint keeps_apart(const Normalization* normalization, uint32_t left, uint32_t right) noexcept nogil:
    cdef size_t i
    for i in range(normalization.count):
        if not normalization.steps[i].keeps_apart(normalization.steps[i].data, left, right):
            return False
    return True


@cython.final
cdef class Normalizer:
    """A list of steps. Made by `assembly.normalizer_for`."""

    cdef Normalization normalization
    cdef list steps  # keeps their data alive
    cdef size_t shrinkage

    def __cinit__(self, list early not None, list late not None, bint marks_spaces_early):
        cdef NormalizerStep step
        self.steps, self.shrinkage = early + late, 1
        if len(self.steps) > MAX_STEPS or None in self.steps:
            raise ValueError(f"A normalizer is a list of up to {MAX_STEPS} steps.")
        for step in self.steps:
            if step.functions.run == NULL:
                raise TypeError("NormalizerStep is only a base class.")
            self.normalization.steps[self.normalization.count] = step.functions
            self.normalization.count += 1
            self.shrinkage = min(self.shrinkage * step.functions.shrinkage, <size_t>1 << 20)
        self.normalization.early_count, self.normalization.marks_spaces_early = len(early), marks_spaces_early

    def __call__(self, str text not None):
        """The text after the early steps."""
        cdef bytes data = text.encode()
        cdef Block copy = padded_copy(data), scratch = new_block(0)
        cdef TracedText result = TracedText(copy.buffer.data, len(data), NULL)
        cdef StepContext context = StepContext(True, False, &scratch.buffer, NULL)
        cdef TextBuffer pair[2]
        memset(pair, 0, sizeof(pair))
        try:
            if not run_steps(self.normalization.steps, self.normalization.early_count, &result, pair, &context):
                raise MemoryError("Could not allocate memory to normalize the text.")
            return PyUnicode_DecodeUTF8(<const char*>result.text, result.length, NULL)
        finally:
            release_text_buffer(&pair[0])
            release_text_buffer(&pair[1])
