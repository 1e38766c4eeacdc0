#include <swaflow/datasets/remote/staging_folder.hpp>

#include <fcntl.h>
#include <sys/stat.h>

#include <algorithm>
#include <atomic>
#include <iomanip>

#include <swaflow/core/url.hpp>
#include <swaflow/datasets/remote/remote_file.hpp>
#include <swaflow/datasets/remote/requests.hpp>
#include <swaflow/datasets/storage/path_text.hpp>

namespace swaflow::remote {
namespace {

using Stamp = StagingFolder::Stamp;

constexpr const char* area = "outputs";
constexpr const char* state_name = "synced";
constexpr const char* uploads_name = "uploads";
constexpr const char* snapshot_name = "snapshot";
constexpr int state_version = 1;
constexpr std::uint64_t tail_size = 256;
/// A folder of crops never stands still, and its files do not depend on each other.
constexpr int snapshot_attempts = 4;
/// Each holds a part in memory.
constexpr std::size_t transfers_in_flight = 8;

fs::path entry_for(const ObjectGroup& group) { return cache_entry(area, hash_text(group.url())); }

File lock_entry(const fs::path& entry, const std::string& url) {
  make_cache_folder(area);
  File lock(fs::path(entry) += folder_lock_name, O_RDWR | O_CREAT);
  if (!lock.try_lock()) throw Error(url, ": another run is writing here. Wait for it, or choose another output.");
  return lock;
}

/// Locks, drafts and the crash guard's notes. A label file's next journal is no draft: it may be the only right one.
bool stays_local(const std::string& file) {
  const bool is_draft = file.starts_with('.') && file.ends_with(".partial") && !file.ends_with(".next.partial");
  return is_draft || file == folder_lock_name || file.ends_with(".suspects");
}

std::optional<Stamp> stamp_of(const fs::path& path) {
  struct stat status{};
  if (::stat(path.c_str(), &status) != 0) {
    if (errno == ENOENT) return std::nullopt;
    throw Error(path, ": cannot read: ", std::generic_category().message(errno), ".");
  }
  return Stamp{status.st_ino, static_cast<std::uint64_t>(status.st_size), detail::nanoseconds(status.st_mtim)};
}

/// The last of the first `size` bytes. Empty if the file is shorter now.
std::string tail_of(const fs::path& path, std::uint64_t size) try {
  std::string tail(std::min(size, tail_size), 0);
  File(path, O_RDONLY).read_at(size - tail.size(), std::as_writable_bytes(std::span(tail)));
  return tail;
} catch (const Error&) {
  if (fs::file_size(path) < size) return {};
  throw;
}

/// The files below a folder that may be changing.
void add_files(const fs::path& folder, std::vector<fs::path>& files) {
  std::error_code failure;
  for (const fs::directory_entry& entry : fs::directory_iterator(folder, failure)) {
    if (std::error_code gone; entry.is_directory(gone)) {
      add_files(entry.path(), files);
    } else if (!stays_local(entry.path().filename())) {
      files.push_back(entry.path());
    }
  }
  if (failure && failure != std::errc::no_such_file_or_directory) {
    throw Error(folder, ": cannot list this folder: ", failure.message(), ".");
  }
}

}  // namespace

fs::path StagingFolder::path_for(const std::string& url) {
  const ObjectGroup group(url);
  return path_in_entry(entry_for(group), group.url());
}

StagingFolder::StagingFolder(const std::string& url) try
    : group_(url), entry_(entry_for(group_)), folder_(path_for(url).parent_path()), lock_(lock_entry(entry_, url)) {
  ObjectGroup::Objects objects = group_.list();
  if (objects.contains(group_.record_name())) {
    group_.recover();
    objects = group_.list();
  } else {
    group_.commit({});
  }
  abort_unused_uploads();
  const auto matches = [&](const auto& file, const auto& object) {
    return file.first == object.first && file.second.etag == object.second.etag && fs::exists(path_of(file.first));
  };
  const bool is_ahead_of_bucket = read_state() && std::ranges::equal(synced_, objects, matches);
  if (!is_ahead_of_bucket) pull(objects);
} catch (const BadItem& fault) {
  throw Error(url, ": cannot write here: ", fault.what());
}

/// Hidden files beside the output, which several outputs could share, have the output's name before theirs.
fs::path StagingFolder::path_of(const std::string& name) const {
  const bool is_hidden = name.find('/') == std::string::npos && name != group_.name() &&
                         (name.ends_with(".swaflow-outputs") || name.ends_with(".partial"));
  return is_hidden ? folder_ / name.substr(group_.name().size()) : path_in_entry(entry_, group_.url_of(name));
}

StagingFolder::Stamps StagingFolder::scan() const {
  std::vector<fs::path> files;
  add_files(folder_, files);
  Stamps stamps;
  for (const fs::path& file : files) {
    std::string name = file.native().substr(folder_.native().size() + 1);
    if (name.starts_with('.') && !group_.holds(name)) name.insert(0, group_.name());
    if (!group_.holds(name)) throw Error(file, " is written beside ", group_.url(), ", and cannot be copied with it.");
    if (const std::optional<Stamp> stamp = stamp_of(file)) stamps[name] = *stamp;
  }
  return stamps;
}

void StagingFolder::pull(const ObjectGroup::Objects& objects) {
  fs::remove(entry_ / state_name);
  std::map<std::string, Synced> kept;
  for (const auto& [name, stamp] : scan()) {
    const auto before = synced_.find(name);
    const bool is_current = before != synced_.end() && before->second.stamp == stamp && objects.contains(name) &&
                            before->second.etag == objects.at(name).etag;
    if (is_current) {
      kept.insert(*before);
    } else {
      fs::remove(path_of(name));
    }
  }
  synced_ = std::move(kept);
  std::vector<std::string> wanted;
  for (const auto& [name, object] : objects) {
    if (synced_.try_emplace(name, Synced{object.etag, {}}).second) wanted.push_back(name);
  }
  const auto fetch = [&](std::size_t i) {
    const fs::path path = path_of(wanted[i]);
    Synced& file = synced_.at(wanted[i]);
    if (download(group_.url_of(wanted[i]), path).etag != file.etag) {
      throw OutputConflict(group_.url(), " is being changed by someone else. Wait, or choose another output.");
    }
    file.stamp = stamp_of(path).value();
  };
  in_parallel(wanted.size(), fetch, transfers_in_flight);
  // A file that is never copied there must not count as removed here.
  std::erase_if(synced_, [&](const auto& file) { return stays_local(path_of(file.first).filename()); });
  make_folders(folder_);
  write_state();
}

StagingFolder::Snapshot StagingFolder::take_snapshot() {
  if (unfinished_) finish_push();
  Stamps files = scan();
  for (int attempt = 1;; ++attempt) {
    const Snapshot snapshot = differences(files);
    Stamps later = scan();
    if (later == files || attempt == snapshot_attempts) return snapshot;
    files = std::move(later);
  }
}

StagingFolder::Snapshot StagingFolder::differences(const Stamps& files) const {
  // Otherwise the objects would be removed too.
  if (!fs::exists(entry_ / state_name)) {
    throw OutputConflict(entry_, " was removed while ", group_.url(),
                         " was written there. Run the same command again.");
  }
  fs::remove_all(entry_ / snapshot_name);
  make_folders(entry_ / snapshot_name);
  Snapshot snapshot;
  for (const auto& [name, stamp] : files) {
    if (const auto before = synced_.find(name); before != synced_.end() && before->second.stamp == stamp) continue;
    const fs::path link = entry_ / snapshot_name / std::to_string(snapshot.changes.size());
    std::error_code failure;
    fs::create_hard_link(path_of(name), link, failure);
    if (failure == std::errc::no_such_file_or_directory) continue;
    if (failure)
      throw Error(link, ": cannot make this link: ", failure.message(), ". Set SWAFLOW_CACHE to a local disk.");
    const Stamp linked = stamp_of(link).value();
    snapshot.changes.push_back({name, linked, link, tail_of(link, linked.size)});
  }
  for (const auto& [name, file] : synced_) {
    if (!files.contains(name)) snapshot.removals.push_back(name);
  }
  return snapshot;
}

std::uint64_t StagingFolder::push(const Snapshot& snapshot) try {
  if (snapshot.changes.empty() && snapshot.removals.empty()) return 0;
  abort_unused_uploads();
  ObjectGroup::Commit commit{.uploads = std::vector<Upload>(snapshot.changes.size())};
  std::atomic<bool> is_whole = true;
  const auto send = [&](std::size_t i) {
    const std::optional<Upload> sent = upload(snapshot.changes[i]);
    if (sent) commit.uploads[i] = *sent;
    if (!sent) is_whole = false;
  };
  in_parallel(snapshot.changes.size(), send, transfers_in_flight);
  if (!is_whole) return 0;
  for (const std::string& name : snapshot.removals) commit.removals.push_back(group_.url_of(name));
  require_unchanged(snapshot);

  std::uint64_t replaced = 0;
  for (const Change& change : snapshot.changes) replaced += synced_.contains(change.name) ? change.stamp.size : 0;
  unfinished_.emplace(snapshot, std::move(commit));
  finish_push();
  return replaced;
} catch (const BadItem& fault) {
  throw Error(group_.url(), ": cannot write here: ", fault.what());
}

std::optional<Upload> StagingFolder::upload(const Change& change) {
  const std::string url = group_.url_of(change.name);
  Upload upload = with_retries(url, [url] { return s3().begin_upload(url); });
  File(entry_ / uploads_name, O_WRONLY | O_CREAT | O_APPEND)
      .write(cat(std::quoted(url), " ", std::quoted(upload.id), "\n"));
  const bool is_whole = upload_parts(upload, File(change.link, O_RDONLY), change.stamp.size);
  if (!is_whole || tail_of(change.link, change.stamp.size) != change.tail) return std::nullopt;
  return upload;
}

void StagingFolder::require_unchanged(const Snapshot& snapshot) const {
  const ObjectGroup::Objects objects = group_.list();
  const auto check = [&](const std::string& name) {
    const std::string now = objects.contains(name) ? objects.at(name).etag : "";
    if (now == (synced_.contains(name) ? synced_.at(name).etag : "")) return;
    throw OutputConflict(group_.url_of(name), " was changed by someone else during the run, and is left as it is. ",
                         "Give each run an output of its own.");
  };
  check(group_.record_name());
  for (const Change& change : snapshot.changes) check(change.name);
  for (const std::string& name : snapshot.removals) check(name);
}

void StagingFolder::finish_push() {
  const auto& [snapshot, commit] = *unfinished_;
  group_.commit(commit);
  const ObjectGroup::Objects objects = group_.list();
  for (const Change& change : snapshot.changes) {
    const auto object = objects.find(change.name);
    if (object == objects.end() || object->second.size != change.stamp.size) {
      throw OutputConflict(group_.url_of(change.name), " is not what was uploaded. Run the same command again.");
    }
    synced_[change.name] = {object->second.etag, change.stamp};
  }
  for (const std::string& name : snapshot.removals) synced_.erase(name);
  write_state();
  fs::remove(entry_ / uploads_name);
  unfinished_.reset();
}

/// Those that never got into a commit. A bucket keeps them unseen, and charges for them.
void StagingFolder::abort_unused_uploads() const {
  if (!fs::exists(entry_ / uploads_name)) return;
  std::istringstream lines(read_file(entry_ / uploads_name));
  std::vector<Upload> uploads;
  for (Upload upload; lines >> std::quoted(upload.url) >> std::quoted(upload.id);) uploads.push_back(upload);
  in_parallel(uploads.size(), [&](std::size_t i) { abort_upload(uploads[i]); });
  fs::remove(entry_ / uploads_name);
}

bool StagingFolder::read_state() {
  if (!fs::exists(entry_ / state_name)) return false;
  std::istringstream lines(read_file(entry_ / state_name));
  if (int version = 0; !(lines >> version) || version != state_version) return false;
  std::string name;
  Synced file;
  while (lines >> std::quoted(name) >> std::quoted(file.etag) >> file.stamp.inode >> file.stamp.size >>
         file.stamp.modified) {
    synced_[name] = file;
  }
  return true;
}

void StagingFolder::write_state() const {
  std::string text = cat(state_version, "\n");
  for (const auto& [name, file] : synced_) {
    const Stamp& stamp = file.stamp;
    text += cat(std::quoted(name), " ", std::quoted(file.etag), " ", stamp.inode, " ", stamp.size, " ", stamp.modified,
                "\n");
  }
  write_file(entry_ / state_name, text);
}

void StagingFolder::clear() const {
  fs::remove(entry_ / state_name);
  fs::remove_all(entry_);
}

}  // namespace swaflow::remote
