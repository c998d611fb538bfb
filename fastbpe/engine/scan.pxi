# The scalar scanner: the split patterns, branch by branch. It is the ground truth for the vector
# kernels, and takes the pieces that they find too hard.

cdef struct Scanner:
    const Rules* rules
    const uint8_t* text
    size_t end


cdef enum:
    SPLIT_BYTES = 2048
    OTHER = 64  # in `class_at`, for a character with no other flag


cdef inline uint8_t class_at(const Scanner* s, size_t at) noexcept nogil:
    """0 at the end of the text."""
    if at >= s.end:
        return 0
    return classes[decode_character(s.text + at)] or OTHER


cdef inline size_t step(const Scanner* s, size_t at) noexcept nogil:
    # Branches, so that a long run does not wait for each load before the next.
    if s.text[at] < 0x80:
        return at + 1
    if s.text[at] < 0xE0:
        return at + 2
    return at + 3 if s.text[at] < 0xF0 else at + 4


cdef inline size_t skip_ascii(const uint8_t* text, size_t at, size_t end, uint8_t flags) noexcept nogil:
    """Hurries, eight bytes at a time, over ASCII with exactly these class flags."""
    cdef size_t i
    cdef uint8_t differ
    while at + 8 <= end:
        differ = 0
        for i in range(8):
            differ |= text[at + i] & 0x80 | classes[text[at + i]] ^ flags
        if differ:
            break
        at += 8
    return at


cdef inline size_t skip_alike(const Scanner* s, size_t at) noexcept nogil:
    """Passes the character at `at`, and perhaps more of its class and size."""
    if s.text[at] < 0x80 and s.text[at] == s.text[at + 1]:
        return skip_ascii(s.text, at + 1, s.end, classes[s.text[at]])
    return step(s, at)


cdef inline size_t skip(const Scanner* s, size_t at, uint8_t wanted) noexcept nogil:
    while class_at(s, at) & wanted:
        at = skip_alike(s, at)
    return at


cdef inline size_t contraction_at(const Scanner* s, size_t at, bint any_case) noexcept nogil:
    return contraction(s.text + at, s.end - at, any_case) if at < s.end and s.text[at] == c"'" else 0


cdef inline size_t after_prefix(const Scanner* s, size_t at) noexcept nogil:
    # [^\r\n\p{L}\p{N}]?
    return at if class_at(s, at) & (NEWLINE | LETTER | DIGIT) else step(s, at)


cdef size_t scan_space(const Scanner* s, size_t start) noexcept nogil:
    # \s++$ | \s*[\r\n] | \s+(?!\S) | \s, of which the first two are not in every pattern
    cdef size_t at = start, last = start, after_newline = 0
    while class_at(s, at) & SPACE:
        last = at
        at = skip_alike(s, at)
        if s.text[last] < 0x80:
            last = at - 1
        if class_at(s, last) & NEWLINE:
            after_newline = at
    if after_newline and s.rules.family != GPT2 and not (at == s.end and s.rules.whole_end_space):
        return after_newline
    return at if at == s.end or last == start else last


cdef size_t scan_rest(const Scanner* s, size_t start) noexcept nogil:
    # \p{N}{1,3} | ?[^\s\p{L}\p{N}]+[\r\n/]* | white space
    cdef size_t at = start
    if class_at(s, start) & DIGIT:
        for _ in range(s.rules.max_digits):
            if class_at(s, at) & DIGIT:
                at = step(s, at)
        return at
    at += s.text[at] == c" "
    if not class_at(s, at) & (OTHER | MARK):
        return scan_space(s, start)
    at = skip(s, at, OTHER | MARK)
    while class_at(s, at) & NEWLINE or (s.rules.family == O200K and at < s.end and s.text[at] == c"/"):
        at += 1
    return at


cdef size_t scan_gpt2(const Scanner* s, size_t start) noexcept nogil:
    if contraction_at(s, start, False):
        return start + contraction_at(s, start, False)
    cdef size_t at = start + (s.text[start] == c" ")
    cdef uint8_t found = class_at(s, at)
    if found & LETTER:
        return skip(s, at, LETTER)
    if found & DIGIT:
        return skip(s, at, DIGIT)
    if found & (OTHER | MARK):
        return skip(s, at, OTHER | MARK)
    return scan_space(s, start)


cdef size_t scan_cl100k(const Scanner* s, size_t start) noexcept nogil:
    if contraction_at(s, start, True):
        return start + contraction_at(s, start, True)
    cdef size_t at = after_prefix(s, start)
    return skip(s, at, LETTER) if class_at(s, at) & LETTER else scan_rest(s, start)


cdef size_t scan_o200k(const Scanner* s, size_t start) noexcept nogil:
    # A mark could be the prefix too, but as a letter it gives the same piece.
    cdef size_t at = start if class_at(s, start) & MARK else after_prefix(s, start)
    cdef size_t after_caseless = 0
    cdef uint8_t found = class_at(s, at)
    if not found & (LETTER | MARK):
        return scan_rest(s, start)
    # upper* lower+, giving back to the last caseless letter if need be; or else upper+
    while found & (UPPER | MARK):
        at = skip_alike(s, at)
        if found & (LOWER | MARK):
            after_caseless = at
        found = class_at(s, at)
    if found & LOWER:
        at = skip(s, at, LOWER | MARK)
    elif after_caseless:
        at = after_caseless
    return at + (contraction_at(s, at, True) if s.rules.contractions else 0)


cdef size_t scan_piece(const Rules* rules, const uint8_t* text, size_t start, size_t end) noexcept nogil:
    """Where the piece that starts at `start` ends."""
    cdef Scanner scanner = Scanner(rules, text, end)
    if rules.family == GPT2:
        return scan_gpt2(&scanner, start)
    if rules.family == CL100K:
        return scan_cl100k(&scanner, start)
    return scan_o200k(&scanner, start)


cdef inline size_t split_some(
    const Kernel* kernel, const Rules* rules, const uint8_t* text, size_t at, size_t end, uint32_t* ends, int* saw_wide
) noexcept nogil:
    """Writes the ends of the pieces from `at`, for about SPLIT_BYTES. Returns how many."""
    cdef size_t count = 0, found, stop = min(at + SPLIT_BYTES, end)
    while at < stop:
        found = kernel.split(rules, text, at, stop, end, ends + count, saw_wide) if kernel.split else 0
        if found:
            count += found
        else:
            ends[count] = scan_piece(rules, text, at, end)
            saw_wide[0] |= text[ends[count] - 1] >= 0x80
            count += 1
        at = ends[count - 1]
    return count


cdef inline bint always_splits(uint32_t left, uint32_t right) noexcept nogil:
    """Whether every family ends a piece between two characters, whatever lies around them, and
    splits the text on each side as it would alone."""
    cdef uint8_t before = classes[left], after = classes[right]
    if right == c" ":
        return not before & SPACE
    if before & DIGIT:
        return not after & DIGIT and right >> 11 != 0xD800 >> 11
    # A surrogate may be half of a letter.
    return before & LETTER and not after & (LETTER | MARK) and right != c"'" and right >> 11 != 0xD800 >> 11
