# Keeping long calls polite: other Python threads get their turn, and Ctrl-C is heard.

cdef enum:
    WATCH_MILLISECONDS = 100
    WATCH_STEPS = 1 << 14  # steps of a tight loop between looks at the clock


# Entering a Python function is what makes the interpreter run signal handlers, and hand over
# the GIL if, and only if, another thread has asked for it. Cython's own functions do neither.
cdef object give_way = eval("lambda: None", {})


cdef struct Watch:
    # One thread's view of a job that runs without the GIL.
    size_t* stopped  # shared by the job's threads
    PyObject* errors  # in the calling thread only: a list that takes a signal handler's exception
    uint64_t next_check
    bint forked  # by a signal handler, so the job's other threads are not in this process


cdef void run_signal_handlers(Watch* watch) noexcept with gil:
    cdef int process = getpid()
    try:
        PyErr_CheckSignals()
        if getpid() != process:
            raise RuntimeError("A signal handler forked during this call, which the child cannot finish. Call again.")
    except BaseException as error:
        (<list>watch.errors).append(error)
        watch.forked = getpid() != process
        atomic_store(watch.stopped, True)


cdef inline Watch start_watch(size_t* stopped, PyObject* errors) noexcept nogil:
    return Watch(stopped, errors, milliseconds() + WATCH_MILLISECONDS, False)


cdef bint should_stop(Watch* watch) noexcept nogil:
    if watch == NULL:
        return False
    if watch.errors != NULL and milliseconds() >= watch.next_check and not atomic_load(watch.stopped):
        run_signal_handlers(watch)
        watch.next_check = milliseconds() + WATCH_MILLISECONDS
    return atomic_load(watch.stopped)


cdef inline bint should_stop_at(Watch* watch, size_t step) noexcept nogil:
    return unlikely(step % WATCH_STEPS == WATCH_STEPS - 1) and should_stop(watch)
