# The splitter for the published patterns: a vector kernel, with the scalar scanner for what it leaves.

cdef struct BuiltIn:
    Rules rules
    const Kernel* kernel


cdef size_t split_built_in(const void* data, SplitCursor* cursor, uint32_t* ends) noexcept nogil:
    cdef const Kernel* kernel = (<const BuiltIn*>data).kernel
    cdef const Rules* rules = &(<const BuiltIn*>data).rules
    cdef const uint8_t* text = cursor.text
    cdef size_t at = cursor.at, end = cursor.end, count = 0, found, stop = min(at + SPLIT_BYTES, end)
    while at < stop:
        found = kernel.split(rules, text, at, stop, end, ends + count, &cursor.saw_wide) if kernel.split else 0
        if found:
            count += found
        else:
            ends[count] = scan_piece(rules, text, at, end)
            cursor.saw_wide |= text[ends[count] - 1] >= 0x80
            count += 1
        at = ends[count - 1]
    cursor.at = at
    return count


cdef bint built_in_always_splits(const void* data, uint32_t left, uint32_t right) noexcept nogil:
    """The left character is never white space."""
    cdef const Rules* rules = &(<const BuiltIn*>data).rules
    cdef uint8_t before = classes[left], after = classes[right]
    # A surrogate may be half of a letter.
    if before & SPACE or is_surrogate(right):
        return False
    if right == c" ":
        return True
    if rules.family == KIMI and before & after & HAN:
        return False
    if before & DIGIT:
        return not after & DIGIT
    return before & LETTER and not after & (LETTER | MARK) and right != c"'"


cdef dict FAMILIES = {
    "gpt2": GPT2, "gpt2 with lone digits": GPT2_DIGITS, "cl100k": CL100K, "o200k": O200K, "kimi": KIMI,
    "deepseek": DEEPSEEK,
}


@cython.final
cdef class BuiltInSplitter(Splitter):
    """Takes a `patterns.SplitRules`."""

    cdef BuiltIn built_in

    def __cinit__(self, split):
        cdef Rules* rules = &self.built_in.rules
        rules.family, rules.max_digits = FAMILIES[split.family], split.max_digits
        rules.whole_end_space, rules.contractions = split.whole_end_space, split.contractions
        rules.marks_are_letters = split.marks_are_letters
        self.built_in.kernel = kernel_in_use()
        self.functions = SplitFunctions(&self.built_in, split_built_in, built_in_always_splits, False, False, False)
        self.description = f"built-in ({split.family})"
