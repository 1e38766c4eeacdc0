#pragma once

#include <functional>
#include <limits>
#include <utility>

#include <swaflow/core/error.hpp>
#include <swaflow/core/setting_codec.hpp>

namespace swaflow {

/// "where: ", or nothing when the place is unknown.
std::string located(const std::string& where);

/// What a parameter may be. For a list, the limits and choices hold for each of its words.
struct Rule {
  double min = -std::numeric_limits<double>::infinity();
  double max = std::numeric_limits<double>::infinity();
  std::vector<std::string> choices{};
  /// How long the list may be. Empty for any length.
  std::vector<std::size_t> lengths{};
  bool required = false;
  /// The list is a range: [low, high].
  bool ascending = false;
  /// It leaves the result as it is, so a job may be continued with another value.
  bool adjustable = false;
};

struct Parameter {
  std::string name;
  std::string help;
  std::string type;
  Setting fallback;
  Rule rule;

  /// "a number from 0 to 1"
  [[nodiscard]] std::string expected() const;
  [[nodiscard]] bool allows(const Setting& setting) const;
};

/// All of a schema that help pages and errors need.
struct Description {
  std::string name;
  std::string help;
  std::vector<Parameter> parameters{};
  /// What other keys are for, where the schema takes them.
  std::string other_keys{};

  [[nodiscard]] const Parameter* find(std::string_view key) const;
  [[noreturn]] void reject(const std::string& key, const Setting& setting) const;
  void check_required(const Settings& settings, const std::string& where) const;
};

/// Declares the fields of a struct once, for parsing, checking, printing and help.
///
///     Schema<Flip>("flip", "Mirrors an image.").param("p", &Flip::p, "Chance of flipping.", {.min = 0, .max = 1})
template <class T>
class Schema {
 public:
  Schema(std::string name, std::string help) : description_{std::move(name), std::move(help)} {}

  /// The default is the field's own.
  template <class Value, class Owner>
  Schema& param(std::string name, Value Owner::* field, std::string help, Rule rule = {}) {
    description_.parameters.push_back(
        {std::move(name), std::move(help), Codec<Value>::name(), to_setting(T{}.*field), std::move(rule)});
    fields_.push_back({[field](const Setting& setting, T& whole) { return Codec<Value>::read(setting, whole.*field); },
                       [field](const T& whole) { return to_setting(whole.*field); }});
    return *this;
  }

  /// Collects keys that no parameter has, for another schema to read.
  Schema& other_keys(Settings T::* field, std::string help) {
    others_ = field;
    description_.other_keys = std::move(help);
    return *this;
  }

  /// A rule that spans parameters. It throws UsageError.
  Schema& check(std::function<void(const T&)> check) {
    check_ = std::move(check);
    return *this;
  }

  [[nodiscard]] const Description& description() const { return description_; }

  /// Throws a UsageError that begins with the setting's place, or with `where` if no one setting is at fault.
  [[nodiscard]] T parse(const Settings& settings, const std::string& where = "") const {
    T whole{};
    for (const auto& [key, setting] : settings) {
      if (const Parameter* parameter = description_.find(key)) {
        const Field& field = fields_[parameter - description_.parameters.data()];
        const bool good = field.read(setting, whole) && parameter->allows(field.write(whole));
        if (!good) description_.reject(key, setting);
      } else if (others_) {
        (whole.*others_)[key] = setting;
      } else {
        description_.reject(key, setting);
      }
    }
    description_.check_required(settings, where);
    try {
      if (check_) check_(whole);
    } catch (const UsageError& error) {
      throw UsageError(located(where), description_.name, ": ", error.what());
    }
    return whole;
  }

  /// Every parameter, in the form that `parse` reads.
  [[nodiscard]] Settings print(const T& whole) const {
    Settings settings = others_ ? whole.*others_ : Settings{};
    for (std::size_t i = 0; i < fields_.size(); ++i) {
      settings[description_.parameters[i].name] = fields_[i].write(whole);
    }
    return settings;
  }

 private:
  struct Field {
    std::function<bool(const Setting&, T&)> read;
    std::function<Setting(const T&)> write;
  };

  Description description_;
  std::vector<Field> fields_;
  Settings T::* others_ = nullptr;
  std::function<void(const T&)> check_;
};

}  // namespace swaflow
