/* What the engine needs from the compiler and the operating system. No other file on x86-64 depends on either. */
#ifndef FB_PLATFORM_H
#define FB_PLATFORM_H

#include <stdint.h>
#include <stdlib.h>
#include <string.h>

#if defined(__x86_64__) || (defined(_M_X64) && !defined(_M_ARM64EC))
#define FB_X86 1
#endif

#if defined(_WIN32) && !defined(FB_X86)
#error "On Windows, fastbpe needs an x86-64 Python."
#elif !defined(_WIN32) && !defined(__GNUC__)
#error "fastbpe needs GCC or Clang."
#elif !defined(_WIN32) && (__BYTE_ORDER__ != __ORDER_LITTLE_ENDIAN__ || __SIZEOF_POINTER__ != 8)
#error "fastbpe needs a 64-bit little-endian machine."
#endif

#if defined(__GNUC__) || defined(__clang__)
#define FB_INLINE static inline __attribute__((always_inline))
#define FB_ALIGNED(bytes) __attribute__((aligned(bytes)))
#define FB_FOR_AVX2 __attribute__((target("avx2,bmi,bmi2,lzcnt,popcnt")))
#define FB_FOR_XSAVE __attribute__((target("xsave")))
#define fb_prefetch(address) __builtin_prefetch(address)
#define fb_unlikely(condition) __builtin_expect(!!(condition), 0)
#else /* MSVC allows any instruction in any function. */
#define FB_INLINE static __forceinline
#define FB_ALIGNED(bytes) __declspec(align(bytes))
#define FB_FOR_AVX2
#define FB_FOR_XSAVE
#define fb_prefetch(address) _mm_prefetch((const char *)(address), _MM_HINT_T0)
#define fb_unlikely(condition) (!!(condition))
#endif

#ifdef _WIN32
/* MinGW has MSVC's intrinsics too, so the tests under Wine run the same code as an MSVC build. */
#include <immintrin.h>
#include <intrin.h>

/* x86 keeps loads and stores in order, so only the compiler must be told. */
FB_INLINE size_t fb_atomic_load(size_t *place) {
    size_t value = *(volatile size_t *)place;
    _ReadWriteBarrier();
    return value;
}

FB_INLINE void fb_atomic_store(size_t *place, size_t value) {
    _ReadWriteBarrier();
    *(volatile size_t *)place = value;
}

FB_INLINE size_t fb_atomic_increment(size_t *place) { return _InterlockedExchangeAdd64((volatile __int64 *)place, 1); }

FB_INLINE void *fb_atomic_take(void **place) {
    return *(void *volatile *)place ? _InterlockedExchangePointer(place, NULL) : NULL;
}

FB_INLINE int fb_atomic_put_if_empty(void **place, void *value) {
    return _InterlockedCompareExchangePointer(place, value, NULL) == NULL;
}

FB_INLINE int fb_trailing_zeros(uint64_t bits) {
    unsigned long index;
    _BitScanForward64(&index, bits);
    return (int)index;
}

FB_INLINE int fb_leading_zeros(uint64_t bits) {
    unsigned long index;
    _BitScanReverse64(&index, bits);
    return 63 - (int)index;
}

#define fb_count_bits(bits) ((int)_mm_popcnt_u64(bits)) /* only for the AVX2 kernel */

FB_INLINE uint64_t fb_fold(uint64_t a, uint64_t b) {
    unsigned __int64 high, low = _umul128(a, b, &high);
    return low ^ high;
}

FB_FOR_XSAVE static int fb_has_avx2(void) {
    int basic[4], features[4], extended[4], wanted = 1 << 3 | 1 << 5 | 1 << 8; /* BMI, AVX2 and BMI2 */
    __cpuid(basic, 0);
    __cpuid(features, 1);
    __cpuidex(extended, 7, 0);
    /* The system must save the wide registers too. */
    return basic[0] >= 7 && (extended[1] & wanted) == wanted && features[2] >> 27 & 1 && (_xgetbv(0) & 6) == 6;
}

#else
#define fb_atomic_load(place) __atomic_load_n(place, __ATOMIC_ACQUIRE)
#define fb_atomic_store(place, value) __atomic_store_n(place, value, __ATOMIC_RELEASE)
#define fb_atomic_increment(place) __atomic_fetch_add(place, 1, __ATOMIC_RELAXED)

FB_INLINE void *fb_atomic_take(void **place) {
    if (!__atomic_load_n(place, __ATOMIC_RELAXED)) return NULL;
    return __atomic_exchange_n(place, NULL, __ATOMIC_ACQUIRE);
}

FB_INLINE int fb_atomic_put_if_empty(void **place, void *value) {
    void *empty = NULL;
    return __atomic_compare_exchange_n(place, &empty, value, 0, __ATOMIC_RELEASE, __ATOMIC_RELAXED);
}

/* The first two need a bit to be set. */
#define fb_trailing_zeros(bits) __builtin_ctzll(bits)
#define fb_leading_zeros(bits) __builtin_clzll(bits)
#define fb_count_bits(bits) __builtin_popcountll(bits)

/* Both halves of a 128-bit product, folded: the mixing step of the byte hash. */
FB_INLINE uint64_t fb_fold(uint64_t a, uint64_t b) {
    __uint128_t product = (__uint128_t)a * b;
    return (uint64_t)product ^ (uint64_t)(product >> 64);
}

#ifdef FB_X86
static int fb_has_avx2(void) {
    __builtin_cpu_init();
    /* Every CPU with BMI2 has LZCNT, for which older compilers have no test. */
    return __builtin_cpu_supports("avx2") && __builtin_cpu_supports("bmi") && __builtin_cpu_supports("bmi2");
}
#endif
#endif

FB_INLINE uint16_t fb_load16(const void *p) { uint16_t v; memcpy(&v, p, 2); return v; }
FB_INLINE uint32_t fb_load32(const void *p) { uint32_t v; memcpy(&v, p, 4); return v; }
FB_INLINE uint64_t fb_load64(const void *p) { uint64_t v; memcpy(&v, p, 8); return v; }

#ifdef _WIN32
#include "system/win32.h"
#else
#include "system/posix.h"
#endif

#ifdef FB_SANITIZER
/* A sanitizer sees only the edges of what malloc gives, so here no block has room to spare. */
#define FB_SPARE 1

static void *fb_map(size_t size) {
    void *memory;
    return posix_memalign(&memory, 64, size) ? NULL : memset(memory, 0, size);
}

static void fb_unmap(void *memory, size_t size) { free(memory); }

#else
#define FB_SANITIZER ""
#define FB_SPARE 256 /* bytes added whenever a buffer grows */
#define fb_map fb_map_pages
#define fb_unmap fb_unmap_pages
#endif

#endif
