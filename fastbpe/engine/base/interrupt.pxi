# Letting other Python threads run during a long call, and stopping it at Ctrl-C.

cdef enum:
    CHECK_MILLISECONDS = 100
    CHECK_STEPS = 1 << 14  # steps of a tight loop between looks at the clock


# Entering a Python function is what makes the interpreter run signal handlers, and hand over
# the GIL if, and only if, another thread has asked for it. Cython's own functions do neither.
cdef object give_way = eval("lambda: None", {})


cdef struct InterruptCheck:
    # One thread's view of a job that runs without the GIL.
    size_t* stopped  # shared by the job's threads
    PyObject* errors  # in the calling thread only: a list that takes a signal handler's exception
    uint64_t next_check
    bint forked  # by a signal handler, so the job's other threads are not in this process


cdef void run_signal_handlers(InterruptCheck* interrupt) noexcept with gil:
    cdef int process = process_id()
    try:
        PyErr_CheckSignals()
        if process_id() != process:
            raise RuntimeError("A signal handler forked during this call, which the child cannot finish. Call again.")
    except BaseException as error:
        (<list>interrupt.errors).append(error)
        interrupt.forked = process_id() != process
        atomic_store(interrupt.stopped, True)


cdef inline InterruptCheck start_interrupt_check(size_t* stopped, PyObject* errors) noexcept nogil:
    return InterruptCheck(stopped, errors, milliseconds() + CHECK_MILLISECONDS, False)


cdef bint should_stop(InterruptCheck* interrupt) noexcept nogil:
    if interrupt == NULL:
        return False
    if interrupt.errors != NULL and milliseconds() >= interrupt.next_check and not atomic_load(interrupt.stopped):
        run_signal_handlers(interrupt)
        interrupt.next_check = milliseconds() + CHECK_MILLISECONDS
    return atomic_load(interrupt.stopped)


cdef inline bint should_stop_at(InterruptCheck* interrupt, size_t step) noexcept nogil:
    return unlikely(step % CHECK_STEPS == CHECK_STEPS - 1) and should_stop(interrupt)
