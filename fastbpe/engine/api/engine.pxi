# The stages of one tokenizer put together, with the workers that run them.

cdef enum:
    MAX_THREADS = 256
    MIN_CACHE_BYTES = 1 << 10
    DEFAULT_CACHE_BYTES = 32 << 20


@cython.final
@cython.no_gc_clear
cdef class Engine:
    cdef readonly Vocabulary vocabulary
    cdef readonly str kernel
    cdef readonly size_t longest_token  # in bytes, special or not
    cdef size_t token_reach  # the most code units that one token can stand for; 0 if there is no bound
    cdef SpecialTokens specials
    cdef Normalizer normalizer
    cdef Model model
    cdef readonly PieceModel piece_model  # None for BPE on the vocabulary's tables
    cdef Piecewise piecewise
    cdef Vocabulary first_forms
    cdef DecodeRules decode_rules
    cdef Block keep_space
    cdef readonly Splitter splitter
    cdef bint backtracks
    cdef object default_threads
    cdef Request request
    cdef size_t cache_limit
    # Idle workers, taken and put back atomically. With no lock and no thread that outlives a
    # call, a forked child can use them as they are.
    cdef void* idle[MAX_THREADS]
    cdef size_t idle_slots
    cdef SpareMemory spare_memory

    def __cinit__(
        self, SpecialTokens specials not None, Normalizer normalizer not None, Splitter splitter not None,
        Vocabulary vocabulary not None, decoding, default_threads, PieceModel piece_model=None,
        int pieces=EXACT_PIECES,
    ):
        """See `assembly.build_engine`."""
        self.specials, self.normalizer, self.splitter, self.vocabulary = specials, normalizer, splitter, vocabulary
        self.model, self.piece_model = bpe_model(&vocabulary.tables), piece_model
        self.request.word_starts = splitter.word_starts
        if piece_model is not None:
            self.use_piece_model(pieces)
        self.longest_token = max(vocabulary.tables.header.longest_token, specials.longest, <size_t>1)
        self.request.splitter = splitter.checked()
        if splitter.functions.by_byte and (vocabulary.by_character if piece_model is None else not piece_model.by_byte):
            raise ValueError("A model that merges characters cannot follow a split of bytes.")
        self.backtracks = splitter.functions.backtracks or normalizer.backtracks
        if self.model.longest_token and not specials.table.strips and not splitter.functions.drops:
            self.token_reach = self.longest_token * normalizer.shrinkage
        self.kernel = chosen_kernel()
        self.default_threads = default_threads
        self.cache_limit = DEFAULT_CACHE_BYTES
        self.idle_slots = 2
        self.spare_memory = SpareMemory()
        self.usable_threads()
        self.request.kernel = &kernels[<int>KERNELS.index(self.kernel)]
        self.request.specials, self.request.model = &specials.table, &self.model
        if normalizer.normalization.count or specials.any_flags or specials.table.late.nodes != NULL:
            self.request.normalization = &normalizer.normalization
        if not specials.any_flags and specials.table.late.nodes == NULL:
            self.request.only_replaces = all([type(step) is ReplaceCharacterStep for step in normalizer.steps])
        self.set_decoding(decoding)

    cdef int use_piece_model(self, int pieces) except -1:
        cdef PieceModel model = self.piece_model
        if model.functions.encode == NULL:
            raise TypeError("PieceModel is only a base class.")
        cdef const int32_t* guards = <int32_t*>model.guards.buffer.data
        cdef int32_t greatest = -1
        cdef size_t i
        for i in range(model.id_limit):
            greatest = max(greatest, guards[i])
        if greatest >= len(self.specials.names):
            raise ValueError("The model is for other special tokens.")
        self.piecewise = Piecewise(model.functions, guards, EXACT_PIECES, model.functions.encode)
        if pieces == SCORED_WORDS and type(model) is UnigramModel:
            self.piecewise.encode_for_cache = unigram_encode_word
            self.request.has_running_score = True
            self.request.word_starts = EACH_SEGMENT
        elif pieces != SCORED_WORDS and not model.by_byte:
            self.piecewise.pieces = pieces
        self.model = piecewise_model(&self.piecewise)
        if type(model) is UnigramModel and suits_groups(&(<UnigramModel>model).tables, pieces):
            self.model.encode = encode_in_groups
        if self.piecewise.pieces != EXACT_PIECES:
            self.request.word_starts = PIECES_WITH_TEXT
        return 0

    cdef int set_decoding(self, decoding) except -1:
        cdef DecodeRules* rules = &self.decode_rules
        cdef const SpecialTable* specials = &self.specials.table
        cdef size_t i
        rules.strips_space, rules.strips_until_text = decoding.strips_space, decoding.strips_until_text
        rules.first_may_be_empty, rules.drops_last_space = decoding.first_may_be_empty, decoding.drops_last_space
        self.first_forms = decoding.first_forms
        rules.first_forms = &self.first_forms.tables if self.first_forms is not None else NULL
        self.keep_space = uint32_block(sorted(decoding.keep_space))
        rules.keep_space, rules.keep_space_count = <uint32_t*>self.keep_space.buffer.data, len(decoding.keep_space)
        rules.replaces_each_byte = decoding.replaces_each_byte
        rules.skips_end_characters = decoding.skips_end_characters
        for i in range(specials.distinct):
            rules.special_rows |= specials.special[i] and row_of(&self.vocabulary.tables, specials.sorted_ids[i]) >= 0
        return 0

    def __dealloc__(self):
        self.drop_idle_workers()
        if self.spare_memory is not None:
            self.spare_memory.clear(True)

    cdef void drop_idle_workers(self) noexcept nogil:
        cdef size_t i
        for i in range(MAX_THREADS):
            free_worker(<Worker*>atomic_take(&self.idle[i]))

    @property
    def cache_bytes(self):
        return atomic_load(&self.cache_limit)

    @cache_bytes.setter
    def cache_bytes(self, size):
        size = PyNumber_Index(size)
        if not 0 <= size <= 1 << 32:
            raise ValueError(f"The piece cache takes from 0 bytes to 4 GiB, not {size}.")
        atomic_store(&self.cache_limit, max(size, MIN_CACHE_BYTES))
        self.drop_idle_workers()
        self.spare_memory.clear(False)

    cdef size_t usable_threads(self) except 0:
        """Asks how many threads the process may use, and from now on keeps that many workers."""
        cdef size_t threads = min(self.default_threads(), MAX_THREADS)
        atomic_store(&self.idle_slots, max(threads, self.idle_slots))
        return threads

    cdef inline Worker* take_worker(self) noexcept nogil:
        """NULL if memory ran out."""
        cdef Worker* worker = NULL
        cdef size_t i
        for i in range(atomic_load(&self.idle_slots)):
            worker = <Worker*>atomic_take(&self.idle[i])
            if worker != NULL:
                worker.id_count = 0
                return worker
        return new_worker(atomic_load(&self.cache_limit))

    cdef inline void return_worker(self, Worker* worker) noexcept nogil:
        cdef size_t i
        if worker == NULL:
            return
        worker.batch.interrupt = NULL
        trim_worker(worker)
        if worker.lookup.cache.limit == atomic_load(&self.cache_limit):
            for i in range(atomic_load(&self.idle_slots)):
                if atomic_put_if_empty(&self.idle[i], worker):
                    return
        free_worker(worker)

    cdef inline Request request_for(self, Policy policy) noexcept:
        cdef Request request = self.request
        if policy.actions is not None:
            request.actions = <const uint8_t*>PyBytes_AS_STRING(policy.actions)
        if unlikely(policy.trust.levels != NULL):
            request.trust = policy.trust
            self.always_prepare(&request)
        return request

    cdef inline void always_prepare(self, Request* request) noexcept:
        request.normalization = &self.normalizer.normalization
        request.only_replaces = False

    cdef inline void ask_for(self, Request* request, int wanted) noexcept:
        request.wanted = wanted
        if wants_spans(request):  # only prepared text has traces
            self.always_prepare(request)

    cdef inline Decoder decoder(self, bint skip_special) noexcept:
        return Decoder(
            &self.vocabulary.tables, self.request.specials, &self.decode_rules, self.decode_rules.strips_space,
            skip_special, False, Buffer(NULL, 0), 0, -1,
        )

    cdef int raise_fault(self, Fault fault, const Section* section, bint single) except -1:
        cdef str where = "" if single or section == NULL else f" in document {section.document}"
        if fault.kind == MISSING_BYTE:
            raise_missing_byte(fault.detail, where)
        if fault.kind == REFUSED_SPECIAL:
            raise_disallowed_special_token(self.specials.names[fault.detail], where)
        if fault.kind == TOO_MANY_STEPS:
            raise_too_many_steps(fault, where)
        if fault.kind == NO_UNKNOWN_TOKEN:
            raise ValueError(
                f"The text{where} has something that no token covers, and the model has no unknown token. "
                "Add one to its vocabulary."
            )
        if fault.kind == TOO_LONG:
            raise ValueError(
                f"The text{where} has 2 GiB with no position where it can be divided, which is the limit. "
                "Split it into several documents."
            )
        if fault.kind == INVALID_UTF8:
            raise ValueError(
                f"Invalid UTF-8{where}{describe_invalid(section)}. For damaged text, pass "
                "data.decode(errors='replace'). If you gave offsets, they must fall between characters."
            )
        raise MemoryError(f"Ran out of memory while encoding{where}. Pass less text at a time.")

    @property
    def prepares_text(self):
        """Whether anything but the plain search for special tokens comes before the split."""
        return self.request.normalization != NULL or self.piece_model is not None

    def has_id(self, token):
        return 0 <= token <= NO_ID and text_of_token(&self.vocabulary.tables, self.request.specials, token).text != NULL

    def token_bytes(self, token):
        cdef TokenText token_text = text_of_token(&self.vocabulary.tables, self.request.specials, checked_id(token))
        if token_text.text == NULL:
            raise_unknown_id(token)
        return token_text.text[:token_text.length]

    def pieces(self, text):
        """The text as the pattern splits it, in UTF-8. It must hold no surrogate."""
        return self.splitter.pieces(text.encode())

    def next_division(self, string, size_t at, size_t stop, allowed_special):
        """The first place between `at` and `stop` where the text encodes as two would; or else `stop`."""
        cdef Policy policy = self.specials.lenient(allowed_special)
        cdef Request request = self.request_for(policy)
        cdef Text text
        text_of_object(string, &text, -1)
        found = next_division(&request, &text, at, min(stop, text.length))
        return found if found < text.length else stop

    def after_last_special(self, str text not None, allowed_special):
        """What follows the last allowed special token. The text must hold no surrogate."""
        cdef Policy policy = self.specials.policy(allowed_special, NO_SPECIALS)
        cdef Request request = self.request_for(policy)
        cdef bytes data = text.encode()
        cdef Match match = Match(0, 0, 0)
        cdef size_t at = 0
        while request.actions != NULL and match.token >= 0:
            at = match.end
            match = find_special(&request.specials.early, request.actions, data, at, len(data), NULL)
        return data[at:].decode()


cdef str describe_invalid(const Section* section):
    try:
        PyUnicode_DecodeUTF8(<const char*>section.text.data, section.text.length, NULL)
    except UnicodeDecodeError as error:
        return f" at byte {section.start + error.start} ({error.reason})"
    return ""
