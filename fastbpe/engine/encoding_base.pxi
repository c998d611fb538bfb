# The methods of Encoding that are short enough for a Python frame to matter.

cdef enum:
    # Up to this many code units the GIL is kept: getting it back can take far longer than the work.
    SHORT_TEXT = 16 << 10
    # From this many on, one text is worth all the cores.
    PARALLEL_TEXT = 1 << 20


cdef Worker* encode_short(Engine engine, Policy policy, const Text* text) except NULL:
    """Returns a worker that holds the ids."""
    cdef Request request = engine.request_for(policy)
    cdef Span span = Span(text[0], 0, 0, True, 0)
    cdef Worker* worker = engine.take_worker()
    if worker != NULL and encode_spans(worker, &request, &span, 1):
        return worker
    cdef Fault fault = worker.batch.fault if worker != NULL else Fault(NO_MEMORY, 0, 0)
    engine.return_worker(worker)
    engine.raise_fault(&request, fault, &span, True)


cdef Job job_for_text(Engine engine, Policy policy, text):
    cdef Documents documents = ObjectDocuments((text,), True)
    return Job(engine, documents, policy, None if documents.units >= PARALLEL_TEXT else 1)


cdef inline bint is_short(Engine engine, const Text* text) noexcept:
    return text.length <= SHORT_TEXT and engine.request.rules != NULL


cdef inline int require_str(string, Text* text) except -1:
    if not isinstance(string, str):
        raise TypeError(f"The text must be str, not {type(string).__name__}.")
    return text_of_str(string, text)


cdef list encode_to_list(Engine engine, Policy policy, string):
    cdef Text text
    cdef Worker* worker
    cdef Block ids
    require_str(string, &text)
    policy.refuse_foreign(string)
    if not is_short(engine, &text):
        ids = job_for_text(engine, policy, string).run_to_block(sizeof(uint32_t))
        return to_list(<uint32_t*>ids.buffer.data, ids.size // sizeof(uint32_t))
    worker = encode_short(engine, policy, &text)
    try:
        return to_list(<uint32_t*>worker.ids.data, worker.id_count)
    finally:
        engine.return_worker(worker)


cdef class EncodingBase:
    cdef Engine engine

    cdef inline Engine ready(self):
        if self.engine is None:
            raise AttributeError("This Encoding has no vocabulary. A subclass must call Encoding.__init__.")
        return self.engine

    @property
    def _engine(self):
        return self.ready()

    @_engine.setter
    def _engine(self, Engine engine not None):
        self.engine = engine

    def encode(self, text, *, allowed_special=NO_SPECIALS, disallowed_special=ALL):
        """Returns the ids of a str, as a list.

        Text that spells a special token becomes that token if `allowed_special` names it, raises
        ValueError if `disallowed_special` does, and is otherwise plain text. Either may be "all".
        """
        cdef Engine engine = self.ready()
        return encode_to_list(engine, engine.specials.policy(allowed_special, disallowed_special), text)

    def encode_ordinary(self, text):
        """Returns the ids of a str, as a list. Special tokens are plain text."""
        cdef Engine engine = self.ready()
        return encode_to_list(engine, engine.specials.plain, text)

    def _encode_to_block(self, string, allowed_special, disallowed_special):
        cdef Engine engine = self.ready()
        cdef Policy policy = engine.specials.policy(allowed_special, disallowed_special)
        cdef Text text
        cdef Worker* worker
        cdef Block ids
        require_str(string, &text)
        policy.refuse_foreign(string)
        if not is_short(engine, &text):
            return job_for_text(engine, policy, string).run_to_block(sizeof(uint32_t))
        worker = encode_short(engine, policy, &text)
        try:
            ids = new_block(worker.id_count * sizeof(uint32_t))
            memcpy(ids.buffer.data, worker.ids.data, ids.size)
            return ids
        finally:
            engine.return_worker(worker)

    def count(self, text, *, allowed_special=NO_SPECIALS):
        """Returns the number of ids in a text. Special tokens are plain text unless allowed."""
        cdef Engine engine = self.ready()
        cdef Policy policy = engine.specials.lenient(allowed_special)
        cdef Text view
        cdef Worker* worker
        cdef Job job
        cdef size_t count
        if isinstance(text, str):
            text_of_str(text, &view)
            if is_short(engine, &view):
                worker = encode_short(engine, policy, &view)
                count = worker.id_count
                engine.return_worker(worker)
                return count
        job = job_for_text(engine, policy, text)
        job.run()
        return job.total

    def decode_bytes(self, tokens):
        """Returns the bytes of a sequence of ids. An unknown id raises KeyError."""
        cdef Engine engine = self.ready()
        cdef Decoder decoder = engine.decoder(False)
        try:
            decode_ids(&decoder, tokens)
            return PyBytes_FromStringAndSize(<const char*>decoder.out.data, decoder.size)
        finally:
            release(&decoder.out)

    def decode(self, tokens, errors="replace", *, skip_special=False):
        """Returns the text of a sequence of ids. An unknown id raises KeyError.

        Ids can spell invalid UTF-8; `errors` says what to do then, as in `bytes.decode`.
        """
        cdef Engine engine = self.ready()
        cdef Decoder decoder = engine.decoder(skip_special)
        if not isinstance(errors, str):
            raise TypeError(f"errors must be str, not {type(errors).__name__}.")
        try:
            decode_ids(&decoder, tokens)
            return PyUnicode_DecodeUTF8(<const char*>decoder.out.data, decoder.size, PyUnicode_AsUTF8(errors))
        finally:
            release(&decoder.out)
