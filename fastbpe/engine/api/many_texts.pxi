# Encoding many documents in one job.

cdef int check_width(size_t width) except -1:
    if width not in (1, 2, 4, 8):
        raise ValueError(f"Ids cannot be {width} bytes wide.")
    return 0


def encode_documents(
    Engine engine not None, Documents documents not None, allowed_special, disallowed_special, threads,
    size_t width=0, out=None, tuple before not None=(), tuple after not None=(),
):
    """Returns the ids, of `width` bytes each, and the int64 offsets. With no width, only counts.

    With `out`, the ids go there instead, as far as they fit. `before` and `after` are each document's markers.
    """
    if width:
        check_width(width)
    cdef Job job = Job(engine, documents, engine.specials.policy(allowed_special, disallowed_special), threads)
    cdef View view
    if job.policy.foreign:
        for text in (<ObjectDocuments?>documents).texts:
            job.policy.refuse_foreign(text)
    if before or after:
        job.markers = set_markers(&job.request.markers, before, after)
    if width and out is None:
        return job.run_to_block(width), job.offsets
    if width:
        view = View(out, PyBUF_WRITABLE | PyBUF_C_CONTIGUOUS)
        job.round.output.ids = <uint8_t*>view.buffer.buf
        job.round.output.width = width
        job.round.output.capacity = view.buffer.len // width
    job.run()
    return new_block(0), job.offsets


def encode_documents_with_spans(
    Engine engine not None, Documents documents not None, allowed_special, threads, size_t width,
    tuple before not None, tuple after not None,
):
    """Like `encode_documents`, and also returns the int64 start and end of each id's characters."""
    check_width(width)
    cdef Job job = Job(engine, documents, engine.specials.lenient(allowed_special), threads)
    job.markers = set_markers(&job.request.markers, before, after)
    engine.ask_for(&job.request, SPANS)
    cdef Block ids = job.run_to_block(width)
    return ids, job.offsets, job.spans


def block_to_list(Block ids not None):
    return to_list(<const uint32_t*>ids.buffer.data, ids.size // sizeof(uint32_t))


def to_lists(Block ids not None, Block offsets not None):
    """Lists of ints from what `encode_documents` returned, with a width of 4."""
    cdef const int64_t* bounds = <const int64_t*>offsets.buffer.data
    cdef const uint32_t* flat = <const uint32_t*>ids.buffer.data
    cdef size_t i
    cdef list lists = []
    for i in range(1, offsets.size // sizeof(int64_t)):
        lists.append(to_list(flat + bounds[i - 1], bounds[i] - bounds[i - 1]))
        give_way()
    return lists
