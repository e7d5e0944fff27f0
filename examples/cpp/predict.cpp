// Predicts without Python: `predict model.zip < rows.tsv`, for a file of statblitz.save and a line for each
// row.
#include <statblitz.h>

#include <cmath>
#include <cstdio>
#include <fstream>
#include <iostream>
#include <sstream>
#include <string>
#include <vector>

int main(int count, char** arguments) {
    const statblitz_api& api = *statblitz_get_api();
    const auto check = [&](int status) {
        if (status == STATBLITZ_OK) return;
        std::fprintf(stderr, "%s\n", api.last_error());
        std::exit(1);
    };
    std::ostringstream file;
    if (count == 2) file << std::ifstream(arguments[1], std::ios::binary).rdbuf();
    const std::string bytes = file.str();
    statblitz_model* model;
    check(api.model_load(bytes.data(), bytes.size(), &model));

    const int64_t d = api.model_d(model), width = api.model_width(model);
    for (int64_t k = 0; api.model_class(model, k); ++k) std::printf("%s\t", api.model_class(model, k));
    std::puts("");
    std::vector<double> row(d), out(width);
    for (std::string line, cell; std::getline(std::cin, line);) {
        std::istringstream cells(line + '\t');
        for (int64_t j = 0; j < d; ++j) {
            const bool is_there = std::getline(cells, cell, '\t') && !cell.empty();
            const int64_t level = api.model_level(model, j, cell.c_str());
            row[j] = !is_there ? NAN : level == STATBLITZ_NOT_A_FACTOR ? std::stod(cell) : level;
        }
        check(api.model_predict(model, row.data(), 1, d, width, 1, out.data()));
        for (const double value : out) std::printf("%.17g\t", value);
        std::puts("");
    }
    api.model_free(model);
}
