#include <swaflow/pipeline/node.hpp>

#include <cxxabi.h>

#include <cstdlib>

#include <swaflow/core/url.hpp>
#include <swaflow/pipeline/detail/stage.hpp>

namespace swaflow {
namespace {

/// `stage` and all that lies upstream of it, once each.
std::vector<const Stage*> with_upstream(const Stage& stage) {
  std::vector<const Stage*> found{&stage};
  for (std::size_t next = 0; next < found.size(); ++next) {
    for (const Edge& edge : found[next]->inputs) {
      if (std::ranges::count(found, edge.from) == 0) found.push_back(edge.from);
    }
  }
  return found;
}

}  // namespace

std::string type_name(const std::type_info& type) {
  const std::unique_ptr<char, void (*)(void*)> full(abi::__cxa_demangle(type.name(), nullptr, nullptr, nullptr),
                                                    std::free);
  std::string name = full ? full.get() : type.name();
  for (const std::string_view noise : {"swaflow::", "std::", "__cxx11::"}) {
    for (auto at = name.find(noise); at != std::string::npos; at = name.find(noise)) name.erase(at, noise.size());
  }
  const std::string_view vector = "vector<";
  if (!name.starts_with(vector)) return name;
  return "batch of " + name.substr(vector.size(), name.rfind(", allocator") - vector.size());
}

const std::string& Context::name() const { return stage_->name; }
std::uint64_t Context::seed() const { return stage_->options.seed; }
int Context::threads() const { return stage_->options.threads; }
int Context::inputs() const { return static_cast<int>(stage_->inputs.size()); }
std::stop_token Context::stop_token() const { return stage_->stop.get_token(); }

Random Context::random(const Origin& origin) const { return Random(stage_->key, origin.epoch, origin.key); }

Origin Context::origin(std::uint64_t index, int epoch, std::string name) const {
  return {index, epoch, stage_->key + index, name.empty() ? nullptr : std::make_shared<Tag>(std::move(name))};
}

void Context::note(const std::string& line) const {
  if (stage_->options.on_note) stage_->options.on_note(with_urls(line));
}

void Context::warn(const std::string& line) const {
  if (!stage_->options.on_warning) return note(line);
  stage_->options.on_warning(with_urls(line));
}

void Context::progress(const Progress& progress) const {
  if (stage_->options.on_progress) stage_->options.on_progress(progress);
}

const Metadata& Context::input(int input) const { return stage_->inputs.at(input).from->metadata; }
const TypeMap& Context::downstream() const { return stage_->downstream; }
bool Context::is_one_to_one() const { return stage_->behaviour.one_to_one; }
const Registry* Context::registry() const { return stage_->registry.get(); }

Settings Context::lineage() const {
  Settings all{{"seed", {{std::to_string(seed())}}}};
  Setting at_default{.is_list = true};
  for (const Stage* stage : with_upstream(*stage_)) {
    for (const auto& [key, setting] : stage->settings) {
      const std::string full_key = cat(stage->name, ".", key);
      all[full_key] = setting;
      for (std::string& word : all[full_key].words) word = with_urls(std::move(word));
      if (stage->defaults.contains(key) && stage->defaults.at(key) == setting) at_default.words.push_back(full_key);
    }
    // The wiring counts too: it holds the steps' order, and the steps that have no parameters.
    for (const Edge& edge : stage->inputs) {
      Setting& from = all[stage->name + ".from"];
      from.words.push_back(edge.from->name);
      from.is_list = from.words.size() > 1;
    }
  }
  all[at_default_key] = at_default;
  return all;
}

void Output::fail(Item&& item, std::string status, std::string message) {
  failures_.push_back({item.origin.name(), stage_->name, std::move(status), std::move(message)});
  item.failure = std::make_shared<const Failure>(failures_.back());
  push(std::move(item));
}

}  // namespace swaflow
