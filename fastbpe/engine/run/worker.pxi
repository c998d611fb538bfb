# What one call asks of the pipeline, and the state of one thread that runs it.

cdef enum:
    FLUSH_PIECES = 2048  # with SPLIT_PIECES, this must fit in a batch
    # What a call wants of the pipeline
    IDS = 0
    SPANS = 1  # the ids, and where in the text each came from
    ALIGNMENT = 2  # the ids, and the spans and the word numbers that tokenizers gives them
    PIECE_COUNTS = 3  # no ids: the pieces go to the request's `counts`


cdef struct Request:
    # The stages of one call, in order.
    const Kernel* kernel
    const SpecialTable* specials
    const uint8_t* actions  # or NULL, if special tokens are plain text
    Trust trust  # of the call's one text, which is then always prepared
    const Normalization* normalization  # or NULL, if the text is split as it stands
    const SplitFunctions* splitter
    const Model* model
    Markers markers
    int wanted
    int word_starts  # as in Splitter
    PyObject* counts  # a PieceCounts
    PyObject* errors  # a list that takes an exception from Python code
    bint has_running_score  # the pieces are SCORED_WORDS
    bint continues  # the text was divided from a longer one, and is not its start
    bint only_replaces  # text without the characters that the steps replace needs no preparing


cdef struct Section:
    # A document, or a part of one that encodes alone as it does in place.
    Text text
    size_t document
    size_t start  # in the document, in code units
    bint closes  # the document ends with it
    size_t first_character  # `start` in characters, if spans are wanted
    size_t ids_end  # set by the pipeline: where its ids end in the worker's


cdef struct Preset:
    size_t piece
    Value value


cdef struct PieceIds:
    uint32_t piece
    uint32_t first_id  # among the batch's


cdef struct Worker:
    Lookup lookup  # first, so that the cache's entries are aligned
    const Request* request  # during a call
    Buffer text
    Preparer preparer
    SplitMemory split_memory
    Buffer ids
    size_t id_count
    Buffer spans  # a Trace for each id, counted from the start of its section
    Buffer words  # a number for each id
    uint32_t word_count  # in the section so far
    float running_score
    Buffer undecided_ids
    Section* sections
    size_t sections_written  # sections whose ids are all in `ids`
    size_t ended_count  # sections after those that end within the batch
    size_t preset_count
    Batch batch
    uint32_t ended_at[FLUSH_PIECES]
    Preset presets[FLUSH_PIECES]
    uint32_t uncut[BATCH_CAPACITY]
    uint32_t word_of[BATCH_CAPACITY]  # by piece
    PieceIds unspanned[BATCH_CAPACITY]  # the pieces whose spans only the model knows


cdef uint32_t no_ids[8]


cdef Worker* new_worker(size_t cache_bytes) noexcept nogil:
    cdef Worker* worker = <Worker*>map_memory(sizeof(Worker))
    if worker == NULL:
        return NULL
    if not open_cache(&worker.lookup.cache, cache_bytes):
        free_worker(worker)
        return NULL
    return worker


cdef void free_worker(Worker* worker) noexcept nogil:
    if worker != NULL:
        close_cache(&worker.lookup.cache)
        release(&worker.text)
        release_preparer(&worker.preparer)
        release_split_memory(&worker.split_memory)
        release(&worker.ids)
        release(&worker.spans)
        release(&worker.words)
        release(&worker.undecided_ids)
        release(&worker.batch.spill)
        release(&worker.batch.work)
        release(&worker.batch.scratch)
        unmap_memory(worker, sizeof(Worker))


cdef inline void trim_worker(Worker* worker) noexcept nogil:
    trim(&worker.text)
    if worker.preparer.normalization != NULL:
        trim_preparer(&worker.preparer, worker.preparer.normalization.presplits)
        trim(&worker.spans)
        trim(&worker.words)
        trim(&worker.undecided_ids)
    trim_split_memory(&worker.split_memory)
    trim(&worker.ids)
    trim(&worker.batch.spill)
    trim(&worker.batch.scratch)
    trim(&worker.batch.work)


cdef inline bint wants_spans(const Request* request) noexcept nogil:
    return request.wanted == SPANS or request.wanted == ALIGNMENT


cdef inline bint fail(Worker* worker, int kind, size_t detail) noexcept nogil:
    worker.batch.fault = Fault(kind, worker.sections_written + worker.ended_count, detail)
    return False
