// Writes out a whole kernel matrix, in the order that suits memory.
#include "statblitz/core/error.hpp"
#include "statblitz/kernels/reductions.hpp"

namespace statblitz::kernels {
namespace {

constexpr Index cached_entries = 1 << 21;

template <Real T>
void write(Tile& tile, Index m, Index row, Index column, MatrixView<T> out) {
    for (Index i = 0; i < m; ++i) {
        std::copy_n(tile.row(i), std::min(tile_size, out.cols - column), out.row(row + i) + column);
    }
}

template <Real T>
void fill_rows(const KernelMatrix& matrix, Index begin, Index end, MatrixView<T> out, Context& context) {
    // The processor fetches ahead along a few rows only, but each pass reads all the columns' points.
    const Index height = out.cols * matrix.terms().rows.points.cols <= cached_entries / 8 ? 8 : tile_size;
    Tile tile;
    for (Index row = begin; row < end; row += height) {
        const Index m = std::min(height, end - row);
        for (Index column = 0; column < out.cols; column += tile_size) {
            context.checkpoint();
            matrix.read(row, m, column, tile);
            write(tile, m, row, column, out);
        }
    }
}

/// The tiles of these rows up to the diagonal, and their mirror images. Those are scattered over memory, so
/// in a large matrix they go past the cache, which would first read what they replace.
template <Real T>
void fill_mirrored(const KernelMatrix& matrix, Index begin, Index end, MatrixView<T> out, Context& context) {
    const auto put = [&](Tile& tile, Index row, Index column) {
        const Index m = matrix.height(row);
        if (out.rows * out.cols <= cached_entries) return write(tile, m, row, column, out);
        simd::tile_writers().of<T>().stream(tile.values, m, matrix.width(column), &out(row, column),
                                            out.stride);
    };
    Tile tile, mirrored;
    for (Index row = begin; row < end; row += tile_size) {
        for (Index column = 0; column <= row; column += tile_size) {
            context.checkpoint();
            matrix.read(row, column, tile);
            put(tile, row, column);
            if (column == row) break;
            std::fill(tile.row(matrix.height(row)), tile.row(tile_size), 0.0);
            simd::gram_kernels().transpose(tile.values, mirrored.values);
            put(mirrored, column, row);
        }
    }
}

}  // namespace

template <Real T>
void fill(const KernelMatrix& matrix, MatrixView<T> out, Context& context) {
    require(out.rows == matrix.rows() && out.cols == matrix.columns(), "the output has the wrong shape");
    const bool mirrors = matrix.is_symmetric();
    context.parallel_chunks(out.rows, matrix.stripe_height(), [&](Index begin, Index end, int) {
        (mirrors ? fill_mirrored<T> : fill_rows<T>)(matrix, begin, end, out, context);
    });
}

template void fill(const KernelMatrix&, MatrixView<float>, Context&);
template void fill(const KernelMatrix&, MatrixView<double>, Context&);

}  // namespace statblitz::kernels
