// Uses the core without Python: the C table, the C++ functions, and a BLAS that this program supplies.
#include <statblitz.h>

#include <cstdio>
#include <map>
#include <statblitz/cluster/lloyd.hpp>
#include <statblitz/linalg/blas.hpp>

#ifdef HAVE_BLAS
extern "C" void sgemm_(), dgemm_(), ssyrk_(), dsyrk_();
#endif

int main() {
    using namespace statblitz;
    const double x[] = {0, 1, 2, 10, 11, 12}, y[] = {1, 3, 5, 21, 23, 25};
    const MatrixView<const double> column(x, 6, 1);

    const statblitz_api& api = *statblitz_get_api();
    double slope, intercept;
    if (api.lasso(x, y, 6, 1, 1e-6, 1e-10, 100, 1, &slope, &intercept) != STATBLITZ_OK) {
        std::puts(api.last_error());
        return 1;
    }
    std::printf("y = %.3f + %.3f x\n", intercept, slope);

    Context context(2);
    double centers[] = {0, 1};
    const auto points = cluster::dense_points(column, linalg::standardization_of(column), {});
    cluster::lloyd<double>(*points, {centers, 2, 1}, {}, context);
    std::printf("centres %g and %g\n", centers[0], centers[1]);

#ifdef HAVE_BLAS
    const std::map<std::string, void (*)()> routines = {
        {"sgemm", sgemm_}, {"dgemm", dgemm_}, {"ssyrk", ssyrk_}, {"dsyrk", dsyrk_}};
    linalg::load_blas([&](const std::string& name) {
        return linalg::BlasRoutine{reinterpret_cast<void*>(routines.at(name))};
    });
    double square;
    linalg::syrk<double>(linalg::Op::transpose, 1, column, 0, {&square, 1, 1});
    std::printf("x'x = %g\n", square);
#endif
}
