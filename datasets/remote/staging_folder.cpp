#include <swaflow/datasets/remote/staging_folder.hpp>

#include <fcntl.h>

#include <algorithm>
#include <atomic>

#include <swaflow/core/url.hpp>
#include <swaflow/datasets/remote/remote_file.hpp>
#include <swaflow/datasets/remote/requests.hpp>
#include <swaflow/datasets/storage/path_text.hpp>

namespace swaflow::remote {
namespace {

constexpr const char* area = "outputs";
constexpr const char* state_name = "synced";
/// The files of the last commit that was begun here.
constexpr const char* committing_name = "committing";
constexpr const char* uploads_name = "uploads";
constexpr const char* snapshot_name = "snapshot";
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

OutputConflict changed_by_someone_else(const std::string& url) {
  return OutputConflict(url, " was changed by someone else during the run, and is left as it is. ",
                        "Give each run an output of its own.");
}

/// Locks, drafts and the crash guard's notes. A label file's next journal is no draft: it may be the only right one.
bool stays_local(const std::string& file) {
  const bool is_draft = file.starts_with('.') && file.ends_with(".partial") && !file.ends_with(".next.partial");
  return is_draft || file == folder_lock_name || file.ends_with(".suspects");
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

StagingFolder::StagingFolder(const std::string& url, const std::vector<std::string>& outputs) try
    : group_(url),
      entry_(entry_for(group_)),
      folder_(path_for(url).parent_path()),
      lock_(lock_entry(entry_, url)),
      uploads_(entry_ / uploads_name) {
  for (const std::string& other : outputs) {
    if (other != url && other.starts_with(group_.url() + '/')) inner_groups_.emplace_back(other);
  }
  const std::optional<SyncedFiles> before = read_synced_files(entry_ / state_name);
  synced_ = before.value_or(SyncedFiles());
  ObjectGroup::Objects objects = list();
  if (objects.contains(group_.record_name())) {
    recover();
    objects = list();
  } else if (!group_.write_record({})) {
    throw changed_by_someone_else(url);
  }
  group_.remove_record();
  objects.erase(group_.record_name());
  uploads_.abort_unused();
  if (!before || !agrees_with(objects)) discard_differences(objects);
  fetch_missing(objects);
} catch (const BadItem& fault) {
  throw Error(url, ": cannot write here: ", fault.what());
}

/// Hidden files beside the output, which several outputs could share, have the output's name before theirs.
fs::path StagingFolder::path_of(const std::string& name) const {
  const bool is_hidden = name.find('/') == std::string::npos && name != group_.name() &&
                         (name.ends_with(".swaflow-outputs") || name.ends_with(".partial"));
  return is_hidden ? folder_ / name.substr(group_.name().size()) : path_in_entry(entry_, group_.url_of(name));
}

ObjectGroup::Objects StagingFolder::list() const {
  ObjectGroup::Objects objects = group_.list();
  std::erase_if(objects, [&](const auto& listed) {
    const auto& [name, object] = listed;
    const auto holds_it = [&](const ObjectGroup& inner) {
      return object.url.starts_with(inner.url_of("")) && inner.holds(inner.name_of(object.url));
    };
    if (name == group_.record_name()) return false;
    return std::ranges::any_of(inner_groups_, holds_it) || stays_local(path_of(name).filename());
  });
  return objects;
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

/// Completes the commit that has left its record. If it was begun here, the local files are still ahead of it.
void StagingFolder::recover() {
  const Push push{group_.read_record(), read_synced_files(entry_ / committing_name).value_or(SyncedFiles())};
  group_.complete(push.commit);
  const auto was_sent_from_here = [&](const Upload& upload) {
    const auto file = push.files.find(group_.name_of(upload.url));
    return file != push.files.end() && file->second.version == upload.id;
  };
  const std::vector<Upload>& uploads = push.commit.uploads;
  const bool is_own = !uploads.empty() && std::ranges::all_of(uploads, was_sent_from_here);
  if (is_own && fs::exists(entry_ / state_name)) mark_as_synced(push);
}

/// Whether the objects are as they were last seen, but for new ones that are in no local file's way.
bool StagingFolder::agrees_with(const ObjectGroup::Objects& objects) const {
  const auto is_as_seen = [&](const auto& file) {
    return objects.contains(file.first) && objects.at(file.first).etag == file.second.version;
  };
  const auto fits = [&](const auto& object) {
    return synced_.contains(object.first) == fs::exists(path_of(object.first));
  };
  return std::ranges::all_of(synced_, is_as_seen) && std::ranges::all_of(objects, fits);
}

/// Keeps only the local files that equal their objects.
void StagingFolder::discard_differences(const ObjectGroup::Objects& objects) {
  fs::remove(entry_ / state_name);
  SyncedFiles kept;
  for (const auto& [name, stamp] : scan()) {
    const auto before = synced_.find(name);
    const bool is_current = before != synced_.end() && before->second.stamp == stamp && objects.contains(name) &&
                            before->second.version == objects.at(name).etag;
    if (is_current) {
      kept.insert(*before);
    } else {
      fs::remove(path_of(name));
    }
  }
  synced_ = std::move(kept);
}

void StagingFolder::fetch_missing(const ObjectGroup::Objects& objects) {
  std::vector<std::string> wanted;
  for (const auto& [name, object] : objects) {
    if (synced_.try_emplace(name, SyncedFile{object.etag, {}}).second) wanted.push_back(name);
  }
  const auto fetch = [&](std::size_t i) {
    const fs::path path = path_of(wanted[i]);
    SyncedFile& file = synced_.at(wanted[i]);
    if (download(group_.url_of(wanted[i]), path).etag != file.version) throw changed_by_someone_else(group_.url());
    file.stamp = stamp_of(path).value();
  };
  in_parallel(wanted.size(), fetch, transfers_in_flight);
  make_folders(folder_);
  write_synced_files(entry_ / state_name, synced_);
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
  uploads_.abort_unused();
  std::vector<std::optional<Upload>> sent(snapshot.changes.size());
  in_parallel(sent.size(), [&](std::size_t i) { sent[i] = upload(snapshot.changes[i]); }, transfers_in_flight);
  Push push;
  std::uint64_t replaced = 0;
  for (std::size_t i = 0; i < sent.size(); ++i) {
    if (!sent[i]) return 0;
    const Change& change = snapshot.changes[i];
    push.commit.uploads.push_back(*sent[i]);
    push.files[change.name] = {sent[i]->id, change.stamp};
    replaced += synced_.contains(change.name) ? change.stamp.size : 0;
  }
  for (const std::string& name : snapshot.removals) push.commit.removals.push_back(group_.url_of(name));
  // Whoever finds the record completes the commit unchecked, so the check comes before the record too.
  if (!is_unchanged(push)) throw give_up();
  write_synced_files(entry_ / committing_name, push.files);
  unfinished_ = std::move(push);
  finish_push();
  return replaced;
} catch (const BadItem& fault) {
  throw Error(group_.url(), ": cannot write here: ", fault.what());
}

std::optional<Upload> StagingFolder::upload(const Change& change) const {
  Upload upload = uploads_.begin(group_.url_of(change.name));
  const bool is_whole = upload_parts(upload, File(change.link, O_RDONLY), change.stamp.size);
  if (!is_whole || tail_of(change.link, change.stamp.size) != change.tail) return std::nullopt;
  return upload;
}

/// Whether the objects that it would replace or remove are as they were last seen.
bool StagingFolder::is_unchanged(const Push& push) const {
  const ObjectGroup::Objects objects = list();
  const auto is_as_seen = [&](const std::string& url) {
    const std::string name = group_.name_of(url);
    return (objects.contains(name) ? objects.at(name).etag : "") ==
           (synced_.contains(name) ? synced_.at(name).version : "");
  };
  return std::ranges::all_of(push.commit.uploads, is_as_seen, &Upload::url) &&
         std::ranges::all_of(push.commit.removals, is_as_seen);
}

OutputConflict StagingFolder::give_up() const {
  uploads_.abort_unused();
  return changed_by_someone_else(group_.url());
}

/// After a failure, it is called again.
void StagingFolder::finish_push() {
  Push& push = *unfinished_;
  if (!group_.write_record(push.commit)) throw give_up();
  push.is_checked = push.is_checked || is_unchanged(push);
  if (push.is_checked) group_.complete(push.commit);
  const bool is_done = push.is_checked && mark_as_synced(push);
  group_.remove_record();
  if (!is_done) throw give_up();
  const std::vector<Upload> finished = std::move(push.commit.uploads);
  unfinished_.reset();
  uploads_.abort_unused(finished);
}

/// False if the objects are not what was uploaded.
bool StagingFolder::mark_as_synced(const Push& push) {
  const ObjectGroup::Objects objects = list();
  const auto has_arrived = [&](const auto& file) {
    return objects.contains(file.first) && objects.at(file.first).size == file.second.stamp.size;
  };
  if (!std::ranges::all_of(push.files, has_arrived)) return false;
  for (const auto& [name, file] : push.files) synced_[name] = {objects.at(name).etag, file.stamp};
  for (const std::string& url : push.commit.removals) synced_.erase(group_.name_of(url));
  write_synced_files(entry_ / state_name, synced_);
  return true;
}

void StagingFolder::clear() const {
  fs::remove(entry_ / state_name);
  fs::remove_all(entry_);
}

}  // namespace swaflow::remote
