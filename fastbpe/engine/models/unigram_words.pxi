# sentencepiece's Unigram a word at a time, so that the piece cache can serve it.
#
# sentencepiece sums floats over a whole text, and their rounding decides a near tie. A word is cached with its ids only
# if they win by more than rounding could change. Any other is cached as UNDECIDED, and run/running_score.pxi encodes
# it where it stands.

cdef enum:
    UNDECIDED = 0xFF_FFFF  # above any id, and it fits in any place of a Value

cdef double ROUNDING = 2.0 ** -8  # the most that one addition can err by, while a sum is within SCORE_RESET


cdef inline bint is_decided(const BestPath* paths, const double* runners_up, size_t end) noexcept nogil:
    """Each of two ways to a position has at most one addition for each byte before it."""
    while end:
        if paths[end].node == 0 or paths[end].score - runners_up[end] <= (2 * end + 1) * ROUNDING:
            return False
        end = paths[end].start
    return True


cdef inline bint is_too_long(const UnigramTables* tables, size_t length) noexcept nogil:
    """Most places would be too near a reset for such a word."""
    return length * tables.greatest_score > SCORE_RESET // 16


cdef inline void add_decided_path(
    const UnigramTables* tables, PieceCall* call, BestPath* paths, const double* runners_up
) noexcept nogil:
    if not is_too_long(tables, call.length) and is_decided(paths, runners_up, call.length):
        add_best_path(tables, call, paths)
    else:
        add_id(call, UNDECIDED, 0, call.length)


cdef void unigram_encode_word(const void* data, PieceCall* call) noexcept nogil:
    cdef const UnigramTables* tables = <const UnigramTables*>data
    if is_too_long(tables, call.length):
        add_id(call, UNDECIDED, 0, call.length)
        return
    cdef BestPath* paths = <BestPath*>scratch_for(call, (call.length + 1) * (sizeof(BestPath) + sizeof(double)))
    if paths == NULL:
        return
    cdef double* runners_up = <double*>(paths + call.length + 1)
    find_best_paths(tables, call, paths, False, runners_up)
    if not call.fault:
        add_decided_path(tables, call, paths, runners_up)
