/* Threads, clocks and memory on Windows. posix.h explains each function. */
#define WIN32_LEAN_AND_MEAN
#ifndef NOMINMAX
#define NOMINMAX
#endif
#include <process.h>
#include <windows.h>

#define FB_THREAD_STACK (8 << 20)

static uint64_t fb_milliseconds(void) { return GetTickCount64(); }

typedef struct {
    HANDLE handle;
    void *(*run)(void *);
    void *argument;
} fb_thread;

static unsigned __stdcall fb_run_thread(void *thread) {
    ((fb_thread *)thread)->run(((fb_thread *)thread)->argument);
    return 0;
}

static int fb_start_thread(fb_thread *thread, void *(*run)(void *), void *argument) {
    thread->run = run;
    thread->argument = argument;
    thread->handle = (HANDLE)_beginthreadex(NULL, FB_THREAD_STACK, fb_run_thread, thread,
                                            STACK_SIZE_PARAM_IS_A_RESERVATION, NULL);
    return thread->handle != NULL;
}

static void fb_join_thread(fb_thread *thread) {
    WaitForSingleObject(thread->handle, INFINITE);
    CloseHandle(thread->handle);
}

static int fb_process_id(void) { return (int)GetCurrentProcessId(); }

typedef struct {
    SRWLOCK mutex;
    CONDITION_VARIABLE changed;
    size_t finished;
} fb_latch;

static void fb_open_latch(fb_latch *latch) {
    InitializeSRWLock(&latch->mutex);
    InitializeConditionVariable(&latch->changed);
    latch->finished = 0;
}

static void fb_close_latch(fb_latch *latch) {}

static void fb_arrive(fb_latch *latch) {
    AcquireSRWLockExclusive(&latch->mutex);
    latch->finished++;
    WakeConditionVariable(&latch->changed);
    ReleaseSRWLockExclusive(&latch->mutex);
}

static int fb_await(fb_latch *latch, size_t count) {
    AcquireSRWLockExclusive(&latch->mutex);
    if (latch->finished < count) SleepConditionVariableSRW(&latch->changed, &latch->mutex, 50, 0);
    int done = latch->finished == count;
    ReleaseSRWLockExclusive(&latch->mutex);
    return done;
}

/* Large pages need a privilege that few users have. */
static void fb_advise_huge(void *memory, size_t size) {}

static void fb_discard(const void *memory, size_t size) {}

static void fb_start_writeback(int descriptor, size_t start, size_t size) {}

static void *fb_map_file(size_t handle, size_t size) {
    HANDLE mapping = CreateFileMappingW((HANDLE)handle, NULL, PAGE_READONLY, 0, 0, NULL);
    void *memory = mapping ? MapViewOfFile(mapping, FILE_MAP_READ, 0, 0, size) : NULL;
    if (!memory) PyErr_SetFromWindowsErr(0);
    if (mapping) CloseHandle(mapping);
    return memory;
}

static void fb_unmap_file(void *memory, size_t size) { UnmapViewOfFile(memory); }

static void *fb_map_pages(size_t size) { return VirtualAlloc(NULL, size, MEM_RESERVE | MEM_COMMIT, PAGE_READWRITE); }

static void fb_unmap_pages(void *memory, size_t size) {
    if (memory) VirtualFree(memory, 0, MEM_RELEASE);
}
