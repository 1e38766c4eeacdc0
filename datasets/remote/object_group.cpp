#include <swaflow/datasets/remote/object_group.hpp>

#include <nlohmann/json.hpp>

#include <swaflow/core/url.hpp>
#include <swaflow/datasets/remote/remote_file.hpp>
#include <swaflow/datasets/remote/requests.hpp>
#include <swaflow/datasets/tables/words.hpp>

namespace swaflow::remote {
namespace {

using Json = nlohmann::json;

constexpr int record_version = 1;
constexpr std::uint64_t smallest_part = 8 << 20;
constexpr std::uint64_t most_parts = 10'000;
constexpr std::string_view side_extensions = ".json .journal .swaflow-outputs .partial";

void retry_unless_missing(const std::string& url, const std::function<void()>& attempt) try {
  retry(url, attempt);
} catch (const BadItem& fault) {
  if (!is_missing(fault)) throw;
}

void remove_object(const std::string& url) {
  retry_unless_missing(url, [url] { s3().remove(url); });
}

}  // namespace

ObjectGroup::ObjectGroup(std::string url) : url_(std::move(url)) {
  if (url_.ends_with('/')) url_.pop_back();
  if (origin_of(url_) == url_ || origin_of(url_).empty()) {
    throw UsageError(url_, " is a whole bucket. Give a name in it, such as ", url_, "/data.");
  }
  if (!detail::is_utf8(url_)) throw UsageError(url_, ": a name in a bucket must be UTF-8.");
  folder_ = url_.substr(0, url_.rfind('/') + 1);
  name_ = url_.substr(folder_.size());
}

bool ObjectGroup::holds(const std::string& name) const {
  if (name == name_ || name.starts_with(name_ + '/')) return !name.ends_with('/');
  if (name.find('/') != std::string::npos) return false;
  const fs::path own = name_;
  const fs::path extension = fs::path(name).extension();
  if (name.starts_with(cat(own.stem(), ".kept-")) && extension == own.extension()) return true;
  const bool is_rows_file = own.extension() == ".parquet" && extension == ".csv";
  return name.starts_with(name_ + '.') && (is_rows_file || detail::among(extension.native(), side_extensions));
}

ObjectGroup::Objects ObjectGroup::list() const {
  ListPage page = list_all({.prefix = url_of(fs::path(name_).stem())});
  if (std::ranges::count(page.folders, url_ + '/') > 0) {
    std::ranges::move(list_all({.prefix = url_ + '/', .recursive = true}).objects, std::back_inserter(page.objects));
  }
  Objects objects;
  for (const ObjectInfo& object : page.objects) {
    if (const std::string name = name_of(object.url); holds(name)) objects[name] = object;
  }
  return objects;
}

bool ObjectGroup::write_record(const Commit& commit) const {
  Json record{{"format", record_version}, {"uploads", Json::array()}, {"removals", Json::array()}};
  for (const Upload& upload : commit.uploads) {
    record["uploads"].push_back({{"name", name_of(upload.url)}, {"id", upload.id}, {"parts", upload.parts}});
  }
  for (const std::string& url : commit.removals) record["removals"].push_back(name_of(url));
  const std::string url = url_of(record_name());
  const std::string text = record.dump();
  if (with_retries(url_, [url, text] { return s3().create(url, text); })) return true;
  try {
    // An earlier attempt may have stored it.
    return RemoteFile(url).read() == text;
  } catch (const BadItem& fault) {
    if (!is_missing(fault)) throw;
    return false;
  }
}

ObjectGroup::Commit ObjectGroup::read_record() const {
  const std::string url = url_of(record_name());
  const auto foreign = [&] { return Error(url, " is not from this version of swaflow. Remove it, or use the other."); };
  const auto own_url = [&](const std::string& name) {
    if (!holds(name) || fs::path(name).lexically_normal().native() != name) throw foreign();
    return url_of(name);
  };
  Commit commit;
  try {
    const Json record = Json::parse(RemoteFile(url).read());
    if (record.at("format") != record_version) throw foreign();
    for (const Json& upload : record.at("uploads")) {
      const std::string target = own_url(upload.at("name"));
      const std::string id = upload.at("id");
      const std::vector<std::string> parts = upload.at("parts");
      commit.uploads.push_back({target, id, parts});
    }
    for (const Json& name : record.at("removals")) commit.removals.push_back(own_url(name));
  } catch (const Json::exception&) {
    throw foreign();
  }
  return commit;
}

void ObjectGroup::complete(const Commit& commit) const {
  in_parallel(commit.removals.size(), [&](std::size_t i) { remove_object(commit.removals[i]); });
  in_parallel(commit.uploads.size(), [&](std::size_t i) {
    retry_unless_missing(url_, [upload = commit.uploads[i]] { s3().finish_upload(upload); });
  });
}

void ObjectGroup::remove_record() const { remove_object(url_of(record_name())); }

bool upload_parts(Upload& upload, const File& file, std::uint64_t size) {
  const std::uint64_t part_size = std::max(smallest_part, size / most_parts + 1);
  // An empty file is one empty part.
  for (std::uint64_t offset = 0; offset < size || upload.parts.empty(); offset += part_size) {
    const auto bytes = std::make_shared<std::string>(std::min(part_size, size - offset), 0);
    try {
      file.read_at(offset, std::as_writable_bytes(std::span(*bytes)));
    } catch (const Error&) {
      if (file.size() < size) return false;
      throw;
    }
    upload.parts.push_back(with_retries(upload.url, [upload, bytes] { return s3().upload_part(upload, *bytes); }));
  }
  return true;
}

}  // namespace swaflow::remote
