#include "statblitz/hashing/counts.hpp"

#include <numeric>

#include "statblitz/core/error.hpp"
#include "statblitz/simd/hashing.hpp"

namespace statblitz::hashing {
namespace {

using Key = std::uint32_t;  // twice the slot, plus 1 for a negative sign

/// Calls body(begin, end) over 0 .. n, with checkpoints between the slices of a long range.
template <class Body>
void in_slices(Index n, Context& context, Body&& body) {
    constexpr Index slice = 1 << 20;
    for (Index begin = 0; begin < n; begin += slice) {
        if (begin) context.checkpoint();
        body(begin, std::min(n, begin + slice));
    }
}

class KeySorter {
public:
    KeySorter(const Layout& layout, Context& context)
        : layout_(layout), context_(context), bits_(std::bit_width(layout.hashed_size - 1) + 1) {}

    /// Replaces codes by their sorted keys, and returns the number of different slots.
    Index sort(std::span<std::uint32_t> codes) {
        const Index n = length(codes);
        if (!n) return 0;
        if (keys_.size() < n + simd::term_padding) keys_ = Buffer<Key>(n + n / 4 + simd::term_padding);
        place(codes);
        if (n <= longest_ranked && bits_ < 32) {
            std::uint32_t ranks[longest_ranked + simd::term_padding];
            simd::hashing_kernels().rank(keys_.data(), n, ranks);
            for (Index j = 0; j < n; ++j) codes[ranks[j]] = keys_[j];
        } else {
            radix_sort(codes);
        }
        Index distinct = 1;
        for (Index j = 1; j < n; ++j) distinct += (codes[j] ^ codes[j - 1]) > 1;
        return distinct;
    }

private:
    static constexpr Index longest_ranked = 128;

    void place(std::span<const std::uint32_t> codes) {
        const std::uint32_t size = layout_.hashed_size, flip = layout_.alternate_sign;
        const auto write = [&](auto reduce) {
            in_slices(length(codes), context_, [&, keys = keys_.data()](Index begin, Index end) {
                for (Index j = begin; j < end; ++j) {
                    const std::uint32_t negative = codes[j] >> 31;
                    keys[j] = reduce((codes[j] ^ -negative) + negative) << 1 | (negative & flip);
                }
            });
        };
        if (std::has_single_bit(size)) return write([size](std::uint32_t x) { return x & (size - 1); });
        write([size](std::uint32_t x) { return x % size; });
    }

    /// From the lowest digit up. A longer row has wider digits. The sign need not be in order.
    void radix_sort(std::span<Key> sorted) {
        const Index n = length(sorted);
        const int widest = n < 1024 ? 8 : 11, n_passes = std::max<int>(1, ceil_div(bits_ - 1, widest)),
                  width = ceil_div(bits_ - 1, n_passes);
        const Key mask = (1 << width) - 1;
        Key *source = keys_.data(), *target = sorted.data();
        Index places[1 << 11];
        for (int shift = 1, pass = 0; pass < n_passes; ++pass, shift += width) {
            std::fill_n(places, mask + 1, 0);
            in_slices(n, context_, [&](Index begin, Index end) {
                for (Index j = begin; j < end; ++j) ++places[source[j] >> shift & mask];
            });
            std::exclusive_scan(places, places + mask + 1, places, Index{0});
            in_slices(n, context_, [&](Index begin, Index end) {
                for (Index j = begin; j < end; ++j) target[places[source[j] >> shift & mask]++] = source[j];
            });
            std::swap(source, target);
        }
        if (source != sorted.data()) std::copy_n(source, n, sorted.data());
    }

    const Layout& layout_;
    Context& context_;
    int bits_;
    Buffer<Key> keys_;
};

void write_row(std::span<const Key> keys, std::int32_t* indices, double* values, Context& context) {
    Index place = -1, sum = 0;
    Key last = ~Key{0};
    in_slices(length(keys), context, [&](Index begin, Index end) {
        for (Index j = begin; j < end; ++j) {
            const Key slot = keys[j] >> 1;
            const Index is_new = slot != last;
            place += is_new;
            sum = (sum & (is_new - 1)) + 1 - 2 * Index{keys[j] & 1};
            indices[place] = static_cast<std::int32_t>(last = slot);
            values[place] = static_cast<double>(sum);
        }
    });
}

template <Real T>
void normalize(std::span<T> values, Norm norm) {
    double sum = 0;
    for (const T value : values) sum += norm == Norm::l1 ? std::abs(value) : value * value;
    if (sum == 0) return;
    if (norm == Norm::l2) sum = std::sqrt(sum);
    for (T& value : values) value = static_cast<T>(value / sum);
}

/// Some rows of a part.
struct Task {
    Rows* rows;
    Index begin, end;
    Index offset;  // from a row of the part to a row of the matrix

    std::span<std::uint32_t> row(Index i) const {
        return {rows->codes.data() + rows->starts[i], rows->codes.data() + rows->starts[i + 1]};
    }
};

}  // namespace

std::vector<Rows> hash_documents(const Documents& documents, const Analyzer& analyzer, Context& context) {
    const std::vector<Index> bounds = documents.blocks();
    std::vector<Rows> parts(bounds.size() - 1);
    std::vector<std::vector<std::uint32_t>> scratch(context.n_threads());
    context.parallel_for(length(parts), [&](Index block, int worker) {
        Tokenizer tokenizer(analyzer, documents, context);
        std::vector<std::uint32_t> codes = std::move(scratch[worker]);
        Rows rows;
        codes.clear();
        documents.column.visit(bounds[block], bounds[block + 1], [&](Index row, const Chunk& chunk, Index i) {
            tokenizer.split(chunk[i], row,
                            [&](std::string_view token) { codes.push_back(PrefixedMurmur()(token)); });
            rows.starts.push_back(length(codes));
        });
        if (length(codes) > 1 << 20) {
            rows.codes = std::move(codes);
        } else {
            rows.codes = codes;  // with no room to spare
            scratch[worker] = std::move(codes);
        }
        parts[block] = std::move(rows);
    });
    return parts;
}

HashedMatrix write_counts(const Layout& layout, std::span<Rows> parts, const Reserve& reserve,
                          Context& context) {
    std::vector<Task> tasks;
    Index n = 0;
    for (Rows& rows : parts) {
        const Index block = rows_per_task(layout, rows);
        for (Index begin = 0; begin < rows.size(); begin += block)
            tasks.push_back({&rows, begin, std::min(rows.size(), begin + block), n});
        n += rows.size();
    }
    HashedMatrix matrix{{}, {}, std::vector<Index>(n + 1)};
    context.parallel_for(length(tasks), [&](Index k, int) {
        const Task& task = tasks[k];
        KeySorter sorter(layout, context);
        for (Index i = task.begin; i < task.end; ++i)
            matrix.starts[task.offset + i + 1] = sorter.sort(task.row(i));
    });
    std::partial_sum(matrix.starts.begin(), matrix.starts.end(), matrix.starts.begin());
    reserve(matrix.starts.back(), 0);
    matrix.values = Buffer<double>(matrix.starts.back());
    matrix.indices = Buffer<std::int32_t>(matrix.starts.back());
    // Neighbouring tasks would wait for the same fresh huge page, so each thread starts far from the others.
    const Index n_lanes = context.n_threads(), lane = ceil_div(length(tasks), n_lanes);
    context.parallel_for(tasks.size() > 1 ? n_lanes * lane : length(tasks), [&](Index turn, int) {
        const Index k = turn % n_lanes * lane + turn / n_lanes;
        if (k >= length(tasks)) return;
        const Task& task = tasks[k];
        for (Index i = task.begin; i < task.end; ++i) {
            const Index start = matrix.starts[task.offset + i];
            write_row(task.row(i), matrix.indices.data() + start, matrix.values.data() + start, context);
        }
    });
    return matrix;
}

template <Real T>
void normalize_rows(std::span<T> values, std::span<const Index> starts, Norm norm, Context& context) {
    require(are_offsets(starts, length(values)), "the index pointers do not describe the values");
    const Index n = length(starts) - 1;
    context.parallel_chunks(n, chunk_size(length(values) / (n + 1)), [&](Index begin, Index end, int) {
        for (Index i = begin; i < end; ++i)
            normalize(values.subspan(starts[i], starts[i + 1] - starts[i]), norm);
    });
}

template void normalize_rows(std::span<float>, std::span<const Index>, Norm, Context&);
template void normalize_rows(std::span<double>, std::span<const Index>, Norm, Context&);

}  // namespace statblitz::hashing
