// Fitted models that C code holds: forests, and what `statblitz.save` wrote of forests and linear models.
#pragma once

#include <functional>
#include <map>
#include <optional>
#include <string>

#include "statblitz/forest/routing.hpp"

struct statblitz_forest {
    /// Copies and checks the arrays of `trees_`, which `bytes_of` finds by their names and sizes of item.
    explicit statblitz_forest(const std::function<std::string_view(const char*, std::size_t)>& bytes_of);
    statblitz_forest(const statblitz_forest&) = delete;

    statblitz::forest::DataMatrix table(statblitz::MatrixView<const double> X) const;

    statblitz::forest::Trees arrays;
    statblitz::forest::StoredTrees view;
};

struct statblitz_model {
    using Index = statblitz::Index;

    explicit statblitz_model(std::string_view file);

    void predict(statblitz::MatrixView<const double> X, statblitz::MatrixView<double> out,
                 statblitz::Context& context) const;

    struct Column {
        std::string name;
        bool is_factor = false;
        std::map<std::string, Index, std::less<>> levels;
        /// Of a linear model, with an entry for each score. A number has one row, its slopes. A factor has
        /// one for an unseen level and then one for each level.
        std::vector<double> effects;
    };
    enum class Link { identity, log, logit, two_classes, softmax };

    std::vector<Column> columns;
    std::vector<std::string> classes;
    Index width = 0;
    std::optional<statblitz_forest> forest;
    std::vector<double> intercepts;
    Link link = Link::identity;
};
