#include "statblitz/core/platform.hpp"

#include <memory>

#ifndef _WIN32
#include <pthread.h>
#include <sys/mman.h>
#endif

namespace statblitz {

void advise_huge_pages([[maybe_unused]] void* start, [[maybe_unused]] std::size_t bytes) {
#ifdef MADV_HUGEPAGE
    constexpr std::size_t huge_page = 1 << 21;
    if (bytes >= 2 * huge_page && std::align(huge_page, huge_page, start, bytes)) {
        madvise(start, bytes / huge_page * huge_page, MADV_HUGEPAGE);
    }
#endif
}

bool call_after_fork([[maybe_unused]] void (*handler)()) {
#ifdef _WIN32
    return false;
#else
    return pthread_atfork(nullptr, nullptr, handler) == 0;
#endif
}

}  // namespace statblitz
