#include "statblitz/structured/part_model.hpp"

#include "statblitz/simd/basic.hpp"
#include "statblitz/simd/rows.hpp"

namespace statblitz::structured {

void validate_starts(std::span<const Index> starts, Index total) {
    require(are_offsets(starts, total), "the offsets of the samples do not describe their data");
}

PartModel::PartModel(const Samples& samples, Index n_pair_weights)
    : samples_(samples), n_pair_weights_(n_pair_weights) {
    require(samples.width > 0 && samples.token_starts.size() == samples.row_starts.size() &&
                (samples.cost.empty() || length(samples.cost) == samples.width * samples.width),
            "the model is damaged: its labels do not match its costs");
    require(samples.rows.lines() < Index{1} << 31, "X must have fewer than 2^31 rows of features");
    validate_starts(samples.row_starts, samples.rows.lines());
    validate_starts(samples.token_starts,
                    samples.truth.empty() ? samples.token_starts.back() : length(samples.truth));
    for (Index i = 0; i < n_samples() && !samples.truth.empty(); ++i) {
        for (Index t = 0, limit = n_choices(i); t < n_tokens(i); ++t)
            require(truth(i)[t] >= 0 && truth(i)[t] < limit, "y[", i, "] must hold integers from 0 to ",
                    limit - 1);
    }
}

Scores PartModel::score(Index sample, const double* weights, double* storage, Context& context) const {
    const auto& rows = samples_.rows;
    const auto gather = simd::row_kernels().gather;
    for (Index r = 0; r < n_rows(sample); ++r) {
        const Index row = samples_.row_starts[sample] + r, first = rows.starts[row];
        gather(weights, samples_.width, rows.indices.data() + first, rows.values.data() + first,
               rows.count(row), rows.starts.back() - first, storage + r * samples_.width);
        if (r % 1024 == 1023) context.checkpoint();
    }
    require(simd::basic_kernels().float64.all_finite(storage, n_rows(sample) * samples_.width),
            "the scores of X[", sample, "] overflow; scale the features down");
    return {storage, n_tokens(sample), n_choices(sample)};
}

void PartModel::label(Index sample, ScaledWeights weights, double loss_scale, Label* best,
                      Context& context) const {
    if (n_tokens(sample) == 0) return;
    std::vector<double> storage(n_rows(sample) * samples_.width);
    const Scores scores = score(sample, weights.values, storage.data(), context);
    // Dividing the loss by the weights' factor leaves the same winner.
    for (Index t = 0; t < scores.rows && loss_scale != 0; ++t) {
        for (Label k = 0; k < scores.cols; ++k)
            scores(t, k) += loss_scale / weights.factor * cost(truth(sample)[t], k);
    }
    maximize(sample, scores, weights.values + n_row_weights(), best, context);
}

void PartModel::add_token(Index sample, Index token, Label label, double sign,
                          std::vector<Entry>& entries) const {
    const auto& rows = samples_.rows;
    const Index part = token * n_choices(sample) + label, width = samples_.width;
    const Index row = samples_.row_starts[sample] + part / width, column = part % width;
    for (Index k = rows.starts[row]; k < rows.starts[row + 1]; ++k)
        entries.push_back({rows.indices[k] * width + column, sign * rows.values[k]});
}

Candidate PartModel::decode(Index sample, ScaledWeights weights, double loss_scale, Context& context) const {
    std::vector<Label> best(n_tokens(sample));
    label(sample, weights, loss_scale, best.data(), context);
    Candidate candidate;
    const Label* right = truth(sample);
    if (std::equal(best.begin(), best.end(), right)) return candidate;
    for (Index t = 0; t < length(best); ++t) {
        if (best[t] == right[t]) continue;
        candidate.loss += cost(right[t], best[t]);
        add_token(sample, t, right[t], 1, candidate.difference);
        add_token(sample, t, best[t], -1, candidate.difference);
    }
    const std::vector<Index> gained = pairs(sample, right), lost = pairs(sample, best.data());
    for (Index e = 0; e < length(gained); ++e) {
        if (gained[e] == lost[e]) continue;
        candidate.difference.push_back({n_row_weights() + gained[e], 1});
        candidate.difference.push_back({n_row_weights() + lost[e], -1});
    }
    return candidate;
}

std::vector<Index> PartModel::support(Index sample) const {
    const auto& rows = samples_.rows;
    std::vector<Index> features(rows.indices.begin() + rows.starts[samples_.row_starts[sample]],
                                rows.indices.begin() + rows.starts[samples_.row_starts[sample + 1]]);
    std::ranges::sort(features);
    features.erase(std::unique(features.begin(), features.end()), features.end());
    std::vector<Index> indices;
    for (const Index feature : features) {
        for (Index k = 0; k < samples_.width; ++k) indices.push_back(feature * samples_.width + k);
    }
    for (Index j = n_row_weights(); j < n_weights(); ++j) indices.push_back(j);
    return indices;
}

std::vector<Label> PartModel::predict(const double* weights, double loss_scale, Context& context) const {
    std::vector<Label> best(samples_.token_starts.back());
    context.parallel_chunks(n_samples(), 1 + n_samples() / 256, [&](Index begin, Index end, int) {
        for (Index i = begin; i < end; ++i, context.checkpoint())
            label(i, {weights}, loss_scale, best.data() + samples_.token_starts[i], context);
    });
    return best;
}

void PartModel::predict_marginals(const double* weights, double* marginals, Context& context) const {
    context.parallel_chunks(n_samples(), 1 + n_samples() / 256, [&](Index begin, Index end, int) {
        std::vector<double> pair_counts(n_pair_weights_);
        for (Index i = begin; i < end; ++i, context.checkpoint()) {
            const Scores scores =
                score(i, weights, marginals + samples_.row_starts[i] * samples_.width, context);
            if (scores.rows > 0)
                marginalize(i, scores, weights + n_row_weights(), pair_counts.data(), context);
        }
    });
}

std::vector<double> PartModel::joint_features() const {
    std::vector<double> total(n_weights());
    for (Index i = 0; i < n_samples(); ++i) {
        Candidate features;
        for (Index t = 0; t < n_tokens(i); ++t) add_token(i, t, truth(i)[t], 1, features.difference);
        features.add_to(total.data(), 1);
        for (const Index pair : pairs(i, truth(i))) ++total[n_row_weights() + pair];
    }
    return total;
}

}  // namespace statblitz::structured
