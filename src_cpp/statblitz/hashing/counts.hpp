// Matrices of the counts of tokens: rows whose values are all 1, and that have no pairs. Such a row is its
// sorted codes, so it is sorted where it lies and written once, to its final place.
#pragma once

#include "statblitz/hashing/matrix.hpp"
#include "statblitz/hashing/tokenizer.hpp"

namespace statblitz::hashing {

/// The Murmur hashes of the n-grams of each document, in consecutive parts.
std::vector<Rows> hash_documents(const Documents& documents, const Analyzer& analyzer, Context& context);

/// The matrix that `write_matrix` would give for the parts in turn. It overwrites their codes.
HashedMatrix write_counts(const Layout& layout, std::span<Rows> parts, const Reserve& reserve,
                          Context& context);

enum class Norm { l1, l2 };

/// Divides each row by its norm, with the roundings of scikit-learn's `normalize`.
template <Real T>
void normalize_rows(std::span<T> values, std::span<const Index> starts, Norm norm, Context& context);

}  // namespace statblitz::hashing
