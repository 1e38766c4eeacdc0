#include <swaflow/datasets/remote/upload_log.hpp>

#include <fcntl.h>

#include <iomanip>
#include <map>
#include <set>

#include <swaflow/datasets/remote/requests.hpp>

namespace swaflow::remote {
namespace {

/// A line without an id is written before each request, and one with the id after its answer.
void append(const fs::path& file, const Upload& upload) {
  File(file, O_WRONLY | O_CREAT | O_APPEND).write(cat(std::quoted(upload.url), " ", std::quoted(upload.id), "\n"));
}

/// Without an id, all that the object has.
void abort_upload(const Upload& upload) try {
  if (!upload.id.empty()) return retry(upload.url, [upload] { s3().abort_upload(upload); });
  for (const Upload& found : with_retries(upload.url, [upload] { return s3().unfinished_uploads(upload.url); })) {
    if (!found.id.empty()) abort_upload(found);
  }
} catch (const BadItem&) {
  return;
}

}  // namespace

Upload UploadLog::begin(const std::string& url) const {
  Upload upload = with_retries(url, [url, file = file_] {
    append(file, {url});
    return s3().begin_upload(url);
  });
  append(file_, upload);
  return upload;
}

void UploadLog::abort_unused(const std::vector<Upload>& finished) const {
  if (!fs::exists(file_)) return;
  std::set<std::string> finished_ids;
  for (const Upload& upload : finished) finished_ids.insert(upload.id);
  std::vector<Upload> unused;
  std::map<std::string, int> unanswered;
  std::istringstream lines(read_file(file_));
  for (Upload upload; lines >> std::quoted(upload.url) >> std::quoted(upload.id);) {
    unanswered[upload.url] += upload.id.empty() ? 1 : -1;
    if (!upload.id.empty() && !finished_ids.contains(upload.id)) unused.push_back(upload);
  }
  for (const auto& [url, count] : unanswered) {
    if (count > 0) unused.push_back({url});
  }
  in_parallel(unused.size(), [&](std::size_t i) { abort_upload(unused[i]); });
  fs::remove(file_);
}

}  // namespace swaflow::remote
