# A read-only mapping of a file. Python's `mmap` would hold a file descriptor for each one, before 3.13.

@cython.final
cdef class MappedFile:
    cdef void* data
    cdef size_t size

    def __cinit__(self, size_t handle, size_t size):
        """Takes what `storage.system_handle` gives."""
        self.data, self.size = map_file(handle, size), size

    def __dealloc__(self):
        if self.data != NULL:
            unmap_file(self.data, self.size)

    def __getbuffer__(self, Py_buffer* view, int flags):
        PyBuffer_FillInfo(view, self, self.data, self.size, True, flags)


def start_writeback(int descriptor, size_t start, size_t size):
    with nogil:
        fb_start_writeback(descriptor, start, size)
