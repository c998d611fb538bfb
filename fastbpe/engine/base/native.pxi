# Declarations of everything outside Cython, and the choice of kernel.

cimport cython
from cpython.buffer cimport (
    PyBUF_C_CONTIGUOUS, PyBUF_RECORDS_RO, PyBUF_SIMPLE, PyBUF_WRITABLE, PyBuffer_FillInfo,
    PyBuffer_Release, PyObject_CheckBuffer, PyObject_GetBuffer,
)
from cpython.bytes cimport PyBytes_AS_STRING, PyBytes_FromStringAndSize, PyBytes_GET_SIZE
from cpython.exc cimport PyErr_CheckSignals
from cpython.list cimport PyList_New
from cpython.number cimport PyNumber_Index
from cpython.object cimport PyObject, PyTypeObject
from cpython.ref cimport Py_INCREF
from cpython.sequence cimport PySequence_Check
from libc.float cimport DBL_MAX
from libc.math cimport INFINITY, NAN, fabs, ldexp, log, log1p
from libc.stdint cimport (
    SIZE_MAX, int8_t, int16_t, int32_t, int64_t, uint8_t, uint16_t, uint32_t, uint64_t, uintptr_t,
)
from libc.stdlib cimport free, qsort, realloc
from libc.string cimport memchr, memcmp, memcpy, memmove, memset, strcmp, strlen

import os
from collections.abc import Set
from types import MappingProxyType, MethodType

cdef extern from "Python.h":
    """
    /* An exact int below 2^30, read without a call; or -1. */
    static inline long fb_small_int(PyObject *object) {
        if (!PyLong_CheckExact(object)) return -1;
    #if PY_VERSION_HEX >= 0x030C0000
        PyLongObject *number = (PyLongObject *)object;
        return PyUnstable_Long_IsCompact(number) ? PyUnstable_Long_CompactValue(number) : -1;
    #else
        return Py_SIZE(object) == 1 ? (long)((PyLongObject *)object)->ob_digit[0] : Py_SIZE(object) ? -1 : 0;
    #endif
    }

    #ifdef Py_GIL_DISABLED
    #define FB_HAS_GIL 0
    #else
    #define FB_HAS_GIL 1
    #endif
    """
    const bint HAS_GIL "FB_HAS_GIL"
    long fb_small_int(PyObject*)
    PyObject** PySequence_Fast_ITEMS(object)
    Py_ssize_t PySequence_Fast_GET_SIZE(object)
    int PyUnicode_READY(object) except -1
    bint PyUnicode_IS_ASCII(object)
    int PyUnicode_KIND(object)
    void* PyUnicode_DATA(object)
    Py_ssize_t PyUnicode_GET_LENGTH(object)
    object PyUnicode_Substring(object, Py_ssize_t, Py_ssize_t)
    str PyUnicode_New(Py_ssize_t, Py_UCS4)
    uint32_t PyUnicode_MAX_CHAR_VALUE(object)
    Py_ssize_t PyUnicode_CopyCharacters(object, Py_ssize_t, object, Py_ssize_t, Py_ssize_t) except -1
    str PyUnicode_DecodeUTF8(const char*, Py_ssize_t, const char*)
    const char* PyUnicode_AsUTF8(object) except NULL
    object PyMemoryView_FromMemory(char*, Py_ssize_t, int)
    int PyBUF_WRITE
    PyObject* PyObject_Init(PyObject*, PyTypeObject*)
    Py_ssize_t Py_REFCNT(PyObject*)
    void PyObject_GC_Track(void*)
    void PyObject_GC_UnTrack(void*)
    void Py_IncRefInline "Py_INCREF" (PyObject*)

cdef extern from "platform.h" nogil:
    const char* FB_SANITIZER
    void fb_start_writeback(int, size_t, size_t)
    const size_t SPARE "FB_SPARE"

    ctypedef struct Thread "fb_thread":
        pass
    bint start_thread "fb_start_thread" (Thread*, void* (*)(void*) noexcept nogil, void*)
    void join_thread "fb_join_thread" (Thread*)
    int process_id "fb_process_id" ()

    ctypedef struct Latch "fb_latch":
        pass
    void open_latch "fb_open_latch" (Latch*)
    void close_latch "fb_close_latch" (Latch*)
    void arrive "fb_arrive" (Latch*)
    bint await_arrivals "fb_await" (Latch*, size_t)
    uint64_t milliseconds "fb_milliseconds" ()

    void prefetch "fb_prefetch" (const void*)
    bint unlikely "fb_unlikely" (bint)
    size_t atomic_load "fb_atomic_load" (size_t*)
    void atomic_store "fb_atomic_store" (size_t*, size_t)
    size_t atomic_increment "fb_atomic_increment" (size_t*)
    void* atomic_take "fb_atomic_take" (void**)
    bint atomic_put_if_empty "fb_atomic_put_if_empty" (void**, void*)
    size_t trailing_zeros "fb_trailing_zeros" (uint64_t)
    size_t leading_zeros "fb_leading_zeros" (uint64_t)
    uint16_t load16 "fb_load16" (const void*)
    uint32_t load32 "fb_load32" (const void*)
    uint64_t load64 "fb_load64" (const void*)
    uint64_t fold "fb_fold" (uint64_t, uint64_t)
    void advise_huge "fb_advise_huge" (void*, size_t)
    void* map_memory "fb_map" (size_t)
    void unmap_memory "fb_unmap" (void*, size_t)
    void discard_memory "fb_discard" (const void*, size_t)
    void* map_file "fb_map_file" (size_t, size_t) except NULL
    void unmap_file "fb_unmap_file" (void*, size_t)

cdef extern from "generic/vector.h" nogil:
    void copy16 "fb_copy16" (void*, const void*)
    void copy15 "fb_copy15" (void*, const void*)
    bint differ16 "fb_differ16" (const void*, const void*)
    uint32_t hash_key "fb_hash_key" (uint64_t, uint64_t)
    uint32_t least "fb_least" (const uint32_t*, size_t)
    bint is_utf8 "fb_is_utf8" (const uint8_t*, size_t)
    size_t map_ascii "fb_map_ascii" (uint8_t*, const uint8_t*, bint, bint)
    uint32_t nonzero_bits "fb_nonzero_bits" (const uint8_t*)
    size_t copy_json_text "fb_copy_json_text" (uint8_t*, const uint8_t*, const uint8_t*)
    size_t common_spaces "fb_common_spaces" (const uint8_t*, uint32_t*)

cdef extern from "kernels.h" nogil:
    enum:
        UPPER "FB_UPPER"
        LOWER "FB_LOWER"
        LETTER "FB_LETTER"
        MARK "FB_MARK"
        DIGIT "FB_DIGIT"
        SPACE "FB_SPACE"
        NEWLINE "FB_NEWLINE"
        HAN "FB_HAN"
        SYMBOL "FB_SYMBOL"
        GPT2 "FB_GPT2"
        GPT2_DIGITS "FB_GPT2_DIGITS"
        CL100K "FB_CL100K"
        O200K "FB_O200K"
        KIMI "FB_KIMI"
        DEEPSEEK "FB_DEEPSEEK"
        WORDS "FB_WORDS"
        KIND_LETTER "FB_KIND_LETTER"
        KIND_DIGIT "FB_KIND_DIGIT"
        KIND_BLANK "FB_KIND_BLANK"
        KIND_SPACE "FB_KIND_SPACE"
        KIND_OTHER "FB_KIND_OTHER"
        KINDS "FB_KINDS"

    ctypedef struct Rules "fb_rules":
        int family
        int max_digits
        bint whole_end_space
        bint contractions
        bint marks_are_letters
        uint8_t joined[KINDS]

    ctypedef struct Openings "fb_openings":
        uint8_t low[2][16]
        uint8_t high[2][16]

    ctypedef struct Kernel "fb_kernel":
        const char* name
        size_t (*split)(const Rules*, const uint8_t*, size_t, size_t, size_t, uint32_t*, int*) noexcept nogil
        size_t (*transcode)(const void*, int, size_t, uint8_t**) noexcept nogil
        size_t (*probe)(const void*, int, const uint8_t*, const uint32_t*, size_t, void*, uint32_t*) noexcept nogil
        size_t (*find_opening)(const Openings*, const uint8_t*, size_t, size_t) noexcept nogil

    uint8_t classes "fb_classes" []
    Kernel kernels "fb_kernels" []
    int find_kernels "fb_find_kernels" ()
    size_t contraction "fb_contraction" (const uint8_t*, size_t, bint)


SANITIZER = FB_SANITIZER.decode("ascii")
KERNELS = tuple([kernels[_index].name.decode("ascii") for _index in range(find_kernels())])


def chosen_kernel():
    """The fastest kernel that this CPU runs, or the one that FASTBPE_KERNEL names."""
    name = os.environ.get("FASTBPE_KERNEL") or KERNELS[len(KERNELS) - 1]
    if name not in KERNELS:
        raise ValueError(
            f"FASTBPE_KERNEL is {name!r}, which this machine cannot run. "
            f"Unset it, or use one of: {', '.join(KERNELS)}."
        )
    return name


cdef const Kernel* kernel_in_use() except NULL:
    return &kernels[<int>KERNELS.index(chosen_kernel())]
