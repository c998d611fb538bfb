# Encoding any amount of text without the GIL, on any number of threads.
#
# Documents are divided into sections, and sections grouped into tasks of about equal size, which threads
# claim in order. A thread copies a task's ids to the output as soon as all earlier tasks have
# been counted, and never waits for that. The work goes in rounds; between them the output grows.

cdef enum:
    TASK_UNITS = 32 << 10
    SECTION_COST = 16  # in code units, so that a task of empty documents is bounded too
    ROUND_TASKS_PER_THREAD = 192
    MAX_ROUND_TASKS = 2048
    TASKS_PER_THREAD = 3  # fewer do not repay starting a thread


cdef struct Task:
    size_t first_section
    size_t section_count
    size_t owner
    size_t ids_start  # in its owner's worker
    size_t done  # 0, then 1 + the number of its ids
    Fault fault


cdef struct Output:
    uint8_t* ids  # NULL to count only
    size_t width  # of an id, in bytes
    size_t capacity  # ids past it are counted but not written
    int64_t* offsets
    int64_t* spans  # this and the next are NULL unless they are wanted
    uint32_t* words


cdef struct Round:
    const Request* request
    Output output
    Section* sections
    Task* tasks
    size_t task_count
    size_t claimed
    size_t failed  # no more tasks are claimed; those under way finish, so the first fault is known
    size_t interrupted
    Latch latch


cdef struct RoundPlan:
    size_t limit  # of tasks
    size_t task_count, section_count
    size_t filled  # the units in the last task, or 0 if it is full
    size_t most  # ids


cdef struct ThreadState:
    # One thread's part in a round.
    Round* round
    Worker* worker
    size_t number
    size_t delivered  # tasks before this one are in the output, if they are this thread's
    size_t position  # where that task's ids go
    size_t waiting  # its tasks that are done but not delivered
    InterruptCheck interrupt
    Thread thread
    bint started


cdef void deliver_spans(const ThreadState* state, const Task* task) noexcept nogil:
    cdef const Output* output = &state.round.output
    cdef const Section* section
    cdef size_t i, first_id = task.ids_start
    cdef int64_t* out = output.spans + 2 * state.position
    for i in range(task.section_count):
        section = &state.round.sections[task.first_section + i]
        copy_spans(out, state.worker, state.round.request, section, first_id)
        out += 2 * (section.ids_end - first_id)
        first_id = section.ids_end
    if output.words != NULL:
        memcpy(output.words + state.position, <uint32_t*>state.worker.words.data + task.ids_start, 4 * (task.done - 1))


cdef void deliver(ThreadState* state) noexcept nogil:
    cdef Round* round = state.round
    cdef const Output* output = &round.output
    cdef Task* task
    cdef const Section* section
    cdef size_t i, count
    while state.delivered < round.task_count and atomic_load(&round.tasks[state.delivered].done):
        task = &round.tasks[state.delivered]
        count = task.done - 1
        if task.owner == state.number:
            if output.ids != NULL and state.position + count <= output.capacity:
                move_ids(
                    output.ids + state.position * output.width, output.width,
                    <uint32_t*>state.worker.ids.data + task.ids_start, count,
                )
                if output.spans != NULL:
                    deliver_spans(state, task)
            for i in range(task.section_count):
                section = &round.sections[task.first_section + i]
                if section.closes:
                    output.offsets[section.document + 1] = state.position + section.ids_end - task.ids_start
            state.waiting -= 1
            if not state.waiting:
                state.worker.id_count = 0
        state.position += count
        state.delivered += 1


cdef void* work(void* argument) noexcept nogil:
    cdef ThreadState* state = <ThreadState*>argument
    cdef Round* round = state.round
    cdef Worker* worker = state.worker
    cdef Task* task
    cdef size_t index
    while not atomic_load(&round.failed):
        index = atomic_increment(&round.claimed)
        if index >= round.task_count:
            break
        task = &round.tasks[index]
        task.owner = state.number
        task.ids_start = worker.id_count
        if not encode_sections(worker, round.request, round.sections + task.first_section, task.section_count):
            task.fault = worker.batch.fault
            atomic_store(&round.failed, True)
            break
        atomic_store(&task.done, 1 + worker.id_count - task.ids_start)
        state.waiting += 1
        deliver(state)
    if state.number:
        arrive(&round.latch)
    return NULL


@cython.final
@cython.internal
cdef class Job:
    cdef Engine engine
    cdef Documents documents
    cdef Policy policy
    cdef list errors
    cdef Request request
    cdef Round round
    cdef Buffer sections, tasks, states
    cdef size_t thread_count
    cdef size_t document, start  # the next text to plan
    cdef size_t first_character  # `start` in characters
    cdef size_t units_done
    cdef size_t total  # ids so far
    cdef Block markers
    cdef Block offsets
    cdef Block ids, spans, words  # if the job makes its own output

    def __cinit__(self, Engine engine not None, Documents documents not None, Policy policy not None, threads):
        self.engine = engine
        self.documents = documents
        self.policy = policy
        self.errors = []
        self.request = engine.request_for(policy)
        self.request.errors = <PyObject*>self.errors
        self.offsets = new_block((documents.count + 1) * sizeof(int64_t))
        self.round.request = &self.request
        self.round.output = Output(NULL, sizeof(uint32_t), 0, <int64_t*>self.offsets.buffer.data, NULL, NULL)
        self.round.output.offsets[0] = 0

        cdef size_t useful = (documents.units + SECTION_COST * documents.count) // (TASK_UNITS * TASKS_PER_THREAD)
        cdef size_t count = 1
        if useful > 1 and threads != 1:
            count = engine.usable_threads()
            count = min(count if threads is None else <size_t>min(threads, MAX_THREADS), useful)
        require(&self.states, count * sizeof(ThreadState))
        memset(self.states.data, 0, count * sizeof(ThreadState))
        self.thread_count = count

    def __dealloc__(self):
        release(&self.sections)
        release(&self.tasks)
        release(&self.states)

    cdef Py_ssize_t plan_round(self) except -1:
        """Returns the most ids that the round can give, unless normalizing lengthens its text."""
        cdef RoundPlan plan = RoundPlan(
            min(self.thread_count * ROUND_TASKS_PER_THREAD, <size_t>MAX_ROUND_TASKS), 0, 0, 0, 0
        )
        cdef Text text
        while self.has_room(&plan):
            self.documents.fetch(self.document, &text)
            if not self.add_section(&plan, &text, self.section_end(&text, TASK_UNITS - plan.filled)):
                raise MemoryError("Ran out of memory. Pass less input at a time.")
            if self.documents.listed != NULL and self.documents.count - self.document > MANY_DOCUMENTS:
                with nogil:
                    self.plan_listed(&plan)
        self.round.sections = <Section*>self.sections.data
        self.round.tasks = <Task*>self.tasks.data
        self.round.task_count = plan.task_count
        return plan.most

    cdef void plan_listed(self, RoundPlan* plan) noexcept nogil:
        """Stops early at anything that may have to raise."""
        cdef const Text* text
        cdef size_t end
        while self.has_room(plan):
            text = &self.documents.listed[self.document]
            if not self.find_near_end(text, TASK_UNITS - plan.filled, &end) or not self.add_section(plan, text, end):
                break

    cdef inline bint has_room(self, const RoundPlan* plan) noexcept nogil:
        return self.document < self.documents.count and (
            plan.filled > 0 or (plan.task_count < plan.limit and plan.most <= plan.limit * 4 * TASK_UNITS)
        )

    cdef inline bint add_section(self, RoundPlan* plan, const Text* text, size_t end) noexcept nogil:
        """False if memory ran out."""
        if not reserve(&self.sections, (plan.section_count + 1) * sizeof(Section)):
            return False
        if not plan.filled:
            if not reserve(&self.tasks, (plan.task_count + 1) * sizeof(Task)):
                return False
            (<Task*>self.tasks.data)[plan.task_count] = Task(plan.section_count, 0, 0, 0, 0, Fault(0, 0, 0))
            plan.task_count += 1
        cdef Section* section = <Section*>self.sections.data + plan.section_count
        section[0] = Section(
            slice_text(text, self.start, end), self.document, self.start, end == text.length, self.first_character, 0
        )
        plan.section_count += 1
        (<Task*>self.tasks.data)[plan.task_count - 1].section_count += 1
        plan.filled += section.text.length + SECTION_COST
        if plan.filled >= TASK_UNITS:
            plan.filled = 0
        plan.most += min(most_bytes(&section.text), <size_t>MAX_STAGED) + 1
        plan.most += self.request.markers.before + self.request.markers.after
        self.units_done += section.text.length
        self.document += section.closes
        self.start = 0 if section.closes else end
        if self.request.wanted == SPANS:
            self.first_character = 0 if section.closes else self.first_character + count_characters(&section.text)
        return True

    cdef inline bint find_near_end(self, const Text* text, size_t wanted, size_t* end) noexcept nogil:
        """False if the text cannot be divided soon after `wanted` units. `end` is then where the search stopped."""
        # Words are numbered from the start of a section, so a text is not divided for them.
        if text.length - self.start <= wanted + TASK_UNITS // 4 or self.request.wanted == ALIGNMENT:
            end[0] = text.length
            return True
        cdef size_t near = min(self.start + wanted + TASK_UNITS, text.length)
        end[0] = next_division(&self.request, text, self.start + wanted, near)
        return end[0] != near

    cdef inline size_t section_end(self, const Text* text, size_t wanted) except? 0:
        cdef size_t end
        cdef InterruptCheck interrupt
        if not self.find_near_end(text, wanted, &end):
            interrupt = start_interrupt_check(&self.round.interrupted, self.request.errors)
            with nogil:
                end = next_distant_division(&self.request, text, end - 1, &interrupt)
            if self.errors:
                raise self.errors.pop()
        return end

    cdef int grow_output(self, size_t most) except -1:
        cdef Output* output = &self.round.output
        cdef size_t needed = self.total + most, expected
        if needed > output.capacity or output.ids == NULL:
            # Untouched memory costs nothing, and a good guess saves moving the output later.
            expected = needed + (self.documents.units - self.units_done) * (
                1 + 16 * self.total // max(self.units_done, <size_t>1) if self.total else 8
            ) // 12
            if not self.resize_output(expected) and not self.resize_output(needed):
                raise MemoryError(f"Could not allocate memory for {needed:,} ids. Pass less input at a time.")
        return 0

    cdef bint resize_output(self, size_t capacity) noexcept:
        cdef Output* output = &self.round.output
        if not resize(&self.ids.buffer, capacity * output.width):
            return False
        if wants_spans(&self.request) and not resize(&self.spans.buffer, capacity * 2 * sizeof(int64_t)):
            return False
        if self.request.wanted == ALIGNMENT and not resize(&self.words.buffer, capacity * sizeof(uint32_t)):
            return False
        output.ids = self.ids.buffer.data
        output.capacity = capacity
        output.spans = <int64_t*>self.spans.buffer.data if wants_spans(&self.request) else NULL
        output.words = <uint32_t*>self.words.buffer.data if self.request.wanted == ALIGNMENT else NULL
        return True

    cdef bint run_round(self) noexcept nogil:
        """False if memory ran out."""
        cdef ThreadState* states = <ThreadState*>self.states.data
        cdef size_t i, count = min(self.thread_count, self.round.task_count), running = 0
        self.round.claimed = 0
        for i in range(self.round.task_count):
            self.round.tasks[i].done = 0
        for i in range(count):
            if states[i].worker == NULL:
                states[i].worker = self.engine.take_worker()
            if states[i].worker == NULL:
                return False
            states[i].round = &self.round
            states[i].number = i
            states[i].delivered = 0
            states[i].position = self.total
            states[i].interrupt = start_interrupt_check(&self.round.interrupted, NULL if i else self.request.errors)
            states[i].worker.batch.interrupt = &states[i].interrupt
        open_latch(&self.round.latch)
        # If a thread cannot be started, the others do its share.
        for i in range(1, count):
            states[i].started = start_thread(&states[i].thread, work, &states[i])
            running += states[i].started
        work(&states[0])
        while not states[0].interrupt.forked and not await_arrivals(&self.round.latch, running):
            should_stop(&states[0].interrupt)
        if states[0].interrupt.forked:
            # The other workers may be half written.
            for i in range(1, count):
                states[i].worker = NULL
            return True
        for i in range(1, count):
            if states[i].started:
                join_thread(&states[i].thread)
        close_latch(&self.round.latch)
        for i in range(count):
            deliver(&states[i])
        self.total = states[0].position
        # Before waiting for the GIL, so that queued threads do not each hold a cache.
        if self.document == self.documents.count:
            self.return_workers()
        return True

    cdef void return_workers(self) noexcept nogil:
        cdef ThreadState* states = <ThreadState*>self.states.data
        cdef size_t i
        for i in range(self.thread_count):
            self.engine.return_worker(states[i].worker)
            states[i].worker = NULL

    cdef int raise_first_fault(self) except -1:
        cdef Task* task = self.round.tasks
        while not task.fault.kind:
            task += 1
        cdef size_t section = task.first_section + min(task.fault.section, task.section_count - 1)
        self.round.sections[section].start += self.documents.first_unit
        return self.engine.raise_fault(task.fault, &self.round.sections[section], self.documents.single)

    cdef int finish_round(self, size_t most) except -1:
        cdef size_t before = self.total
        cdef bint ran
        if self.ids is not None:
            self.grow_output(most)
        with nogil:
            ran = self.run_round()
        if not ran:
            self.engine.raise_fault(Fault(NO_MEMORY, 0, 0), NULL, True)
        if self.errors:
            raise self.errors.pop()
        if self.round.failed:
            self.raise_first_fault()
        PyErr_CheckSignals()
        if self.ids is not None and self.total > self.round.output.capacity:
            # More ids than bytes is so rare that doing the round again is cheaper than planning for it.
            most, self.total = self.total - before, before
            self.finish_round(most)
        return 0

    cdef int run(self) except -1:
        try:
            while self.document < self.documents.count:
                self.finish_round(self.plan_round())
        finally:
            self.return_workers()
        return 0

    cdef Block run_to_block(self, size_t width):
        cdef size_t likely_ids = self.documents.units // 3
        self.ids = self.engine.spare_memory.block_for(likely_ids * width)
        if wants_spans(&self.request):
            self.spans = self.engine.spare_memory.block_for(likely_ids * 2 * sizeof(int64_t))
            self.words = new_block(0)
        self.round.output.width = width
        self.run()
        if wants_spans(&self.request):
            self.spans = shortened(self.spans, self.total * 2 * sizeof(int64_t))
        if self.request.wanted == ALIGNMENT:
            self.words = shortened(self.words, self.total * sizeof(uint32_t))
        return shortened(self.ids, self.total * width)
