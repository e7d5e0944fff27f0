#pragma once

#include <atomic>
#include <chrono>
#include <thread>

#include "statblitz/core/array.hpp"
#include "statblitz/core/thread_pool.hpp"

namespace statblitz {

/// What a computation needs from its host: threads, interruption and a progress report.
class Context {
public:
    /// Called about every 50 ms on the thread that made the context. It interrupts by throwing.
    using Observer = std::function<void(Index done, Index total)>;

    explicit Context(int n_threads = 1, Observer observer = {});

    int n_threads() const { return n_threads_; }

    /// Throws if the computation should stop. Costs some 30 ns; call it from any thread, at least every
    /// 50 ms. Parallel loops call it before each task.
    void checkpoint();

    /// Adds to the work that the progress report expects, or to the part of it that is done.
    void plan(Index steps) { total_ += steps; }
    void advance(Index steps = 1) { done_ += steps; }

    /// Calls the observer now.
    void report();

    /// Calls body(task, worker) for each task, with worker < n_threads(); no two tasks of one loop share a
    /// worker at the same time. The first exception stops the loop and is rethrown. Nested or concurrent
    /// loops run serially, except inside a loop of one task. For results that do not depend on the thread
    /// count, seed and reduce by task.
    void parallel_for(Index n_tasks, const TaskBody& body);

    /// Calls body(begin, end, worker) over 0 .. n in ranges of `chunk`; the range's number is begin / chunk.
    template <class Body>
    void parallel_chunks(Index n, Index chunk, Body&& body) {
        parallel_for(ceil_div(n, chunk), [&](Index task, int worker) {
            body(task * chunk, std::min(n, (task + 1) * chunk), worker);
        });
    }

private:
    void poll();

    int n_threads_;
    Observer observer_;
    std::thread::id owner_ = std::this_thread::get_id();
    std::chrono::steady_clock::time_point last_report_ = std::chrono::steady_clock::now();
    std::atomic<bool> cancelled_ = false;
    std::atomic<Index> done_ = 0, total_ = 0;
};

/// How many items make a task of about `task_cost` operations, if each costs `item_cost`.
constexpr Index chunk_size(Index item_cost, Index task_cost = 1 << 17) {
    return std::max<Index>(1, task_cost / std::max<Index>(1, item_cost));
}

}  // namespace statblitz
