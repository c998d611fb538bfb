# The interface of a model: it gets the pieces that the cache does not have, and gives their ids.

cdef enum:
    BATCH_CAPACITY = 4352
    # The roles of a piece
    PIECE = 0
    PART = 1  # the model cut it from a piece; marked only if `parts_differ`
    PRESET = 2  # its value is given: an added token, or text that the splitter skipped
    UNCACHEABLE = 3  # set by the model on a piece whose ids depend on its role, or on the call


cdef struct Miss:
    uint64_t hashed  # by `hash_bytes`
    uint32_t piece
    uint32_t place  # free for whoever is working on the list


cdef struct Batch:
    # A few thousand pieces that go through each stage together.
    const uint8_t* text
    size_t count
    InterruptCheck* interrupt  # or NULL
    const uint8_t* actions  # as in Request
    Buffer spill  # holds the ids that values point to
    Buffer work, scratch  # for the model
    Fault fault
    size_t faulty_piece
    uint32_t bounds[BATCH_CAPACITY + 1]  # piece i is text[bounds[i]:bounds[i + 1]]
    uint8_t roles[BATCH_CAPACITY]
    Value values[BATCH_CAPACITY]
    float scores[BATCH_CAPACITY]  # the running score before each piece, if the model has one; or else 0


cdef struct Model:
    const void* data  # passed to each function
    # Sets the batch's value for each of the misses, or else its fault. A piece has at most one id for each byte,
    # and one more.
    void (*encode)(const void*, Batch*, const Miss*, size_t) noexcept nogil
    # Given a piece and the ids that it has, writes which of its bytes each id covers: a start and an end, with at
    # least one byte between them. It returns False after it has set the batch's fault.
    bint (*find_ranges)(const void*, Batch*, size_t, const uint32_t*, size_t, uint32_t*) noexcept nogil
    # Whether a long piece may be cut into parts that are encoded alone, which suits the cache better.
    bint (*may_cut)(const void*, const uint8_t*, size_t) noexcept nogil
    # Writes the cuts between the characters that start in text[at:stop], and returns how many.
    size_t (*find_cuts)(const void*, const uint8_t*, size_t, size_t, uint32_t*) noexcept nogil
    bint parts_differ  # a part can have other ids than a piece with the same bytes
    size_t longest_token  # an upper bound on the bytes that a token covers; 0 if there is none
    # For a miss, the model first reads `index[hashed >> 32 & index_mask]`. Fetching that early hides the wait.
    const uint32_t* index
    size_t index_mask
    # Where `find_ranges` is likely to read for each id. It is only for prefetching, and may lead out of bounds.
    const uint8_t* by_id
    size_t by_id_size
    bint covers_pieces  # an id that is a whole piece covers all of it,
    bint skips_blanks  # except for any white space at its start


cdef inline const uint8_t* piece_text(const Batch* batch, size_t piece) noexcept nogil:
    return batch.text + batch.bounds[piece]


cdef inline size_t piece_length(const Batch* batch, size_t piece) noexcept nogil:
    return batch.bounds[piece + 1] - batch.bounds[piece]
