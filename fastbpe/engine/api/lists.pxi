# Lists of ids, from int objects that are made once for the whole process.
#
# As with Python's own small ints, they stand in one array and are never freed, since a list may
# outlive any Encoding. An id's object is then at a known address, and reaching it takes one trip
# to memory where a table of pointers would take two.

cdef enum:
    SHARED_INTS = 1 << 18
    INT_SLOT = 32  # bytes
    LIST_BLOCK = 64
    LIST_TURN = 1 << 16  # ids between turns for other threads


cdef uint8_t* shared_ints = NULL
# Only the GIL protects the array. Without it, or with larger objects, every int is made afresh.
cdef size_t shared_int_count = SHARED_INTS if HAS_GIL and (SHARED_INTS).__sizeof__() <= INT_SLOT else 0


cdef PyObject* make_int(uint32_t token) except NULL:
    cdef object number = token
    cdef PyObject* shared = <PyObject*>(shared_ints + <size_t>token * INT_SLOT)
    if token >= shared_int_count:
        Py_INCREF(number)
        return <PyObject*>number
    memcpy(shared, <void*>number, (<PyObject*>number).ob_type.tp_basicsize + (<PyObject*>number).ob_type.tp_itemsize)
    # The copy has a count of its own, whatever the original's: one for the array, one for the caller.
    Py_IncRefInline(PyObject_Init(shared, (<PyObject*>number).ob_type))
    return shared


cdef list to_list(const uint32_t* ids, size_t count):
    global shared_ints
    if HAS_GIL and unlikely(shared_ints == NULL):
        shared_ints = <uint8_t*>map_memory(SHARED_INTS * INT_SLOT)
        if shared_ints == NULL:
            raise MemoryError("Could not allocate memory for a list of ids.")
    cdef uint8_t* objects = shared_ints
    cdef size_t i, start = 0, stop, known = shared_int_count
    cdef PyObject* number
    for i in range(min(count, <size_t>LIST_BLOCK)):
        prefetch(objects + <size_t>ids[i] * INT_SLOT)
    cdef list result = PyList_New(count)
    cdef PyObject** items = PySequence_Fast_ITEMS(result)
    while start < count:
        stop = min(start + LIST_BLOCK, count)
        for i in range(stop, min(stop + LIST_BLOCK, count)):
            prefetch(objects + <size_t>ids[i] * INT_SLOT)
        for i in range(start, stop):
            number = <PyObject*>(objects + <size_t>ids[i] * INT_SLOT)
            if unlikely(ids[i] >= known or number.ob_type == NULL):
                number = make_int(ids[i])
            else:
                Py_IncRefInline(number)
            items[i] = number
        start = stop
        if unlikely(start % LIST_TURN == 0):
            # No other thread may come upon the list while it has holes.
            PyObject_GC_UnTrack(<void*>result)
            try:
                give_way()
            finally:
                PyObject_GC_Track(<void*>result)
    return result
