#pragma once

#include <cmath>
#include <cstdint>
#include <numbers>
#include <string_view>
#include <utility>

#ifdef __CUDACC__
#define SWAFLOW_HOST_DEVICE __host__ __device__
#else
#define SWAFLOW_HOST_DEVICE
#endif

namespace swaflow {

/// SplitMix64's finaliser: each input bit moves every output bit.
SWAFLOW_HOST_DEVICE constexpr std::uint64_t scramble(std::uint64_t bits) {
  bits += 0x9e3779b97f4a7c15;
  bits = (bits ^ (bits >> 30)) * 0xbf58476d1ce4e5b9;
  bits = (bits ^ (bits >> 27)) * 0x94d049bb133111eb;
  return bits ^ (bits >> 31);
}

/// A name as one key of a Random.
constexpr std::uint64_t key_of(std::string_view name) {
  std::uint64_t key = 0;
  for (const char letter : name) key = scramble(key ^ static_cast<unsigned char>(letter));
  return key;
}

/// Random numbers that are a function of their keys, whatever the thread or standard library.
///
///     Random random(seed, epoch, index);
///     if (random.chance(0.5)) angle = random.uniform(-15, 15);
class Random {
 public:
  using result_type = std::uint64_t;

  template <std::integral... Keys>
  explicit constexpr Random(Keys... keys) {
    ((key_ = scramble(key_ ^ static_cast<std::uint64_t>(keys))), ...);
  }

  static constexpr result_type min() { return 0; }
  static constexpr result_type max() { return ~result_type{}; }
  constexpr result_type operator()() { return scramble(key_ ^ scramble(counter_++)); }

  /// In [low, high).
  double uniform(double low = 0, double high = 1) {
    return low + (high - low) * static_cast<double>((*this)() >> 11) * 0x1p-53;
  }
  bool chance(double probability) { return uniform() < probability; }
  /// In [0, count).
  template <std::integral Count>
  Count below(Count count) {
    return static_cast<Count>((*this)() % static_cast<std::uint64_t>(count));
  }
  double normal() {
    const double radius = std::sqrt(-2 * std::log(1 - uniform()));
    return radius * std::cos(uniform(0, 2 * std::numbers::pi));
  }
  template <class Range>
  void shuffle(Range& items) {
    for (auto left = items.size(); left > 1; --left) std::swap(items[left - 1], items[below(left)]);
  }

 private:
  std::uint64_t key_ = 0;
  std::uint64_t counter_ = 0;
};

}  // namespace swaflow
