#include "statblitz/linalg/sparse_pairs.hpp"

#include <numeric>

#include "statblitz/linalg/vectors.hpp"

namespace statblitz::linalg {
namespace {

double row_squares(const SparseView<double>& rows, Index i) {
    return squared_norm(rows.values.subspan(rows.starts[i], rows.count(i)));
}

}  // namespace

SparsePairs::SparsePairs(const SparseView<double>& points, std::span<const Index> members)
    : points_(points),
      members_(members.begin(), members.end()),
      starts_(points.line_length + 2),
      common_slots_(points.line_length, -1) {
    for (Index i = 0; members.empty() && i < points.lines(); ++i) members_.push_back(i);
    require(size() < Index{1} << 31, "there are too many rows");
    for (const Index i : members_) {
        for (Index e = points.starts[i]; e < points.starts[i + 1]; ++e) ++starts_[points.indices[e] + 2];
        squared_norms_.push_back(row_squares(points, i));
    }
    // A column that many points have is quicker to add as a whole vector, while those take little memory.
    const Index total = std::reduce(starts_.begin(), starts_.end()), least = std::max<Index>(16, size() / 10);
    Index n_common = 0;
    for (Index j = 0; j < points.line_length; ++j) {
        if (starts_[j + 2] < least || (n_common + 1) * size() > std::max<Index>(total, 1 << 20)) continue;
        common_slots_[j] = static_cast<std::int32_t>(n_common++);
        starts_[j + 2] = 0;
    }
    std::partial_sum(starts_.begin(), starts_.end(), starts_.begin());
    owners_ = Buffer<std::int32_t>(starts_.back());
    values_ = Buffer<double>(starts_.back());
    common_ = Buffer<double>(n_common * round_up(size(), 8), 0);
    for (Index point = 0; point < size(); ++point) {
        for (Index e = points.starts[members_[point]]; e < points.starts[members_[point] + 1]; ++e) {
            if (const Index slot = common_slots_[points.indices[e]]; slot >= 0) {
                common_[slot * round_up(size(), 8) + point] = points.values[e];
                continue;
            }
            const Index at = starts_[points.indices[e] + 1]++;
            owners_[at] = static_cast<std::int32_t>(point);
            values_[at] = points.values[e];
        }
    }
}

void SparsePairs::products(const SparseView<double>& rows, Index i, double* out) const {
    std::fill_n(out, size(), 0.0);
    const double* columns[4];
    double factors[4];
    int waiting = 0;
    for (Index e = rows.starts[i]; e < rows.starts[i + 1]; ++e) {
        const Index slot = common_slots_[rows.indices[e]];
        if (slot < 0) continue;
        columns[waiting] = &common_[slot * round_up(size(), 8)], factors[waiting] = rows.values[e];
        if (++waiting == 4)
            simd::basic_kernels().float64.add_four(columns, factors, out, size()), waiting = 0;
    }
    for (int c = 0; c < waiting; ++c) add_scaled(columns[c], factors[c], out, size());
    for (Index e = rows.starts[i]; e < rows.starts[i + 1]; ++e) {
        const double value = rows.values[e];
        for (Index at = starts_[rows.indices[e]], end = starts_[rows.indices[e] + 1]; at < end; ++at)
            out[owners_[at]] += value * values_[at];
    }
}

void SparsePairs::squared_distances(const SparseView<double>& rows, Index i, double* out) const {
    products(rows, i, out);
    const double own = row_squares(rows, i);
    for (Index point = 0; point < size(); ++point) {
        const double norms = own + squared_norms_[point], square = norms - 2 * out[point];
        out[point] = square > 1e-5 * norms ? square : squared_distance(rows, i, point);
    }
}

double SparsePairs::squared_distance(const SparseView<double>& rows, Index i, Index point) const {
    const Index a_end = rows.starts[i + 1], b_end = points_.starts[members_[point] + 1];
    double sum = 0;
    for (Index a = rows.starts[i], b = points_.starts[members_[point]]; a < a_end || b < b_end;) {
        const Index left = a < a_end ? rows.indices[a] : points_.line_length,
                    right = b < b_end ? points_.indices[b] : points_.line_length;
        const double difference =
            (left <= right ? rows.values[a] : 0) - (right <= left ? points_.values[b] : 0);
        sum += difference * difference;
        a += left <= right;
        b += right <= left;
    }
    return sum;
}

}  // namespace statblitz::linalg
