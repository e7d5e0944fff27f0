// Each point keeps its margin: a lower bound on how much nearer its centre is than any other (Hamerly's two
// bounds as one number). When the centres move, the margin shrinks by at most the drift: its own centre's
// movement plus the largest of the others'. The point is searched again only when its margin reaches 0.
#include "statblitz/cluster/assignment.hpp"

namespace statblitz::cluster {
namespace {

template <Real T>
class MarginAssignment final : public Assignment<T> {
public:
    MarginAssignment(Points<T>& points, Index k, std::span<const Label> start, Context& context)
        : Assignment<T>(points, k, start, context), margins_(points.size(), 0) {}

private:
    void forget(Index i) override { margins_[i] = 0; }

    void search(MatrixView<const T> centers, std::span<const double> moves) override {
        double largest = 0, second = 0;
        for (const double move : moves) {
            second = std::max(second, std::min(largest, move));
            largest = std::max(largest, move);
        }
        std::vector<float> drifts(centers.rows);
        for (Index j = 0; j < length(moves); ++j) {
            drifts[j] = rounded_up(moves[j] + (moves[j] == largest ? second : largest));
        }
        const auto distances = this->points_.distances_to(centers, Query::nearest, this->context_);
        const auto shrink_margins = simd::cluster_kernels().of<T>().shrink_margins;
        const Index n = this->points_.size(), chunk = searches_per_task(this->points_, centers.rows, n);
        this->context_.parallel_chunks(n, chunk, [&](Index begin, Index end, int worker) {
            Buffer<Index> rows(end - begin);
            const Index count = shrink_margins(&margins_[begin], &this->labels[begin], drifts.data(),
                                               end - begin, begin, rows.data());
            Buffer<Nearest> found(count);
            distances->nearest({rows.data(), rows.data() + count}, {}, nullptr, found.data(), worker);
            for (Index r = 0; r < count; ++r) margins_[rows[r]] = found[r].lower - found[r].upper;
            for (Index r = 0; r < count; ++r) this->relabel(rows[r], found[r].label, worker);
        });
    }

    Buffer<float> margins_;
};

}  // namespace

template <Real T>
std::unique_ptr<Assignment<T>> assignment_by_margins(Points<T>& points, Index k, std::span<const Label> start,
                                                     Context& context) {
    return std::make_unique<MarginAssignment<T>>(points, k, start, context);
}

template std::unique_ptr<Assignment<float>> assignment_by_margins(Points<float>&, Index,
                                                                  std::span<const Label>, Context&);
template std::unique_ptr<Assignment<double>> assignment_by_margins(Points<double>&, Index,
                                                                   std::span<const Label>, Context&);

}  // namespace statblitz::cluster
