#include <swaflow/datasets/storage/visited_paths.hpp>

#include <swaflow/core/url.hpp>
#include <swaflow/datasets/storage/path_text.hpp>
#include <swaflow/datasets/storage/skip_rules.hpp>

namespace swaflow::detail {

fs::path VisitedPaths::normalized(const std::string& path) const {
  if (is_url(path)) return resolved(path);
  const fs::path whole = current_folder_ / path;
  // After a link, ".." leads elsewhere than the text suggests.
  const bool goes_up = path.find("../") != std::string::npos;
  const fs::path normal = (goes_up ? resolved(whole.parent_path()) / whole.filename() : whole).lexically_normal();
  return normal.has_filename() ? normal : normal.parent_path();
}

bool VisitedPaths::add_folder(const std::string& path, bool follow_links) {
  const fs::path folder = normalized(path);
  if (!folders_.insert(hash_text(folder.native())).second) return false;
  const fs::path target = follow_links ? resolved(path) : folder;
  return target == folder || folders_.insert(hash_text(target.native())).second;
}

bool VisitedPaths::add_file(const std::string& path, bool is_input) {
  if (!is_input) return input_files_.empty() || !input_files_.contains(hash_text(normalized(path).native()));
  const fs::path file = normalized(path);
  const bool was_listed = folders_.contains(hash_text(file.parent_path().native())) && kind_of_copies(path).empty();
  return input_files_.insert(hash_text(file.native())).second && !was_listed;
}

}  // namespace swaflow::detail
