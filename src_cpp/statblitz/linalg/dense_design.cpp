#include "statblitz/linalg/cholesky.hpp"
#include "statblitz/linalg/coarse_columns.hpp"
#include "statblitz/linalg/design.hpp"
#include "statblitz/linalg/vectors.hpp"
#include "statblitz/simd/design.hpp"

namespace statblitz::linalg {
namespace {

/// A sum over rows, cut into slabs whose number depends on the sizes alone. The first slab adds into the
/// output and each other into a copy of its own.
class SlabSums {
public:
    SlabSums(MatrixView<double> out, Index n_rows, Index wanted_slabs)
        : out_(out),
          n_rows_(n_rows),
          slab_rows_(round_up(ceil_div(n_rows, std::max<Index>(1, wanted_slabs)), 8)),
          partial_((count() - 1) * out.rows * out.cols) {}

    Index count() const { return ceil_div(n_rows_, slab_rows_); }
    Index begin(Index slab) const { return slab * slab_rows_; }
    Index end(Index slab) const { return std::min(n_rows_, begin(slab + 1)); }

    /// A part of the slab's sum, set to zero.
    MatrixView<double> start(Index slab, Index row, Index col, Index n_rows, Index n_cols) {
        const MatrixView<double> part = sum(slab).block(row, col, n_rows, n_cols);
        for (Index i = 0; i < n_rows; ++i) std::fill_n(part.row(i), n_cols, 0.0);
        return part;
    }

    /// Adds the first `n_cols` entries of one row of every slab into the output.
    void merge_row(Index row, Index n_cols) {
        for (Index slab = 1; slab < count(); ++slab)
            add_scaled(sum(slab).row(row), 1.0, out_.row(row), n_cols);
    }

private:
    MatrixView<double> sum(Index slab) {
        if (slab == 0) return out_;
        return {partial_.data() + (slab - 1) * out_.rows * out_.cols, out_.rows, out_.cols};
    }

    MatrixView<double> out_;
    Index n_rows_, slab_rows_;
    Buffer<double> partial_;
};

template <Real T>
class DenseDesign final : public Design {
public:
    DenseDesign(DenseSource<T> source, std::span<const double> weights, bool center, Context& context)
        : Design(source.column_major ? source.storage.cols : source.storage.rows,
                 source.column_major ? source.storage.rows : source.storage.cols, weights, center),
          storage_(source.storage),
          column_major_(source.column_major),
          loaded_(std::make_shared<Loaded>(std::vector<const T*>(cols()))),
          columns_(loaded_->starts) {
        for (Index j = 0; j < cols() && column_major_; ++j) columns_[j] = storage_.row(j);
        measure_all(context);
    }

    std::unique_ptr<Design> clone() const override { return std::make_unique<DenseDesign>(*this); }

    void measure(std::span<const Index> columns, Context& context) override {
        if (!reweighed_) return;
        if (!are_loaded(columns)) return measure_all(context);
        context.parallel_chunks(length(columns), chunk_size(rows()), [&](Index begin, Index end, int) {
            for (const Index j : columns.subspan(begin, end - begin)) {
                double pivot = center_ ? columns_[j][heaviest_row_] : 0, sum = 0, squares = 0;
                kernels_.moments({columns_[j], rows(), 1, 64, true, &pivot}, scale(), &sum, &squares);
                set_moments(j, pivot, sum, squares);
            }
        });
    }

    // The columns of a row-major matrix are copied as they are needed.
    void load(std::span<const Index> columns, Context& context) override {
        std::vector<Index> missing;
        std::ranges::copy_if(columns, std::back_inserter(missing), [&](Index j) { return !columns_[j]; });
        if (missing.empty()) return;
        std::ranges::sort(missing);
        const MatrixView<T> copy =
            loaded_->copies.emplace_back(length(missing) * rows()).matrix(length(missing), rows());
        context.parallel_chunks(rows(), round_up(chunk_size(copy.rows, 1 << 14), 16),
                                [&](Index begin, Index end, int) {
                                    for (Index band = begin; band < end; band += 16) {
                                        for (Index c = 0; c < copy.rows; ++c) {
                                            for (Index i = band; i < std::min(end, band + 16); ++i)
                                                copy(c, i) = storage_(i, missing[c]);
                                        }
                                    }
                                });
        for (Index c = 0; c < copy.rows; ++c) columns_[missing[c]] = copy.row(c);
    }

    double dot(Index j, const Residual& residual) const override {
        return kernels_.dot(columns_[j], means()[j], scale(), residual.values.data(), rows());
    }

    void add(Index j, double factor, Residual& residual) const override {
        kernels_.add(columns_[j], means()[j], scale(), factor, residual.values.data(), rows());
    }

    void correlate(std::span<const Residual> residuals, MatrixView<double> out,
                   Context& context) const override {
        sum_blocks(means(), out, context, [&](auto block, Index row, MatrixView<double> sums) {
            constexpr int batch = simd::max_correlations;
            double scaled[batch][block_rows];
            for (Index first = 0; first < out.rows; first += batch) {
                const int count = static_cast<int>(std::min<Index>(batch, out.rows - first));
                const double* inputs[batch];
                double* outputs[batch];
                for (int k = 0; k < count; ++k) {
                    inputs[k] = residuals[first + k].values.data() + row;
                    outputs[k] = sums.row(first + k);
                    if (!scale()) continue;
                    std::transform(inputs[k], inputs[k] + block.rows, scale() + row, scaled[k],
                                   std::multiplies());
                    inputs[k] = scaled[k];
                }
                kernels_.correlate(block, inputs, count, outputs);
            }
        });
    }

    // A matrix that stays in the cache gains nothing, and the error grows with the root of the rows.
    void overstate(std::span<const Residual> residuals, MatrixView<double> out, Context& context) override {
        if (sizeof(T) * rows() * cols() < 8e6 || rows() < 64 || rows() > 100'000 || cols() < 256)
            return correlate(residuals, out, context);
        const auto read = [&](Index row, Index n_rows, Index col, Index n_cols, double* panels) {
            const T* starts[CoarseColumns::width];
            Index offsets[CoarseColumns::height];
            double scales[CoarseColumns::height];
            for (Index c = 0; c < n_cols; ++c) starts[c] = address(row, col + c);
            for (Index i = 0; i < n_rows; ++i)
                offsets[i] = column_major_ ? i : i * storage_.stride, scales[i] = scale_at(row + i);
            kernels_.gram.pack({starts, &means()[col], n_cols, offsets, scales, n_rows}, panels);
        };
        if (!coarse_) coarse_ = std::make_shared<CoarseColumns>(rows(), squared_norms(), read, context);
        coarse_->overstate(residuals, out, context);
    }

    void combine(MatrixView<const double> coefs, std::span<Residual> out, Context& context) const override {
        for (Residual& result : out) {
            result.values.resize(rows());
            result.pending = 0;
        }
        // Many coefficients are loaded more often than the matrix, so none should straddle two cache lines.
        Buffer<double> aligned(coefs.rows * round_up(cols(), 8));
        for (Index k = 0; k < coefs.rows; ++k)
            std::copy_n(coefs.row(k), cols(), &aligned[k * round_up(cols(), 8)]);
        const Index height = column_major_ ? 2 * block_rows : round_up(chunk_size(cols(), 1 << 15), 12);
        context.parallel_chunks(rows(), height, [&](Index begin, Index end, int) {
            constexpr int batch = simd::max_correlations;
            for (Index first = 0; first < coefs.rows; first += batch) {
                const int count = static_cast<int>(std::min<Index>(batch, coefs.rows - first));
                const double* inputs[batch];
                double* outputs[batch];
                for (int k = 0; k < count; ++k) {
                    inputs[k] = &aligned[(first + k) * round_up(cols(), 8)];
                    outputs[k] = out[first + k].values.data() + begin;
                }
                kernels_.combine(
                    {address(begin, 0), end - begin, cols(), storage_.stride, column_major_, means().data()},
                    inputs, count, outputs);
                for (int k = 0; scale() && k < count; ++k) {
                    double* values = out[first + k].values.data();
                    for (Index i = begin; i < end; ++i)
                        values[i] = scale()[i] > 0 ? values[i] * scale()[i] : 0;
                }
                context.checkpoint();
            }
        });
    }

    bool curve(const double* coefs, double intercept, const double* h, double* scores, double* out,
               Context& context) const override {
        if (column_major_ || cols() > 4096 || rows() * cols() < 1 << 16) return false;
        const simd::DesignBlock<T> block{storage_.data,   rows(), cols(),
                                         storage_.stride, false,  means().data()};
        SlabSums sums({out, 1, cols()}, rows(), std::min<Index>(64, rows() * cols() >> 18));
        context.parallel_for(sums.count(), [&](Index slab, int) {
            double* sum = sums.start(slab, 0, 0, 1, cols()).data;
            for (Index row = sums.begin(slab); row < sums.end(slab); row += block_rows) {
                Index kept[block_rows], count = 0;
                for (Index i = row; i < std::min(row + block_rows, sums.end(slab)); ++i) {
                    scores[i] = intercept, kept[count] = i;
                    count += scale_at(i) > 0;
                }
                if (count > 0) kernels_.curve(block, kept, count, coefs, intercept, h, scale(), scores, sum);
                context.checkpoint();
            }
        });
        sums.merge_row(0, cols());
        return true;
    }

    std::unique_ptr<RoundedRows> rounded_rows(Context& context) const override {
        std::vector<Index> kept = weighted_rows([](Index) { return true; });
        const double entries = double(length(kept)) * cols();
        if (cols() < 64 || entries < 1 << 16 || sizeof(float) * entries > least_spare_bytes) return nullptr;
        const auto read = [&](Index i, const double* factors, float* out) {
            const T* x = address(i, 0);
            const double *centers = means().data(), root = scale_at(i);
            for (Index j = 0, n = cols(), step = column_major_ ? storage_.stride : 1; j < n; ++j)
                out[j] = static_cast<float>((x[j * step] - centers[j]) * factors[j] * root);
        };
        return std::make_unique<RoundedRows>(rows(), std::move(kept), squared_norms(), read, context);
    }

    void correlate(std::span<const Index> columns, const Residual& residual, double* out,
                   Context& context) const override {
        const Index count = length(columns);
        if (!are_loaded(columns)) {
            std::vector<double> all(cols());
            correlate({&residual, 1}, {all.data(), 1, cols()}, context);
            std::ranges::transform(columns, out, [&](Index j) { return all[j]; });
            return;
        }
        const Listed listed(*this, columns);
        const Index width = 64, strips = ceil_div(count, width);
        SlabSums sums({out, 1, count}, rows(), rows() * std::min(count, width) >> 18);
        context.parallel_for(strips * sums.count(), [&](Index task, int) {
            const Index slab = task % sums.count(), first = task / sums.count() * width;
            const MatrixView<double> part = sums.start(slab, 0, first, 1, std::min(width, count - first));
            for (Index row = sums.begin(slab); row < sums.end(slab); row += column_rows) {
                const Index height = std::min(column_rows, sums.end(slab) - row);
                const double* u = residual.values.data() + row;
                double scaled[column_rows];
                if (scale()) std::transform(u, u + height, scale() + row, scaled, std::multiplies());
                kernels_.correlate_columns(listed.part(first, part.cols, row, height), scale() ? scaled : u,
                                           part.data);
            }
        });
        sums.merge_row(0, count);
    }

    void add(std::span<const Index> columns, const double* coefs, Residual& residual,
             Context& context) const override {
        const Index count = length(columns);
        if (count == 0) return;
        const bool loaded = are_loaded(columns);
        if (!loaded && 16 * count > cols()) {
            std::vector<double> all(cols());
            for (Index a = 0; a < count; ++a) all[columns[a]] = coefs[a];
            Residual sum;
            combine({all.data(), 1, cols()}, {&sum, 1}, context);
            return add_scaled(sum.values.data(), 1.0, residual.values.data(), rows());
        }
        const Listed listed(*this, columns);
        const Index parts = 2 * ceil_div(rows(), 2 * column_rows),
                    height = rows() * count < 1 << 16 ? column_rows : round_up(ceil_div(rows(), parts), 8);
        context.parallel_chunks(rows(), height, [&](Index begin, Index end, int) {
            double sums[column_rows];
            std::fill_n(sums, end - begin, 0.0);
            if (loaded) kernels_.add_columns(listed.part(0, count, begin, end - begin), coefs, sums);
            for (Index i = begin; i < end && !loaded; ++i) {
                for (Index a = 0; a < count; ++a)
                    sums[i - begin] += (storage_(i, columns[a]) - listed.centers[a]) * coefs[a];
            }
            double* values = residual.values.data() + begin;
            if (!scale()) return add_scaled(sums, 1.0, values, end - begin);
            for (Index i = 0; i < end - begin; ++i)
                values[i] += scale()[begin + i] > 0 ? sums[i] * scale()[begin + i] : 0;
        });
    }

    Index batch_size() const override { return simd::max_correlations; }

    void gram(std::span<const Index> left, std::span<const Index> right, MatrixView<double> out,
              Context& context) const override {
        gram_over(weighted_rows([](Index) { return true; }), kernels_.gram, left, right, out, context);
    }

    // An eighth of the rows goes first. More rows only raise the least eigenvalue, so little is lost on
    // columns that are nearly dependent.
    bool rounded_gram(std::span<const Index> columns, MatrixView<double> out,
                      Context& context) const override {
        const Index p = length(columns);
        const auto in_range = [&](Index j) {
            return squared_norms()[j] > 1e-20 && squared_norms()[j] < 1e20;
        };
        if (sizeof(T) == 8 || p < 64 || rows() < std::max<Index>(32 * p, 16 * block_rows) ||
            !std::ranges::all_of(columns, in_range)) {
            return false;
        }
        const auto is_early = [](Index i) { return i / block_rows % 8 == 0; };
        Buffer<double> storage(p * p);
        const MatrixView<double> early = storage.matrix(p, p);
        gram_over(weighted_rows(is_early), kernels_.own_gram, columns, columns, early, context);
        UpdatableCholesky factor;
        for (Index a = 0; a < p; ++a) {
            std::vector<double> row(early.row(a), early.row(a) + a + 1);
            row.back() -= least_eigenvalue * squared_norms()[columns[a]];
            if (!(factor.append(row, 0) > 0)) return false;
            context.checkpoint();
        }
        gram_over(weighted_rows(std::not_fn(is_early)), kernels_.own_gram, columns, columns, out, context);
        for (Index a = 0; a < p; ++a) {
            add_scaled(early.row(a), 1.0, out.row(a), p);
            out(a, a) = squared_norms()[columns[a]];
        }
        return true;
    }

    bool is_sparse() const override { return false; }
    double column_cost() const override { return rows(); }
    double spare_bytes(Index n_loaded) const override {
        const double coarse_bytes = coarse_ ? 2.0 * rows() * cols() : 0;
        return std::max(
            least_spare_bytes,
            double(sizeof(T)) * rows() * (cols() - (column_major_ ? 0 : n_loaded)) - coarse_bytes);
    }

private:
    static constexpr Index block_rows = 1024;   // of a pass over the matrix
    static constexpr Index column_rows = 4096;  // of a pass over some columns
    static constexpr Index band_rows = 192;     // of a Gram product, whose packed band stays in the L2 cache
    static constexpr double least_eigenvalue =
        1e-3;  // of the columns' correlations, in a rounded Gram matrix

    const T* address(Index i, Index j) const { return column_major_ ? &storage_(j, i) : &storage_(i, j); }

    bool are_loaded(std::span<const Index> columns) const {
        return std::ranges::all_of(columns, [&](Index j) { return columns_[j] != nullptr; });
    }

    struct Listed {
        Listed(const DenseDesign& design, std::span<const Index> columns) {
            for (const Index j : columns) {
                starts.push_back(design.columns_[j]);
                centers.push_back(design.means()[j]);
            }
        }
        simd::DesignColumns<T> part(Index first, Index count, Index row, Index n_rows) const {
            return {&starts[first], &centers[first], count, row, n_rows};
        }

        std::vector<const T*> starts;
        std::vector<double> centers;
    };

    void measure_all(Context& context) {
        std::vector<double> pivots(cols());
        for (Index j = 0; j < cols() && center_; ++j) pivots[j] = *address(heaviest_row_, j);
        Buffer<double> moments(2 * cols());
        sum_blocks(pivots, moments.matrix(2, cols()), context, [&](auto block, Index row, auto sums) {
            kernels_.moments(block, scale() ? scale() + row : nullptr, sums.row(0), sums.row(1));
        });
        for (Index j = 0; j < cols(); ++j) set_moments(j, pivots[j], moments[j], moments[cols() + j]);
    }

    /// Zeroes `out` (any rows x cols()), then calls add_block(block, its first row, its columns of the sums)
    /// over the whole matrix.
    template <class AddBlock>
    void sum_blocks(std::span<const double> centers, MatrixView<double> out, Context& context,
                    AddBlock add_block) const {
        const Index width = column_major_ ? 192 : 768, strips = ceil_div(cols(), width);
        SlabSums sums(out, rows(), std::min(64 / strips, rows() * std::min(cols(), width) >> 18));
        const auto add_strip = [&](Index task, int) {
            const Index slab = task % sums.count(), col = task / sums.count() * width;
            const MatrixView<double> part = sums.start(slab, 0, col, out.rows, std::min(width, cols() - col));
            for (Index row = sums.begin(slab); row < sums.end(slab); row += block_rows) {
                add_block(simd::DesignBlock<T>{address(row, col), std::min(block_rows, sums.end(slab) - row),
                                               part.cols, storage_.stride, column_major_, &centers[col]},
                          row, part);
                context.checkpoint();
            }
        };
        context.parallel_for(strips * sums.count(), add_strip);
        for (Index k = 0; k < out.rows; ++k) sums.merge_row(k, cols());
    }

    /// Packs the bands of one list of columns, from their copies if all have one.
    template <class P>
    class Packer {
    public:
        Packer(const DenseDesign& design, std::span<const Index> columns, Index depth)
            : design_(design), panels_(round_up(length(columns), simd::gram_panel_width<P>) * depth) {
            const bool loaded = design.are_loaded(columns);
            row_stride_ = loaded ? 1 : design.storage_.stride;
            for (const Index j : columns) {
                starts_.push_back(loaded ? design.columns_[j] : design.address(0, j));
                centers_.push_back(design.means()[j]);
            }
        }

        const P* pack(const simd::GramKernels<T, P>& kernels, std::span<const Index> band) {
            Index offsets[band_rows];
            double scales[band_rows];
            for (Index i = 0; i < length(band); ++i) {
                offsets[i] = band[i] * row_stride_;
                scales[i] = design_.scale_at(band[i]);
            }
            kernels.pack({starts_.data(), centers_.data(), length(starts_), offsets, scales, length(band)},
                         panels_.data());
            return panels_.data();
        }

    private:
        const DenseDesign& design_;
        Buffer<P> panels_;
        Index row_stride_;
        std::vector<const T*> starts_;
        std::vector<double> centers_;
    };

    template <class P>
    void add_gram_tile(std::span<const Index> some_rows, const simd::GramKernels<T, P>& kernels,
                       std::span<const Index> left, std::span<const Index> right, bool on_diagonal,
                       MatrixView<double> out, Context& context) const {
        Packer<P> left_packer(*this, left, band_rows),
            right_packer(*this, right, on_diagonal ? 0 : band_rows);
        for (Index begin = 0; begin < length(some_rows); begin += band_rows) {
            const auto band = some_rows.subspan(begin, std::min(band_rows, length(some_rows) - begin));
            const P* packed = left_packer.pack(kernels, band);
            kernels.add(packed, out.rows, on_diagonal ? packed : right_packer.pack(kernels, band), out.cols,
                        length(band), out.data, out.stride);
            context.checkpoint();
        }
    }

    template <class Condition>
    std::vector<Index> weighted_rows(Condition condition) const {
        std::vector<Index> found;
        for (Index i = 0; i < rows(); ++i) {
            if (scale_at(i) > 0 && condition(i)) found.push_back(i);
        }
        return found;
    }

    template <class P>
    void gram_over(std::span<const Index> some_rows, const simd::GramKernels<T, P>& kernels,
                   std::span<const Index> left, std::span<const Index> right, MatrixView<double> out,
                   Context& context) const {
        // The square at the right end of `out` is symmetric, so only its lower tiles are computed.
        const Index offset = out.cols - out.rows;
        constexpr Index side = 512;
        struct Tile {
            Index row, col, cols;
        };
        std::vector<Tile> tiles;
        for (Index row = 0; row < out.rows; row += side) {
            for (Index col = 0; col < offset + row; col += side)
                tiles.push_back({row, col, std::min(side, offset + row - col)});
            tiles.push_back({row, offset + row, std::min(side, out.rows - row)});
        }
        const Index n = length(some_rows), entries = out.rows * out.cols;
        SlabSums sums(out, std::max<Index>(n, 1),
                      std::min({16 / std::max<Index>(1, length(tiles)), n / 2048 + 2, n * entries >> 20,
                                (Index{1} << 22) / std::max<Index>(1, entries)}));
        context.parallel_for(length(tiles) * sums.count(), [&](Index task, int) {
            const Tile tile = tiles[task / sums.count()];
            const Index slab = task % sums.count(), height = std::min(side, out.rows - tile.row);
            const auto tile_rows =
                some_rows.subspan(sums.begin(slab), std::min(n, sums.end(slab)) - sums.begin(slab));
            add_gram_tile(tile_rows, kernels, left.subspan(tile.row, height),
                          right.subspan(tile.col, tile.cols), tile.col == offset + tile.row,
                          sums.start(slab, tile.row, tile.col, height, tile.cols), context);
        });
        context.parallel_chunks(out.rows, round_up(chunk_size(out.cols * sums.count()), 8),
                                [&](Index begin, Index end, int) {
                                    for (Index a = begin; a < end; ++a) {
                                        sums.merge_row(a, offset + a + 1);
                                        for (Index b = 0; b < a; ++b) out(b, offset + a) = out(a, offset + b);
                                    }
                                });
    }

    const simd::DesignKernels<T>& kernels_ = simd::design_kernels().of<T>();
    MatrixView<const T> storage_;
    bool column_major_;
    struct Loaded {
        explicit Loaded(std::vector<const T*> starts) : starts(std::move(starts)) {}
        std::vector<const T*> starts;  // null until loaded
        std::vector<Buffer<T>> copies;
    };
    std::shared_ptr<Loaded> loaded_;
    std::span<const T*> columns_;
    std::shared_ptr<const CoarseColumns> coarse_;
};

}  // namespace

template <Real T>
std::unique_ptr<Design> make_design(const DenseSource<T>& source, std::span<const double> weights,
                                    bool center, Context& context) {
    return std::make_unique<DenseDesign<T>>(source, weights, center, context);
}

template std::unique_ptr<Design> make_design(const DenseSource<float>&, std::span<const double>, bool,
                                             Context&);
template std::unique_ptr<Design> make_design(const DenseSource<double>&, std::span<const double>, bool,
                                             Context&);

}  // namespace statblitz::linalg
