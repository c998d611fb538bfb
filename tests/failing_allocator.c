/* Preloaded by test_native_safety.py. Fails the engine's nth request for memory or a thread, and counts what it holds. */
#define _GNU_SOURCE
#include <dlfcn.h>
#include <errno.h>
#include <pthread.h>
#include <stdint.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <unistd.h>

#define HELD 1024
#define FAILS() (from_engine(__builtin_return_address(0)) && __atomic_sub_fetch(&countdown, 1, __ATOMIC_SEQ_CST) == 0)
#define NEXT(function) static __typeof__(function) *next; if (!next) next = dlsym(RTLD_NEXT, #function)

uintptr_t engine_start, engine_end;
long countdown, held_count;
static void *held[HELD];

static int from_engine(void *caller) { return (uintptr_t)caller - engine_start < engine_end - engine_start; }

static void swap(void *from, void *to) {
    for (int i = 0; i < HELD; i++)
        if (held[i] == from && __sync_bool_compare_and_swap(&held[i], from, to)) {
            __atomic_add_fetch(&held_count, !from - !to, __ATOMIC_SEQ_CST);
            return;
        }
}

void *realloc(void *old, size_t size) {
    NEXT(realloc);
    if (FAILS()) return NULL;
    if (!from_engine(__builtin_return_address(0))) return next(old, size);
    if (old) swap(old, NULL);
    void *new = next(old, size);
    swap(NULL, new);
    return new;
}

/* Not found on first use, which is inside a dlsym of the sanitizer's. What is freed before this is leaked. */
static void (*next_free)(void *);
__attribute__((constructor)) static void find_free(void) { next_free = dlsym(RTLD_NEXT, "free"); }

void free(void *memory) {
    if (memory && held_count) swap(memory, NULL);
    if (next_free) next_free(memory);
}

int posix_memalign(void **memory, size_t alignment, size_t size) {
    NEXT(posix_memalign);
    if (FAILS()) return ENOMEM;
    int error = next(memory, alignment, size);
    if (!error && from_engine(__builtin_return_address(0))) swap(NULL, *memory);
    return error;
}

void *mmap64(void *at, size_t size, int protection, int flags, int file, off64_t offset) {
    return FAILS() ? MAP_FAILED : (void *)syscall(SYS_mmap, at, size, (long)protection, (long)flags, (long)file, offset);
}

int pthread_create(pthread_t *thread, const pthread_attr_t *options, void *(*run)(void *), void *argument) {
    NEXT(pthread_create);
    return FAILS() ? EAGAIN : next(thread, options, run, argument);
}
