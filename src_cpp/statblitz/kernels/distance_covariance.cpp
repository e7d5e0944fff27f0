#include "statblitz/kernels/distance_covariance.hpp"

#include <numeric>

#include "statblitz/core/error.hpp"
#include "statblitz/simd/short_run.hpp"

namespace statblitz::kernels {
namespace {

struct Point {
    double x, y;
};

using simd::short_run;

/// Sorts up to `short_run` points by y, and returns the sum over their pairs. Visiting them all in vectors is
/// faster than merging, whose every step waits for the last.
double start_run(const double* x, const double* y, Index n, Point* out) {
    double padded_x[short_run] = {}, padded_y[short_run] = {}, sums[short_run], ranks[short_run];
    std::copy_n(x, n, padded_x);
    std::copy_n(y, n, padded_y);
    simd::short_run_kernels().visit_pairs(padded_x, padded_y, n, sums, ranks);
    int ties[short_run] = {};
    std::fill_n(out, n, Point{x[0], y[0]});  // a NaN has no rank, and leaves a gap
    for (Index i = 0; i < n; ++i) {
        const int rank = static_cast<int>(ranks[i]);
        out[std::min<Index>(rank + ties[rank]++, n - 1)] = {x[i], y[i]};
    }
    return std::accumulate(sums, sums + n, 0.0) / 2;
}

/// Merges two runs that are sorted by y, where no x on the left exceeds one on the right. Returns the sum of
/// (x' - x) |y' - y| over (x, y) on the left and (x', y') on the right.
double merge(const Point* left, const Point* middle, const Point* end, Point* out, Context& context) {
    // Over the left points: 1, x, y and x y, negated for those that are not merged yet.
    double count = 0, x = 0, y = 0, xy = 0, total = 0;
    const auto add = [&](Point point, double weight) {
        count += weight;
        x += weight * point.x;
        y += weight * point.y;
        xy += weight * point.x * point.y;
    };
    for (const Point* at = left; at < middle; ++at) add(*at, -1);
    const Point* right = middle;
    for (Index step = 1; right < end; ++step) {
        if (step % (1 << 20) == 0) context.checkpoint();
        // Which side comes next is unpredictable, so both updates are made, one of them with weight 0.
        const bool from_left = (left < middle) & (left->y <= right->y);
        const Point point = *out++ = *(from_left ? left : right);
        total += !from_left * (point.x * (count * point.y - y) - (point.y * x - xy));
        add(point, 2 * from_left);
        left += from_left;
        right += !from_left;
    }
    std::copy(left, middle, out);
    return total;
}

}  // namespace

double distance_products(std::span<const double> x, std::span<const double> y, Context& context) {
    require(x.size() == y.size(), "x and y differ in length");
    const Index n = length(x);
    Buffer<Point> points(n), merged(n);
    double total = 0;
    // Sums make_run(first, last) over the runs of this length, which it writes to `merged`.
    const auto pass = [&](Index run, auto make_run) {
        const Index chunk = std::max<Index>(run, 1 << 13);
        std::vector<double> parts(ceil_div(n, chunk));
        context.parallel_chunks(n, chunk, [&](Index begin, Index end, int) {
            double sum = 0;
            for (Index i = begin; i < end; i += run) sum += make_run(i, std::min(i + run, end));
            parts[begin / chunk] = sum;
        });
        total += std::accumulate(parts.begin(), parts.end(), 0.0);
        std::swap(points, merged);
    };
    pass(short_run, [&](Index first, Index last) {
        return start_run(&x[first], &y[first], last - first, &merged[first]);
    });
    for (Index half = short_run; half < n; half *= 2) {
        pass(2 * half, [&](Index first, Index last) {
            const Point* at = points.data();
            return merge(at + first, at + std::min(first + half, last), at + last, &merged[first], context);
        });
    }
    return 2 * total;
}

}  // namespace statblitz::kernels
