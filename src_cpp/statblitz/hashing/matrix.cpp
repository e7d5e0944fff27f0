#include "statblitz/hashing/matrix.hpp"

#include <numeric>

#include "statblitz/simd/hashing.hpp"

namespace statblitz::hashing {
namespace {

class RowWriter {
public:
    explicit RowWriter(const Layout& layout) : terms_(layout) {}

    /// Returns the number of entries written.
    Index write(const Rows& rows, Index row, std::int32_t* indices, double* values) {
        terms_.expand(rows, row);
        sort();
        Index written = 0;
        std::int32_t last = -1;
        for (const std::uint64_t key : order_) {
            const auto slot = static_cast<std::int32_t>(key >> 32);
            const double value = terms_.values()[static_cast<std::uint32_t>(key)];
            if (slot == last) {
                values[written - 1] += value;
            } else {
                indices[written] = last = slot;
                values[written++] = value;
            }
        }
        return written;
    }

private:
    /// Counting ranks has no branch to mispredict, which beats a comparison sort on short rows.
    void sort() {
        constexpr Index longest_ranked = 256;
        const Index n = terms_.size();
        const auto key = [slots = terms_.slots()](Index j) { return std::uint64_t{slots[j]} << 32 | j; };
        order_.resize(n);
        if (n <= longest_ranked) {
            std::uint32_t ranks[longest_ranked + simd::term_padding];
            simd::hashing_kernels().rank(terms_.slots(), n, ranks);
            for (Index j = 0; j < n; ++j) order_[ranks[j]] = key(j);
        } else {
            for (Index j = 0; j < n; ++j) order_[j] = key(j);
            std::ranges::sort(order_);
        }
    }

    Terms terms_;
    std::vector<std::uint64_t> order_;  // slot, then position among the terms
};

}  // namespace

HashedMatrix write_matrix(const Layout& layout, const Rows& rows, const Reserve& reserve, Context& context) {
    const Index n = rows.size(), block = rows_per_task(layout, rows), n_blocks = ceil_div(n, block);
    std::vector<Index> room(n_blocks + 1), longest(n_blocks + 1);
    context.parallel_chunks(n, block, [&](Index begin, Index end, int) {
        Terms terms(layout);
        Index total = 0, most = 0;
        for (Index i = begin; i < end; ++i) {
            const Index count = terms.count(rows, i);
            total += std::min(count, layout.size());
            most = std::max(most, count);
        }
        room[begin / block + 1] = total;
        longest[begin / block] = most;
    });
    std::partial_sum(room.begin(), room.end(), room.begin());
    reserve(room.back(), std::ranges::max(longest));

    HashedMatrix matrix{Buffer<double>(room.back()), Buffer<std::int32_t>(room.back()),
                        std::vector<Index>(n + 1)};
    double* values = matrix.values.data();
    std::int32_t* indices = matrix.indices.data();
    context.parallel_chunks(n, block, [&](Index begin, Index end, int) {
        RowWriter writer(layout);
        for (Index i = begin, place = room[begin / block]; i < end; ++i) {
            place += matrix.starts[i + 1] = writer.write(rows, i, indices + place, values + place);
        }
    });
    // Collisions leave a gap at the end of a block.
    std::partial_sum(matrix.starts.begin(), matrix.starts.end(), matrix.starts.begin());
    for (Index k = 0; k < n_blocks; ++k) {
        context.checkpoint();
        const Index target = matrix.starts[k * block],
                    count = matrix.starts[std::min(n, (k + 1) * block)] - target;
        std::memmove(values + target, values + room[k], count * sizeof(double));
        std::memmove(indices + target, indices + room[k], count * sizeof(std::int32_t));
    }
    return matrix;
}

}  // namespace statblitz::hashing
