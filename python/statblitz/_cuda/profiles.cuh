// The kernels, each as a step over one coordinate and a function of the sum. See simd/kernels/gram.cpp.

struct Formula {
    double gamma, coef0;
    Index degree;
};

constexpr double log2_e = 1.4426950408889634, log_2 = 0.6931471805599453;

/// Taylor's, of 2^x.
struct Series {
    double terms[13] = {1};
    __device__ constexpr Series() {
        for (int k = 1; k < 13; ++k) terms[k] = terms[k - 1] * log_2 / k;
    }
};

/// 2^x for x up to about 0. It has no branch, so that the entries of a thread overlap in the pipeline.
__device__ inline double power_of_two(double x) {
    constexpr double rounder = 6755399441055744.0 + 1023;  // leaves the biased whole part in the low bits
    // The high word of a negative number grows with its size. At -1023 the scale below is 0.
    x = __hiloint2double(least<unsigned>(__double2hiint(x), 0xc08ff800), __double2loint(x));
    const double shifted = x + rounder, rest = x - (shifted - rounder);
    constexpr Series series;
    double sum = series.terms[12];
#pragma unroll
    for (int k = 11; k >= 0; --k) sum = sum * rest + series.terms[k];
    return sum * __hiloint2double(__double2loint(shifted) << 20, 0);
}

/// Widened by shifts, since a conversion would queue for the unit that computes the power. 0 becomes 2^-127.
__device__ inline double power_of_two(float x) {
    const unsigned bits = __float_as_uint(exp2f(x));
    return __hiloint2double((bits >> 3) + ((1023 - 127) << 20), bits << 29);
}

struct Differences {
    using Real = double;
    static constexpr bool is_given = false;
    __device__ static double step(double sum, double x, double y) { return sum + (x - y) * (x - y); }
};

template <class T>
struct Products {
    using Real = T;
    static constexpr bool is_given = false;
    __device__ static T step(T sum, T x, T y) { return sum + x * y; }
};

struct Rbf : Differences {
    __device__ static double of(double square, const Formula& f) {
        return power_of_two(square * (-log2_e * f.gamma));
    }
};

/// For points that were packed so that their product is the exponent.
template <class T>
struct PackedRbf : Products<T> {
    __device__ static double of(T exponent, const Formula&) { return power_of_two(exponent); }
};

struct Laplacian : Rbf {
    __device__ static double step(double sum, double x, double y) { return sum + fabs(x - y); }
};

template <int twice_nu>
struct Matern : Differences {
    __device__ static double of(double square, const Formula& f) {
        constexpr double linear = twice_nu > 1, quadratic = (twice_nu > 3) / 3.0;
        const double s = least(f.gamma * sqrt(double(twice_nu)) * sqrt(square), 1e3);
        return (1 + s * (linear + quadratic * s)) * power_of_two(-log2_e * s);
    }
};

struct Distance : Differences {
    __device__ static double of(double square, const Formula&) { return -0.5 * sqrt(square); }
};

struct Polynomial : Products<double> {
    __device__ static double of(double product, const Formula& f) {
        const double base = f.gamma * product + f.coef0;
        double power = base;
#pragma unroll 1
        for (int k = 1; k < f.degree; ++k) power *= base;
        return power;
    }
};

struct Sigmoid : Products<double> {
    __device__ static double of(double product, const Formula& f) {
        return tanh(f.gamma * product + f.coef0);
    }
};

/// A kernel of products that cuBLAS has computed for the launch's rectangle, as it does sooner for many
/// columns.
template <class Kernel>
struct Given : Kernel {
    static constexpr bool is_given = true;
};
