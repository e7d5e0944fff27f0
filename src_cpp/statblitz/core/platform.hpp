// All that the core asks of the operating system, beyond standard C++.
#pragma once

#include <cstddef>

namespace statblitz {

/// Asks the system to back a large allocation with huge pages, which fault in several times faster.
void advise_huge_pages(void* start, std::size_t bytes);

/// Has `handler` called in the child of each later fork, on systems that fork. Returns whether it will be.
bool call_after_fork(void (*handler)());

}  // namespace statblitz
