# Encoding, aligning and counting a single text: short ones directly, and long ones as a job.

cdef enum:
    # Up to this many code units the GIL is kept: getting it back can take far longer than the work.
    SHORT_TEXT = 16 << 10
    # From this many on, one text is worth all the cores.
    PARALLEL_TEXT = 1 << 20


cdef inline bint is_short(Engine engine, const Text* text) noexcept:
    return text.length <= SHORT_TEXT and not engine.backtracks


cdef Worker* encode_short(Engine engine, Policy policy, const Text* text, bint continues, int wanted=IDS) except NULL:
    """Returns a worker that holds the ids."""
    cdef Request request = engine.request_for(policy)
    cdef Section section = Section(text[0], 0, 0, True, 0, 0)
    request.continues = continues
    engine.ask_for(&request, wanted)
    cdef Worker* worker = engine.take_worker()
    if worker != NULL and encode_sections(worker, &request, &section, 1):
        return worker
    cdef Fault fault = worker.batch.fault if worker != NULL else Fault(NO_MEMORY, 0, 0)
    engine.return_worker(worker)
    engine.raise_fault(fault, &section, True)


cdef Job job_for_range(Engine engine, Policy policy, source, size_t start, size_t end, bint continues):
    cdef Job job = Job(engine, OneDocument(source, start, end), policy, None if end - start >= PARALLEL_TEXT else 1)
    job.request.continues = continues
    return job


cdef Block encode_to_block(Engine engine, Policy policy, string, bint continues=False):
    cdef Text text
    cdef Job job
    require_str(string, &text)
    policy.refuse_foreign(string)
    if not is_short(engine, &text):
        job = job_for_range(engine, policy, string, 0, text.length, continues)
        return job.run_to_block(sizeof(uint32_t))
    cdef Worker* worker = encode_short(engine, policy, &text, continues)
    try:
        return copied_block(worker.ids.data, worker.id_count * sizeof(uint32_t))
    finally:
        engine.return_worker(worker)


cdef list encode_to_list(Engine engine, Policy policy, string):
    cdef Text text
    require_str(string, &text)
    if not is_short(engine, &text):
        return block_to_list(encode_to_block(engine, policy, string))
    policy.refuse_foreign(string)
    cdef Worker* worker = encode_short(engine, policy, &text, False)
    try:
        return to_list(<uint32_t*>worker.ids.data, worker.id_count)
    finally:
        engine.return_worker(worker)


cdef tuple encode_to_spans(Engine engine, Policy policy, string, bint continues, int wanted):
    """Returns the ids, their spans, and for an ALIGNMENT their word numbers."""
    cdef Text text
    cdef Job job
    cdef Block ids, spans
    require_str(string, &text)
    if not is_short(engine, &text):
        job = job_for_range(engine, policy, string, 0, text.length, continues)
        engine.ask_for(&job.request, wanted)
        ids = job.run_to_block(sizeof(uint32_t))
        return ids, job.spans, job.words
    cdef Worker* worker = encode_short(engine, policy, &text, continues, wanted)
    cdef Section section = Section(text, 0, 0, True, 0, worker.id_count)
    try:
        ids = copied_block(worker.ids.data, worker.id_count * sizeof(uint32_t))
        spans = new_block(2 * worker.id_count * sizeof(int64_t))
        copy_spans(<int64_t*>spans.buffer.data, worker, &engine.request, &section, 0)
        return ids, spans, copied_block(worker.words.data, ids.size) if wanted == ALIGNMENT else None
    finally:
        engine.return_worker(worker)


def encode_with_spans(Engine engine not None, string, allowed_special, bint continues=False):
    """Returns uint32 ids, and for each the int64 start and end of the characters that it touches.

    `continues` says that the string was divided from a longer text.
    """
    return encode_to_spans(engine, engine.specials.lenient(allowed_special), string, continues, SPANS)[:2]


def align(Engine engine not None, string):
    """Returns the int64 spans and the uint32 word numbers that tokenizers gives a text, before any post-processor."""
    return encode_to_spans(engine, engine.specials.lenient("all"), string, False, ALIGNMENT)[1:]


cdef Py_ssize_t count_range(
    Engine engine, Policy policy, source, const Text* text, size_t start, size_t end
) except -1:
    cdef Text segment = slice_text(text, start, end)
    cdef Worker* worker
    cdef size_t count
    if is_short(engine, &segment) and (text.form != UTF8 or start == 0):
        worker = encode_short(engine, policy, &segment, start > 0)
        count = worker.id_count
        engine.return_worker(worker)
        return count
    cdef Job job = job_for_range(engine, policy, source, start, end, start > 0)
    job.run()
    return job.total


cpdef count_tokens(Engine engine, source, allowed_special, limit):
    """The number of ids in a str or bytes, or `limit` + 1 as soon as it is known to be more."""
    if engine is None:
        raise TypeError("An engine is needed.")
    cdef Policy policy = engine.specials.lenient(allowed_special)
    cdef Text text
    text_of_object(source, &text, -1)
    if limit is None:
        return count_range(engine, policy, source, &text, 0, text.length)
    limit = PyNumber_Index(limit)
    if limit < 0:
        raise ValueError(f"limit must be 0 or more, not {limit}.")

    cdef Request request = engine.request_for(policy)
    cdef size_t most = min(limit, 1 << 40), count = 0, start = 0, end, hopeless
    while start < text.length and count <= most:
        # This much cannot fit in the tokens that are left.
        hopeless = (start + (most - count) * engine.token_reach if engine.token_reach else text.length) + 1
        end = min(start + 4 * (most - count) + 32, text.length)
        if end < text.length:
            end = next_division(&request, &text, end, min(max(hopeless, end), text.length))
        if end >= hopeless:
            return limit + 1
        count += count_range(engine, policy, source, &text, start, end)
        start = end
    return min(count, limit + 1)
