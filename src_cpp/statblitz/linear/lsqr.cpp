// Golub and Kahan's process makes A = [X; sqrt(alpha) I] diag(scales) bidiagonal, with left vectors u and
// right vectors v, and rotations solve the small problem as it grows.
#include "statblitz/linear/lsqr.hpp"

#include <cmath>

#include "statblitz/linalg/vectors.hpp"

namespace statblitz::linear {

LsqrResult lsqr(const linalg::Design& design, std::span<const double> y, std::span<const double> scales,
                const LsqrOptions& options, Context& context) {
    const Index n = design.rows(), p = design.cols();
    require(length(y) == n && length(scales) == p, "y and the scales do not fit the matrix");
    const double ridge = std::sqrt(options.alpha), size = std::sqrt(linalg::squared_norm(y));
    const auto inverse = [](double norm) { return norm > 0 ? 1 / norm : 0; };
    linalg::Residual u{{y.begin(), y.end()}}, image;
    std::vector<double> u_ridge(p), v(p), scaled(p), direction(p), x(p), products(p);
    // y is given length 1. Both vectors are stored before their division by beta and alpha.
    for (double& value : u.values) value *= inverse(size);
    double beta = size > 0, alpha = 0, carried = 0;
    const auto next_right = [&] {
        design.correlate({&u, 1}, {products.data(), 1, p}, context);
        const double of_u = inverse(beta), of_v = beta * inverse(alpha);
        for (Index j = 0; j < p; ++j)
            v[j] = scales[j] * (products[j] + ridge * u_ridge[j]) * of_u - of_v * v[j];
        alpha = std::sqrt(linalg::squared_norm(v));
    };
    next_right();
    LsqrResult result{{}, 0, alpha == 0};
    double residual = beta, pivot = alpha, squares = 0;  // the last estimates the squared norm of A
    while (!result.converged && result.n_iter < options.max_iter) {
        ++result.n_iter;
        const double of_v = inverse(alpha), of_u = alpha * inverse(beta);
        for (Index j = 0; j < p; ++j) direction[j] = of_v * v[j] - carried * direction[j];
        for (Index j = 0; j < p; ++j) scaled[j] = of_v * v[j] * scales[j];
        for (Index j = 0; j < p && ridge > 0; ++j) u_ridge[j] = ridge * scaled[j] - of_u * u_ridge[j];
        design.combine({scaled.data(), 1, p}, {&image, 1}, context);
        linalg::add_scaled(u.values.data(), -of_u, image.values.data(), n);
        std::swap(u, image);
        beta = std::sqrt(linalg::squared_norm(u.values) + (ridge > 0 ? linalg::squared_norm(u_ridge) : 0));
        squares += alpha * alpha + beta * beta;
        next_right();
        const double radius = std::hypot(pivot, beta), cosine = pivot / radius, sine = beta / radius;
        linalg::add_scaled(direction.data(), cosine * residual / radius, x.data(), p);
        carried = sine * alpha / radius, pivot = -cosine * alpha, residual *= sine;
        // Either the equations hold, or the residual is orthogonal to the columns.
        const double tol = std::max(options.tol, 0x1p-52), norm = std::sqrt(squares);
        result.converged = residual <= tol * (1 + norm * std::sqrt(linalg::squared_norm(x))) ||
                           alpha * std::abs(cosine) <= tol * norm;
    }
    for (Index j = 0; j < p; ++j) x[j] *= size * scales[j];
    result.coefs = std::move(x);
    return result;
}

}  // namespace statblitz::linear
