#pragma once

namespace swaflow {

namespace detail {
template <auto Function, class... Arguments>
[[gnu::target("avx2,fma"), gnu::flatten]] void run_with_avx2(Arguments... arguments) {
  Function(arguments...);
}
}  // namespace detail

/// Calls a function of plain loops. Where the CPU has AVX2 and FMA, it runs a copy that is compiled for them, with all
/// that it calls inlined.
template <auto Function, class... Arguments>
void vectorised(const Arguments&... arguments) {
  if (!__builtin_cpu_supports("avx2") || !__builtin_cpu_supports("fma")) return Function(arguments...);
  detail::run_with_avx2<Function, const Arguments&...>(arguments...);
}

}  // namespace swaflow
