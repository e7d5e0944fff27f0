#include "statblitz/simd/dispatch.hpp"

#include <atomic>

#ifdef __x86_64__
#include <cpuid.h>
#endif

#include "statblitz/core/error.hpp"

namespace statblitz::simd {
namespace {

std::atomic<Level> active = best_level();

}  // namespace

Level best_level() {
#if defined(__x86_64__)
    // Asked of the processor, since not every toolchain has the run-time part of __builtin_cpu_supports.
    const auto has = [](unsigned word, unsigned bits) { return (word & bits) == bits; };
    unsigned a = 0, b = 0, c = 0, d = 0, saved = 0;
    if (!__get_cpuid(1, &a, &b, &c, &d) || !has(c, bit_OSXSAVE | bit_AVX | bit_FMA)) return Level::baseline;
    __asm__ volatile("xgetbv"
                     : "=a"(saved), "=d"(d)
                     : "c"(0));  // the registers that the system saves for a thread
    const bool v3 =
        __get_cpuid_count(7, 0, &a, &b, &c, &d) && has(b, bit_AVX2 | bit_BMI | bit_BMI2) && has(saved, 0x6);
    const bool v4 = v3 && has(b, bit_AVX512F | bit_AVX512BW | bit_AVX512CD | bit_AVX512DQ | bit_AVX512VL) &&
                    has(saved, 0xe6);
    if (v4) return Level::avx512;
    if (v3) return Level::avx2;
#endif
    return Level::baseline;
}

Level active_level() {
    return active.load(std::memory_order_relaxed);
}

void set_level(Level level) {
    require(level <= best_level(), "this processor does not support the requested SIMD level");
    active = level;
}

}  // namespace statblitz::simd
