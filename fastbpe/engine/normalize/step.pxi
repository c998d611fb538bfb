# The interface of a normalizer step, and running a list of steps.
#
# A step rewrites one segment: the text between two added tokens. Most text is already normal, so a step
# that has nothing to change says so and copies nothing.

cdef enum:
    MAX_STEPS = 128
    MAX_PRESPLITS = 8
    # The results of a step
    STEP_FAILED = 0  # memory ran out, or the call was interrupted
    UNCHANGED = 1
    CHANGED = 2


cdef struct StepContext:
    bint first  # the segment starts its document
    bint continues  # the segment starts where a longer text was divided, so it gets no prefix
    bint opens_document  # the text that the segment is in starts its document
    bint aligns_exactly  # traces are as in tokenizers, where they need not cover all that a character came from
    Buffer* scratch
    SplitMemory* split_memory
    Fault* fault  # a step that fails sets it, unless memory ran out
    InterruptCheck* interrupt  # or NULL


cdef struct StepFunctions:
    const void* data  # passed to the functions
    # Appends the new text to the buffer, unless it returns UNCHANGED. The text is never empty.
    int (*run)(const void*, TracedText, TextBuffer*, const StepContext*) noexcept nogil
    # Whether two adjacent characters stay as they are, whatever surrounds them. Long texts are divided only there.
    bint (*keeps_apart)(const void*, uint32_t, uint32_t) noexcept nogil
    size_t shrinkage  # an upper bound on the input bytes that become one output byte; 0 if there is none
    # Not NULL in a late step that does not run, but splits: the steps after it take one piece at a time.
    const SplitFunctions* presplit
    # Whether a character always becomes text that starts with a space. It may be NULL.
    bint (*makes_space)(const void*, uint32_t) noexcept nogil


cdef class NormalizerStep:
    """The base of the steps that Python can make. Each subclass fills in `functions`."""

    cdef StepFunctions functions
    cdef bint needs_traces, backtracks


@cython.final
cdef class PresplitStep(NormalizerStep):
    cdef GeneralSplitter splitter

    def __cinit__(self, GeneralSplitter splitter not None):
        if splitter.functions.by_byte:
            raise ValueError("A normalizer step cannot follow a split of bytes.")
        self.splitter, self.backtracks = splitter, splitter.functions.backtracks
        self.functions = StepFunctions(NULL, NULL, NULL, not splitter.functions.drops, &splitter.functions, NULL)


cdef struct Normalization:
    # Mirrors `_spec.Normalization`. Normalized added tokens are searched for after the first `early_count` steps.
    StepFunctions steps[MAX_STEPS]
    size_t early_count
    size_t count
    size_t presplits
    bint needs_traces
    bint aligns_exactly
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
            # A buffer that nothing was written to may have no memory.
            text[0] = content_of(&pair[turn], text.traces != NULL) if pair[turn].size else part_of(text[0], 0, 0)
            turn ^= 1
    return True


cdef inline bint always_apart(
    const Normalization* normalization, const SplitFunctions* splitter, uint32_t left, uint32_t* right
) noexcept nogil:
    """Whether two characters reach the first split, and it always splits them. `right` may turn into a space."""
    cdef const StepFunctions* step
    cdef size_t i
    for i in range(normalization.count):
        step = &normalization.steps[i]
        if step.presplit != NULL:
            splitter = step.presplit
            break
        if step.makes_space != NULL and step.makes_space(step.data, right[0]):
            right[0] = c" "
        if not step.keeps_apart(step.data, left, right[0]):
            return False
    return splitter.always_splits(splitter.data, left, right[0])


@cython.final
cdef class Normalizer:
    """A list of steps. Made by `normalizers.normalizer_for`."""

    cdef Normalization normalization
    cdef list steps  # keeps their data alive
    cdef size_t shrinkage
    cdef bint backtracks

    def __cinit__(self, list early not None, list late not None, bint marks_spaces_early, bint aligns_exactly):
        cdef NormalizerStep step
        self.steps, self.shrinkage = early + late, 1
        if len(self.steps) > MAX_STEPS or None in self.steps:
            raise ValueError(f"A normalizer is a list of up to {MAX_STEPS} steps.")
        for step in self.steps:
            if step.functions.presplit != NULL:
                self.normalization.presplits += 1
                if step in early or self.normalization.presplits > MAX_PRESPLITS:
                    raise ValueError(f"A normalizer has up to {MAX_PRESPLITS} splits, all among its late steps.")
            elif step.functions.run == NULL:
                raise TypeError("NormalizerStep is only a base class.")
            self.backtracks |= step.backtracks
            self.normalization.needs_traces |= step.needs_traces
            self.normalization.steps[self.normalization.count] = step.functions
            self.normalization.count += 1
            self.shrinkage = min(self.shrinkage * step.functions.shrinkage, <size_t>1 << 20)
        self.normalization.aligns_exactly = aligns_exactly or self.normalization.needs_traces
        self.normalization.early_count, self.normalization.marks_spaces_early = len(early), marks_spaces_early

    def __call__(self, str text not None):
        """The text after the early steps."""
        cdef bytes data = text.encode()
        cdef Block copy = padded_copy(data), scratch = new_block(0)
        cdef TracedText result = TracedText(copy.buffer.data, len(data), NULL)
        cdef SplitMemory memory
        cdef Fault fault = Fault(NO_MEMORY, 0, 0)
        cdef StepContext context = StepContext(True, False, True, False, &scratch.buffer, &memory, &fault, NULL)
        cdef TextBuffer pair[2]
        memset(pair, 0, sizeof(pair))
        memset(&memory, 0, sizeof(SplitMemory))
        try:
            if not run_steps(self.normalization.steps, self.normalization.early_count, &result, pair, &context):
                if fault.kind == TOO_MANY_STEPS:
                    raise_too_many_steps(fault, "")
                raise MemoryError("Could not allocate memory to normalize the text.")
            return PyUnicode_DecodeUTF8(<const char*>result.text, result.length, NULL)
        finally:
            release_text_buffer(&pair[0])
            release_text_buffer(&pair[1])
            release_split_memory(&memory)
