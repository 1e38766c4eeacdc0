#pragma once

#include <array>
#include <bit>
#include <cstdint>
#include <numbers>

// Special functions with no branch, table or call, so that loops over them vectorise. Nearly all of a fit is spent
// here, and libm's and Boost's take one value at a time.
namespace swaflow::ep {

inline double at_least(double value, double low) { return value > low ? value : low; }
inline double between(double value, double low, double high) { return value < high ? at_least(value, low) : high; }

/// c0 + c1 x + c2 x^2 ..., two terms a step: that halves the chain of operations that wait for each other.
template <class... Rest>
double polynomial(double x, double first, double second, Rest... rest) {
  if constexpr (sizeof...(rest) == 0) {
    return first + x * second;
  } else {
    return (first + x * second) + (x * x) * polynomial(x, rest...);
  }
}

/// exp(x), with x held to [-100, 100]. So no density is zero, and no one wild feature outweighs all the others.
inline double bounded_exp(double x) {
  constexpr double rounder = 0x1.8p52;
  x = between(x, -100, 100);
  const double shifted = x * std::numbers::log2e + rounder;
  const double rest = x - (shifted - rounder) * std::numbers::ln2;
  const double series =
      polynomial(rest, 1, 1, 1. / 2, 1. / 6, 1. / 24, 1. / 120, 1. / 720, 1. / 5040, 1. / 40320, 1. / 362880);
  return std::bit_cast<double>(std::bit_cast<std::uint64_t>(series) + (std::bit_cast<std::uint64_t>(shifted) << 52));
}

/// Of a positive, normal number.
inline double ln(double x) {
  constexpr auto root_half = std::bit_cast<std::uint64_t>(std::numbers::sqrt2 / 2);
  const std::uint64_t bits = std::bit_cast<std::uint64_t>(x) + std::bit_cast<std::uint64_t>(1.0) - root_half;
  const double exponent = std::bit_cast<double>(std::bit_cast<std::uint64_t>(0x1p52) | bits >> 52) - (0x1p52 + 1023);
  const auto mantissa = std::bit_cast<double>((bits << 12 >> 12) + root_half);
  const double s = (mantissa - 1) / (mantissa + 1);
  return exponent * std::numbers::ln2 +
         s * polynomial(s * s, 2, 2. / 3, 2. / 5, 2. / 7, 2. / 9, 2. / 11, 2. / 13, 2. / 15, 2. / 17, 2. / 19);
}

/// x (x + 1) ... (x + 7) and its first two derivatives. It carries the gamma functions to x + 8, where series work.
inline std::array<double, 3> rising_product(double x) {
  double value = x;
  double slope = 1;
  double bend = 0;
#pragma GCC unroll 7
  for (int k = 1; k < 8; ++k) {
    bend = bend * (x + k) + 2 * slope;
    slope = slope * (x + k) + value;
    value *= x + k;
  }
  return {value, slope, bend};
}

inline double log_gamma(double x) {
  constexpr double log_root_two_pi = 0.91893853320467274;
  const double y = x + 8;
  const double series = polynomial(1 / (y * y), 1. / 12, -1. / 360, 1. / 1260, -1. / 1680, 1. / 1188, -691. / 360360);
  return (y - 0.5) * ln(y) - y + log_root_two_pi + series / y - ln(rising_product(x)[0]);
}

inline double log_beta(double a, double b) { return log_gamma(a) + log_gamma(b) - log_gamma(a + b); }

struct Polygamma {
  double digamma, trigamma;
};

inline Polygamma polygamma(double x) {
  const auto [value, slope, bend] = rising_product(x);
  const double inverse = 1 / value;
  const double harmonic = slope * inverse;
  const double r = 1 / (x + 8);
  const double r2 = r * r;
  const double first = polynomial(r2, 1. / 12, -1. / 120, 1. / 252, -1. / 240, 1. / 132, -691. / 32760);
  const double second = polynomial(r2, 1. / 6, -1. / 30, 1. / 42, -1. / 30, 5. / 66, -691. / 2730);
  return {ln(x + 8) - r / 2 - r2 * first - harmonic,
          r + r2 / 2 + r * r2 * second + (harmonic * harmonic - bend * inverse)};
}

}  // namespace swaflow::ep
