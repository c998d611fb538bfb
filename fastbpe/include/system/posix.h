/* Threads, clocks and memory on Linux and macOS. win32.h has the same functions. */
#include <fcntl.h>
#include <pthread.h>
#include <sys/mman.h>
#include <time.h>
#include <unistd.h>

static uint64_t fb_milliseconds(void) {
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return (uint64_t)now.tv_sec * 1000 + now.tv_nsec / 1000000;
}

typedef struct {
    pthread_t handle;
} fb_thread;

static int fb_start_thread(fb_thread *thread, void *(*run)(void *), void *argument) {
    return pthread_create(&thread->handle, NULL, run, argument) == 0;
}

static void fb_join_thread(fb_thread *thread) { pthread_join(thread->handle, NULL); }

static int fb_process_id(void) { return getpid(); }

/* Counts the threads that have finished. Unlike pthread_join, waiting for it can time out. */
typedef struct {
    pthread_mutex_t mutex;
    pthread_cond_t changed;
    size_t finished;
} fb_latch;

static void fb_open_latch(fb_latch *latch) {
    *latch = (fb_latch){PTHREAD_MUTEX_INITIALIZER, PTHREAD_COND_INITIALIZER, 0};
}

static void fb_close_latch(fb_latch *latch) {
    pthread_cond_destroy(&latch->changed);
    pthread_mutex_destroy(&latch->mutex);
}

static void fb_arrive(fb_latch *latch) {
    pthread_mutex_lock(&latch->mutex);
    latch->finished++;
    pthread_cond_signal(&latch->changed);
    pthread_mutex_unlock(&latch->mutex);
}

/* Waits up to a twentieth of a second, and returns whether `count` threads have finished. */
static int fb_await(fb_latch *latch, size_t count) {
    struct timespec until;
    clock_gettime(CLOCK_REALTIME, &until);
    until.tv_nsec += 50000000;
    until.tv_sec += until.tv_nsec / 1000000000;
    until.tv_nsec %= 1000000000;
    pthread_mutex_lock(&latch->mutex);
    if (latch->finished < count) pthread_cond_timedwait(&latch->changed, &latch->mutex, &until);
    int done = latch->finished == count;
    pthread_mutex_unlock(&latch->mutex);
    return done;
}

#define FB_PAGE ((size_t)4096)
#define FB_HUGE_PAGE ((size_t)2 << 20)

/* Small pages fault in several times slower than memory is written, and crowd the TLB. */
static void fb_advise_huge(void *memory, size_t size) {
#ifdef MADV_HUGEPAGE
    uintptr_t start = (uintptr_t)memory & ~(FB_PAGE - 1);
    if (size >= FB_HUGE_PAGE) madvise((void *)start, (uintptr_t)memory + size - start, MADV_HUGEPAGE);
#endif
}

/* Gives back the whole pages within scratch memory whose content is no longer needed. */
static void fb_discard(const void *memory, size_t size) {
    const uintptr_t page = (uintptr_t)sysconf(_SC_PAGESIZE);
    uintptr_t start = ((uintptr_t)memory + page - 1) & ~(page - 1), end = ((uintptr_t)memory + size) & ~(page - 1);
    if (start < end) madvise((void *)start, end - start, MADV_DONTNEED);
}

/* A whole file, read-only; or NULL, with a Python exception set. The file may be closed afterwards. */
static void *fb_map_file(size_t handle, size_t size) {
    void *memory = mmap(NULL, size, PROT_READ, MAP_SHARED, (int)handle, 0);
    return memory == MAP_FAILED ? (void *)PyErr_SetFromErrno(PyExc_OSError) : memory;
}

/* Starts writing part of a file to the disk, and does not wait. It is only a hint. */
static void fb_start_writeback(int descriptor, size_t start, size_t size) {
#ifdef SYNC_FILE_RANGE_WRITE
    sync_file_range(descriptor, start, size, SYNC_FILE_RANGE_WRITE);
#endif
}

static void fb_unmap_file(void *memory, size_t size) { munmap(memory, size); }

FB_INLINE size_t fb_mapped_size(size_t size) {
    const size_t page = (size_t)sysconf(_SC_PAGESIZE);
    return (size + page - 1) & ~(page - 1);
}

/* Zeroed memory that goes back to the system when unmapped; or NULL. Only whole huge pages are huge, so the
   memory in use never exceeds `size`. */
static void *fb_map_pages(size_t size) {
    size = fb_mapped_size(size);
    size_t slack = size < FB_HUGE_PAGE ? 0 : FB_HUGE_PAGE;
    char *raw = mmap(NULL, size + slack, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    if (raw == MAP_FAILED) return NULL;
    if (!slack) return raw;
    size_t before = -(uintptr_t)raw & (FB_HUGE_PAGE - 1);
    if (before) munmap(raw, before);
    munmap(raw + before + size, slack - before);
    fb_advise_huge(raw + before, size);
    return raw + before;
}

static void fb_unmap_pages(void *memory, size_t size) {
    if (memory) munmap(memory, fb_mapped_size(size));
}
