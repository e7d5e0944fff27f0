#include "statblitz/core/thread_pool.hpp"

#include <atomic>
#include <chrono>
#include <condition_variable>
#include <memory>
#include <mutex>
#include <system_error>
#include <thread>

#include "statblitz/core/platform.hpp"

namespace statblitz {
namespace {

using namespace std::chrono_literals;

/// Spins for about 50 us, which bridges the gap between back-to-back regions without a system call.
template <class Condition>
bool spin_until(Condition condition) {
    const auto deadline = std::chrono::steady_clock::now() + 50us;
    while (!condition()) {
        if (std::chrono::steady_clock::now() > deadline) return false;
    }
    return true;
}

// Shared, because a worker that wakes late may look at a region whose caller has already returned.
struct Region {
    const TaskBody* body = nullptr;
    Index n_tasks = 0;
    int n_threads = 0;
    std::atomic<Index> next = 0;
    std::atomic<Index> finished = 0;

    bool done() const { return finished.load(std::memory_order_acquire) == n_tasks; }

    void work(int worker) {
        for (Index task; (task = next.fetch_add(1, std::memory_order_relaxed)) < n_tasks;) {
            (*body)(task, worker);
            finished.fetch_add(1, std::memory_order_acq_rel);
        }
    }
};

class Pool {
public:
    void run(const std::shared_ptr<Region>& region, const std::function<void()>& while_waiting) {
        hire(region->n_threads - 1);
        {
            std::lock_guard lock(mutex_);
            region_ = region;
            generation_.fetch_add(1);
        }
        work_posted_.notify_all();
        region->work(0);
        const auto done = [&] { return region->done(); };
        if (spin_until(done)) return;
        std::unique_lock lock(mutex_);
        while (!work_done_.wait_for(lock, 10ms, done)) {
            lock.unlock();
            while_waiting();
            lock.lock();
        }
    }

private:
    void hire(int n_workers) {
        try {
            for (; n_workers_ < n_workers; ++n_workers_) {
                std::thread(&Pool::serve, this, n_workers_ + 1).detach();
            }
        } catch (const std::system_error&) {
            // The process may start no more threads; those that exist share the tasks.
        }
    }

    void serve(int worker) {
        std::uint64_t seen = 0;
        const auto posted = [&] { return generation_.load() != seen; };
        for (bool needed = true;;) {
            if (needed) spin_until(posted);
            std::unique_lock lock(mutex_);
            work_posted_.wait(lock, posted);
            seen = generation_.load();
            const std::shared_ptr<Region> region = region_;
            lock.unlock();
            needed = worker < region->n_threads;
            if (!needed) continue;
            region->work(worker);
            if (region->done()) {
                lock.lock();
                work_done_.notify_one();
            }
        }
    }

    std::mutex mutex_;
    std::condition_variable work_posted_, work_done_;
    std::shared_ptr<Region> region_;
    std::atomic<std::uint64_t> generation_ = 0;
    int n_workers_ = 0;
};

// Never destroyed: its workers sleep until the process ends. Only the holder of `pool_in_use` touches it.
Pool* pool = nullptr;
std::atomic<bool> pool_in_use = false;

// A forked child has none of the workers, and may have inherited a locked mutex.
[[maybe_unused]] const bool fork_handler = call_after_fork([] {
    pool = nullptr;
    pool_in_use = false;
});

}  // namespace

bool try_run_on_pool(Index n_tasks, int n_threads, const TaskBody& body,
                     const std::function<void()>& while_waiting) {
    if (pool_in_use.exchange(true, std::memory_order_acquire)) return false;
    struct Release {
        ~Release() { pool_in_use.store(false, std::memory_order_release); }
    } release;
    if (pool == nullptr) pool = new Pool;
    const auto region = std::make_shared<Region>();
    region->body = &body;
    region->n_tasks = n_tasks;
    region->n_threads = n_threads;
    pool->run(region, while_waiting);
    return true;
}

}  // namespace statblitz
