#pragma once

#include <memory>
#include <ranges>
#include <string>
#include <typeinfo>
#include <utility>

#include <swaflow/core/error.hpp>

namespace swaflow {

/// The type's name as its user would write it.
std::string type_name(const std::type_info& type);

/// The memory that a value holds, which counts against an edge's limit.
/// A type that owns much says so with a member `std::size_t bytes() const`.
template <class T>
std::size_t bytes_of(const T& value) {
  if constexpr (requires { std::size_t{value.bytes()}; }) {
    return value.bytes();
  } else if constexpr (requires { value.begin()->bytes(); }) {
    std::size_t sum = 0;
    for (const auto& element : value) sum += element.bytes();
    return sum;
  } else if constexpr (std::ranges::sized_range<const T>) {
    return std::ranges::size(value) * sizeof(std::ranges::range_value_t<const T>);
  } else {
    return sizeof(T);
  }
}

/// Holds one value of any type. Unlike std::any, it takes types that cannot be copied, and knows their size.
class Value {
 public:
  Value() = default;
  Value(const Value& other) : box_(other.box_ ? other.box_->copy() : nullptr) {}
  Value(Value&&) noexcept = default;
  Value& operator=(Value other) noexcept {
    box_.swap(other.box_);
    return *this;
  }
  ~Value() = default;

  template <class T>
  static Value of(T value) {
    Value made;
    made.box_ = std::make_unique<BoxOf<T>>(std::move(value));
    return made;
  }

  /// Null if it holds another type, or nothing.
  template <class T>
  [[nodiscard]] T* find() const {
    return box_ && box_->type == typeid(T) ? &static_cast<BoxOf<T>&>(*box_).value : nullptr;
  }
  template <class T>
  [[nodiscard]] T& as() const {
    if (T* value = find<T>()) return *value;
    throw std::logic_error(cat("the item is not a ", type_name(typeid(T))));
  }
  [[nodiscard]] std::size_t bytes() const { return box_ ? box_->bytes() : 0; }

 private:
  struct Box {
    explicit Box(const std::type_info& held) : type(held) {}
    virtual ~Box() = default;
    [[nodiscard]] virtual std::unique_ptr<Box> copy() const = 0;
    [[nodiscard]] virtual std::size_t bytes() const = 0;
    const std::type_info& type;
  };

  template <class T>
  static constexpr bool copyable() {
    // A vector claims to be copyable whatever it holds.
    if constexpr (requires { typename T::allocator_type; }) {
      return copyable<typename T::value_type>();
    } else {
      return std::is_copy_constructible_v<T>;
    }
  }

  template <class T>
  struct BoxOf final : Box {
    explicit BoxOf(T&& given) : Box(typeid(T)), value(std::move(given)) {}
    [[nodiscard]] std::unique_ptr<Box> copy() const override {
      if constexpr (copyable<T>()) {
        return std::make_unique<BoxOf>(T(value));
      } else {
        throw Error(type_name(typeid(T)), " cannot be copied, so it cannot be cached or sent down two branches.");
      }
    }
    [[nodiscard]] std::size_t bytes() const override { return bytes_of(value); }
    T value;
  };

  std::unique_ptr<Box> box_;
};

}  // namespace swaflow
