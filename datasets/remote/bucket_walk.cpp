#include <swaflow/datasets/remote/bucket_walk.hpp>

#include <swaflow/datasets/remote/requests.hpp>
#include <swaflow/datasets/storage/file_type.hpp>

namespace swaflow::remote {

detail::Listing BucketWalk::list(const std::string& folder, const std::string& root) {
  const auto list_and_note = [&](const Storage::Visitor& visit) {
    const StatusVisitor pass_on = as_visitor(visit);
    lister_.list(folder, root, [&](std::string_view name, const FileStatus& status) {
      const bool is_untyped = detail::type_of_name(name).kind == detail::FileType::Kind::unknown;
      if (status.type == FileStatus::Type::file && is_untyped) untyped_.insert(as_folder(folder).append(name));
      return pass_on(name, status);
    });
  };
  return {folder, list_and_note};
}

std::optional<std::string> BucketWalk::head_of(const std::string& url) {
  std::vector<std::string> batch;
  for (auto next = untyped_.find(url); next != untyped_.end() && batch.size() < requests_in_flight;) {
    batch.push_back(*next);
    heads_.try_emplace(*next);
    next = untyped_.erase(next);
  }
  in_parallel(batch.size(), [&](std::size_t i) {
    try {
      heads_.at(batch[i]) = get_range(batch[i], 0, detail::head_size).bytes;
    } catch (const BadItem&) {
      heads_.at(batch[i]).reset();
    }
  });
  auto head = heads_.extract(url);
  return head ? std::move(head.mapped()) : std::nullopt;
}

}  // namespace swaflow::remote
