# The splitter for a model with no pattern: it ends a piece wherever no token can span the place.
#
# The vector kernel ends a piece between any two kinds of character that are not usually joined. A few tokens do
# join such kinds, so the ends that have a token's two bytes around them are then taken back.

cdef struct Words:
    BuiltIn usual  # first, so that `split_built_in` can take the whole struct
    uint8_t joined_kinds[KINDS]  # in any token
    uint8_t rare_joins[1 << 16]


cdef size_t split_words(const void* data, SplitCursor* cursor, uint32_t* ends) noexcept nogil:
    cdef const Words* words = <const Words*>data
    cdef const uint8_t* text = cursor.text
    cdef size_t i, kept = 0, count = split_built_in(&words.usual, cursor, ends)
    cdef uint32_t end
    for i in range(count - 1):
        end = ends[kept] = ends[i]
        kept += words.rare_joins[load16(text + end - 1)] == 0
    while cursor.at < cursor.end and words.rare_joins[load16(text + cursor.at - 1)]:
        cursor.at = scan_piece(&words.usual.rules, text, cursor.at, cursor.end)
    ends[kept] = cursor.at
    return kept + 1


cdef bint words_always_split(const void* data, uint32_t left, uint32_t right) noexcept nogil:
    cdef const Words* words = <const Words*>data
    cdef uint8_t pair[8]
    # A surrogate may be half of a letter.
    if classes[left] & SPACE or is_surrogate(left) or is_surrogate(right):
        return False
    cdef uint8_t* between = write_character(pair, left)
    write_character(between, right)
    return not (words.joined_kinds[kind_of(left)] >> kind_of(right) & 1 or words.rare_joins[load16(between - 1)])


@cython.final
cdef class WordSplitter(Splitter):
    """Takes two properties of a Vocabulary. With `before_blanks`, every U+0020 starts a piece."""

    cdef Words words

    def __cinit__(self, bytes joined_kinds not None, bytes rare_joins not None, bint before_blanks):
        cdef size_t kind
        cdef uint8_t* joined = self.words.joined_kinds
        if len(joined_kinds) != KINDS or len(rare_joins) != sizeof(self.words.rare_joins):
            raise ValueError("The tables have the wrong sizes. Take them from a Vocabulary.")
        for kind in range(KINDS):
            joined[kind] = joined_kinds[kind] & ~(1 << KIND_BLANK if before_blanks else 0)
        # If every word starts a piece anyway, the kinds alone are enough, and quicker.
        cdef bint takes_back = (joined[KIND_LETTER] | joined[KIND_OTHER]) >> KIND_BLANK & 1
        for kind in range(KINDS):
            self.words.usual.rules.joined[kind] = joined[kind] & (usual_followers(kind) if takes_back else 0xFF)
        self.words.usual.rules.family, self.words.usual.kernel = WORDS, kernel_in_use()
        self.functions = SplitFunctions(&self.words, split_built_in, words_always_split, False, False, False)
        if takes_back:
            memcpy(self.words.rare_joins, PyBytes_AS_STRING(rare_joins), len(rare_joins))
            self.functions.split = split_words
        self.word_starts = AT_BLANKS if before_blanks else EACH_SEGMENT
        self.description = "built-in (words)"
