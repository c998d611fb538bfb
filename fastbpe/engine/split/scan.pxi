# The scalar scanner: the split patterns, branch by branch. It is the ground truth for the vector
# kernels, and takes the pieces that they find too hard.

cdef struct Scanner:
    const Rules* rules
    const uint8_t* text
    size_t end
    bint in_cjk  # DeepSeek: the piece lies in a run that its second split sets apart


cdef enum:
    OTHER = 256  # in `class_at`, for a character that is no letter, mark, digit or white space


cdef inline bint is_deepseek_cjk(uint32_t point) noexcept nogil:
    return 0x3040 <= point <= 0x30FF or 0x4E00 <= point <= 0x9FA5


cdef inline bint is_lone_digit(uint32_t point) noexcept nogil:
    # The two ranges are new in Unicode 17, by which tokenizers splits digits.
    return classes[point] & DIGIT or 0x11DE0 <= point <= 0x11DE9 or 0x16FF4 <= point <= 0x16FF6


cdef inline uint32_t class_at(const Scanner* s, size_t at) noexcept nogil:
    """0 at the end of the text, or of the segment that an earlier split leaves to the pattern."""
    if at >= s.end:
        return 0
    cdef uint32_t point = decode_character(s.text + at), found = classes[point]
    if not found & (LETTER | MARK | DIGIT | SPACE):
        found |= OTHER
    if s.rules.marks_are_letters and found & MARK:
        return LETTER
    if s.rules.family == KIMI and found & HAN:
        return HAN if found & LETTER else HAN | OTHER if found & MARK else found
    if s.rules.family == GPT2_DIGITS and is_lone_digit(point):
        return 0
    if s.rules.family == DEEPSEEK and (found & DIGIT or is_deepseek_cjk(point) != s.in_cjk):
        return 0
    return found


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


cdef inline size_t skip(const Scanner* s, size_t at, uint32_t wanted) noexcept nogil:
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
    cdef size_t at = start, size, after_newline = 0
    cdef uint32_t newlines
    while True:
        size = min(common_spaces(s.text + at, &newlines), s.end - at)
        newlines &= (1 << size) - 1
        after_newline = at + 64 - leading_zeros(newlines | 1) if newlines else after_newline
        if size == 16:  # a branch, so that a long run does not wait for each size
            at += 16
        elif class_at(s, at + size) & SPACE:
            at = step(s, at + size) if size == 0 else at + size
        else:
            at += size
            break
    cdef size_t last = previous_character(s.text, at)
    if after_newline and s.rules.family > GPT2_DIGITS and not (at == s.end and s.rules.whole_end_space):
        return after_newline
    return at if last == start or not class_at(s, at) else last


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
    cdef uint32_t found = class_at(s, at)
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
    cdef uint32_t found = class_at(s, at)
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


cdef inline bint is_ascii_letter(const Scanner* s, size_t at) noexcept nogil:
    return at < s.end and s.text[at] < 0x80 and classes[s.text[at]] & LETTER


cdef size_t match_deepseek(const Scanner* s, size_t start) noexcept nogil:
    """`start` if the third pattern does not match there."""
    cdef uint32_t found = class_at(s, start)
    cdef size_t at = step(s, start)
    if found & SYMBOL and s.text[start] < 0x80 and is_ascii_letter(s, at):
        while is_ascii_letter(s, at):
            at += 1
        return at
    if found & (LETTER | MARK) or (not found & (NEWLINE | SYMBOL) and class_at(s, at) & (LETTER | MARK)):
        return skip(s, at, LETTER | MARK)
    if found & SYMBOL or (s.text[start] == c" " and class_at(s, at) & SYMBOL):
        return skip(s, skip(s, at, SYMBOL), NEWLINE)
    return scan_space(s, start) if found & SPACE else start


cdef size_t scan_deepseek(Scanner* s, size_t start) noexcept nogil:
    cdef size_t at = start
    s.in_cjk = is_deepseek_cjk(decode_character(s.text + start))
    if not class_at(s, start):
        for _ in range(3):
            if at < s.end and classes[decode_character(s.text + at)] & DIGIT:
                at = step(s, at)
        return at
    at = match_deepseek(s, start)
    if at == start:
        # What the pattern skips is a piece too.
        while class_at(s, at) & (OTHER | SYMBOL) == OTHER and not class_at(s, step(s, at)) & (LETTER | MARK):
            at = step(s, at)
    return at


cdef size_t scan_words(const Scanner* s, size_t at) noexcept nogil:
    cdef size_t kind, followers = 0xFF
    while at < s.end:
        kind = kind_of(decode_character(s.text + at))
        if not followers >> kind & 1:
            break
        followers = s.rules.joined[kind]
        at = step(s, at)
    return at


cdef size_t scan_piece(const Rules* rules, const uint8_t* text, size_t start, size_t end) noexcept nogil:
    """Where the piece that starts at `start` ends."""
    cdef Scanner scanner = Scanner(rules, text, end, False)
    if rules.family == GPT2 or rules.family == GPT2_DIGITS:
        return scan_gpt2(&scanner, start) if class_at(&scanner, start) else step(&scanner, start)
    if rules.family == CL100K:
        return scan_cl100k(&scanner, start)
    if rules.family == DEEPSEEK:
        return scan_deepseek(&scanner, start)
    if rules.family == WORDS:
        return scan_words(&scanner, start)
    if rules.family == KIMI and class_at(&scanner, start) & HAN:
        return skip(&scanner, start, HAN)
    return scan_o200k(&scanner, start)
