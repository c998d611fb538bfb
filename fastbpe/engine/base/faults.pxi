# Errors in code that runs without the GIL. The caller turns a fault into an exception afterwards.

cdef enum:
    NO_MEMORY = 1
    MISSING_BYTE = 2
    INVALID_UTF8 = 3
    REFUSED_SPECIAL = 4
    TOO_LONG = 5
    RAISED = 6  # Python code raised an exception, and the request's list of errors has it
    TOO_MANY_STEPS = 7
    NO_UNKNOWN_TOKEN = 8


cdef struct Fault:
    int kind  # 0 for none
    size_t section
    size_t detail  # the byte, the index of the special token, or the str of the pattern
