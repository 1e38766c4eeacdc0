#pragma once

#include <array>
#include <charconv>
#include <cmath>
#include <filesystem>
#include <optional>

#include <swaflow/core/settings.hpp>
#include <swaflow/core/text.hpp>

namespace swaflow {

/// How a parameter of type T is named, read and written. `read` returns false for a value of another type.
template <class T>
struct Codec;

template <class T>
Setting to_setting(const T& value) {
  return Codec<T>::write(value);
}

inline Setting to_setting(const char* text) { return {{text}}; }

template <class T>
  requires std::is_same_v<T, std::string> || std::is_same_v<T, std::filesystem::path>
struct Codec<T> {
  static std::string name() { return std::is_same_v<T, std::string> ? "text" : "path"; }
  static Setting write(const T& value) { return {{value}}; }
  static bool read(const Setting& setting, T& value) {
    if (setting.is_list || setting.words.size() != 1) return false;
    value = setting.words.front();
    return true;
  }
};

template <>
struct Codec<bool> {
  static std::string name() { return "true or false"; }
  static Setting write(bool value) { return {{value ? "true" : "false"}}; }
  static bool read(const Setting& setting, bool& value) {
    std::string word = to_string(setting);
    for (char& letter : word) letter = static_cast<char>(std::tolower(static_cast<unsigned char>(letter)));
    value = word == "true" || word == "yes" || word == "on";
    return value || word == "false" || word == "no" || word == "off";
  }
};

template <class T>
  requires(std::is_arithmetic_v<T> && !std::is_same_v<T, bool>)
struct Codec<T> {
  static std::string name() { return std::is_integral_v<T> ? "whole number" : "number"; }
  static Setting write(T value) {
    std::array<char, 32> digits{};
    return {{std::string(digits.data(), std::to_chars(digits.begin(), digits.end(), value).ptr)}};
  }
  static bool read(const Setting& setting, T& value) {
    const std::string word = to_string(setting);
    const char* end = word.data() + word.size();
    const auto [stop, failure] = std::from_chars(word.data() + (word.starts_with('+') ? 1 : 0), end, value);
    return failure == std::errc{} && stop == end && std::isfinite(static_cast<double>(value));
  }
};

template <class T>
struct Codec<std::optional<T>> {
  static std::string name() { return cat(Codec<T>::name(), " or none"); }
  static Setting write(const std::optional<T>& value) { return value ? to_setting(*value) : Setting{}; }
  static bool read(const Setting& setting, std::optional<T>& value) {
    value.reset();
    return to_string(setting) == "none" || Codec<T>::read(setting, value.emplace());
  }
};

/// A single word serves as a list of one.
template <class T>
struct Codec<std::vector<T>> {
  static std::string name() { return cat("list of ", Codec<T>::name()); }
  static Setting write(const std::vector<T>& values) {
    Setting list{.is_list = true};
    for (const T& value : values) list.words.push_back(to_string(to_setting(value)));
    return list;
  }
  static bool read(const Setting& setting, std::vector<T>& values) {
    values.clear();
    for (const auto& word : setting.words) {
      if (!Codec<T>::read({{word}}, values.emplace_back())) return false;
    }
    return true;
  }
};

/// A single word stands for all N.
template <class T, std::size_t N>
struct Codec<std::array<T, N>> {
  static std::string name() { return cat("list of ", N, " ", Codec<T>::name(), "s"); }
  static Setting write(const std::array<T, N>& values) { return to_setting(std::vector(values.begin(), values.end())); }
  static bool read(const Setting& setting, std::array<T, N>& values) {
    std::vector<T> list;
    if (!Codec<std::vector<T>>::read(setting, list) || (list.size() != 1 && list.size() != N)) return false;
    for (std::size_t i = 0; i < N; ++i) values[i] = list[i % list.size()];
    return true;
  }
};

}  // namespace swaflow
