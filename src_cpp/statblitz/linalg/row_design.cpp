// The design of a CSR matrix. Text has long rows and short columns, so products along the rows are the
// quicker ones, and they need no transposed copy. Single columns come from that copy, once a solver asks for
// them.
#include <mutex>
#include <numeric>

#include "statblitz/linalg/design.hpp"
#include "statblitz/linalg/sparse_rows.hpp"
#include "statblitz/linalg/sparse_transpose.hpp"
#include "statblitz/linalg/vectors.hpp"

namespace statblitz::linalg {

template <Real T>
struct RowSource<T>::Transpose {
    std::once_flag made;
    std::vector<Index> starts;
    Buffer<std::int32_t> indices;
    Buffer<T> values;
    SparseView<T> view;
};

template <Real T>
RowSource<T>::RowSource(SparseView<T> rows) : rows(rows), transpose_(std::make_shared<Transpose>()) {}

template <Real T>
const SparseView<T>& RowSource<T>::columns() const {
    Transpose& t = *transpose_;
    std::call_once(t.made, [&] {
        t.indices = Buffer<std::int32_t>(rows.starts.back());
        t.values = Buffer<T>(rows.starts.back());
        t.starts = transpose(rows, t.values.data(), t.indices.data());
        t.view = {t.values, t.indices, t.starts, rows.lines()};
    });
    return t.view;
}

namespace {

template <Real T>
class RowDesign final : public Design {
public:
    RowDesign(const RowSource<T>& source, std::span<const double> weights, bool center, Context& context)
        : Design(source.rows.lines(), source.rows.line_length, weights, center),
          source_(source),
          matrix_(source.rows),
          weights_(weights.begin(), weights.end()) {
        Buffer<Pair> moments(cols());
        sum_by_column(matrix_, moments.data(), context, [&](Index i) {
            return [root = scale_at(i)](double x) { return Pair{root, x * root} * (x * root); };
        });
        for (Index j = 0; j < cols(); ++j) set_moments(j, 0, moments[j][0], moments[j][1]);
    }

    /// Whether centring after a product would cancel digits.
    bool has_far_column() const {
        for (Index j = 0; j < cols(); ++j) {
            if (means()[j] * means()[j] * total_weight() > 30 * squared_norms()[j]) return true;
        }
        return false;
    }

    void correlate(std::span<const Residual> residuals, MatrixView<double> out,
                   Context& context) const override {
        Buffer<Pair> sums(out.rows > 1 ? cols() : 0);
        for (Index k = 0; k + 1 < out.rows; k += 2) {
            sum_by_column(matrix_, sums.data(), context, [&](Index i) {
                const Pair factors = Pair{residuals[k].values[i], residuals[k + 1].values[i]} * scale_at(i);
                return [=](double x) { return factors * x; };
            });
            for (Index j = 0; j < cols(); ++j) out(k, j) = sums[j][0], out(k + 1, j) = sums[j][1];
        }
        if (out.rows % 2) {
            sum_by_column(matrix_, out.row(out.rows - 1), context, [&](Index i) {
                return [factor = residuals.back().values[i] * scale_at(i)](double x) { return factor * x; };
            });
        }
        for (Index k = 0; k < out.rows; ++k) {
            if (residuals[k].pending != 0)
                add_scaled(means().data(), -residuals[k].pending, out.row(k), cols());
        }
    }

    void combine(MatrixView<const double> coefs, std::span<Residual> out, Context& context) const override {
        for (Residual& result : out) result.values.resize(rows()), result.pending = 0;
        Buffer<Pair> factors(coefs.rows > 1 ? cols() : 0), sums(coefs.rows > 1 ? rows() : 0);
        for (Index k = 0; k + 1 < coefs.rows; k += 2) {
            for (Index j = 0; j < cols(); ++j) factors[j] = Pair{coefs(k, j), coefs(k + 1, j)};
            multiply_rows(matrix_, factors.data(), sums.data(), context);
            for (Index i = 0; i < rows(); ++i)
                out[k].values[i] = sums[i][0], out[k + 1].values[i] = sums[i][1];
        }
        if (coefs.rows % 2)
            multiply_rows(matrix_, coefs.row(coefs.rows - 1), out.back().values.data(), context);
        for (Index k = 0; k < coefs.rows; ++k) {
            const double shift = linalg::dot(means().data(), coefs.row(k), cols());
            std::vector<double>& values = out[k].values;
            for (double& value : values) value -= shift;
            for (Index i = 0; scale() && i < rows(); ++i)
                values[i] = scale()[i] > 0 ? values[i] * scale()[i] : 0;
        }
    }

    void gram(std::span<const Index> left, std::span<const Index> right, MatrixView<double> out,
              Context& context) const override {
        const double in_row = double(matrix_.starts.back()) / rows();
        // Only a short sum is left to one thread.
        if (out.rows != out.cols || std::ranges::adjacent_find(right, std::greater_equal()) != right.end() ||
            in_row * in_row * rows() > 2e7) {
            return by_columns().gram(left, right, out, context);
        }
        std::vector<Index> places(cols(), -1);
        for (Index a = 0; a < out.rows; ++a) places[right[a]] = a, std::fill_n(out.row(a), a + 1, 0.0);
        std::vector<std::pair<Index, double>> entries(out.rows);
        for (Index i = 0; i < rows(); ++i) {
            for (Index e = matrix_.starts[i], count = 0; e < matrix_.starts[i + 1] && scale_at(i) > 0; ++e) {
                const Index a = places[matrix_.indices[e]];
                if (a < 0) continue;
                const double value = matrix_.values[e] * scale_at(i);
                entries[count++] = {a, value};
                double* row = out.row(a);
                for (Index c = 0; c < count; ++c) row[entries[c].first] += value * entries[c].second;
            }
        }
        for (Index a = 0; a < out.rows; ++a) {
            const double sum = means()[right[a]] * total_weight();
            for (Index b = 0; b <= a; ++b) out(b, a) = out(a, b) -= sum * means()[right[b]];
        }
    }

    std::unique_ptr<Design> clone() const override { return by_columns().clone(); }
    void measure(std::span<const Index>, Context&) override {}
    void load(std::span<const Index> columns, Context& context) override {
        by_columns().load(columns, context);
    }
    double dot(Index j, const Residual& residual) const override { return by_columns().dot(j, residual); }
    void add(Index j, double factor, Residual& residual) const override {
        by_columns().add(j, factor, residual);
    }
    void correlate(std::span<const Index> columns, const Residual& residual, double* out,
                   Context& context) const override {
        by_columns().correlate(columns, residual, out, context);
    }
    void add(std::span<const Index> columns, const double* coefs, Residual& residual,
             Context& context) const override {
        by_columns().add(columns, coefs, residual, context);
    }

    Index batch_size() const override { return 2; }
    bool is_sparse() const override { return true; }
    double column_cost() const override { return 1 + double(matrix_.starts.back()) / cols(); }
    double column_cost(Index j) const override { return by_columns().column_cost(j); }
    double spare_bytes(Index) const override { return least_spare_bytes; }

private:
    Design& by_columns() const {
        std::call_once(has_columns_, [&] {
            Context serial;
            columns_ = make_design(source_.columns(), weights_, center_, serial);
        });
        return *columns_;
    }

    RowSource<T> source_;
    SparseView<T> matrix_;
    std::vector<double> weights_;
    mutable std::once_flag has_columns_;
    mutable std::unique_ptr<Design> columns_;
};

/// Sums along the rows are hard to share among threads, which repay the copy of a larger matrix.
constexpr Index most_stored = 1 << 22;

}  // namespace

template <Real T>
std::unique_ptr<Design> make_design(const RowSource<T>& source, std::span<const double> weights, bool center,
                                    Context& context) {
    if (source.rows.starts.back() <= most_stored) {
        auto design = std::make_unique<RowDesign<T>>(source, weights, center, context);
        if (!design->has_far_column()) return design;
    }
    return make_design(source.columns(), weights, center, context);
}

template class RowSource<float>;
template class RowSource<double>;
template std::unique_ptr<Design> make_design(const RowSource<float>&, std::span<const double>, bool,
                                             Context&);
template std::unique_ptr<Design> make_design(const RowSource<double>&, std::span<const double>, bool,
                                             Context&);

}  // namespace statblitz::linalg
