#pragma once

#include <set>

#include <swaflow/datasets/remote/listing.hpp>

namespace swaflow::remote {

/// What a walk asks of a bucket, one path at a time. It is fetched for many paths at once. For one thread at a time.
class BucketWalk {
 public:
  /// `root` is the input that is being walked.
  detail::Listing list(const std::string& folder, const std::string& root);
  /// The first bytes of a listed file whose name does not tell its type. Nothing for any other, or after a fault.
  std::optional<std::string> head_of(const std::string& url);

 private:
  FolderLister lister_;
  std::set<std::string> untyped_;
  std::map<std::string, std::optional<std::string>> heads_;
};

}  // namespace swaflow::remote
