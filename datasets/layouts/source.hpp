#pragma once

#include <unordered_map>

#include <swaflow/datasets/layouts/catalog.hpp>
#include <swaflow/datasets/tables/csv.hpp>

namespace swaflow::detail {

/// A file that may hold labels.
struct SourceFile {
  /// Below the root, and as `Source::paths` has it.
  std::string name, path;
};

/// The files of a data set, listed alike for folders and archives. A table is a source with that one side-car file.
class Source {
 public:
  /// An Error if a folder or an archive in it cannot be listed.
  explicit Source(fs::path path, const CatalogOptions& options = {});
  Source(const Source&) = delete;
  Source& operator=(const Source&) = delete;

  [[nodiscard]] bool is_table() const { return is_table_; }
  /// Null if there is none at this path.
  [[nodiscard]] const Catalog::Entry* image(const std::string& path) const;
  [[nodiscard]] const SourceFile* sidecar(const std::string& path) const;
  /// The image at `path`, renamed. One that is missing has the status that says so.
  [[nodiscard]] Catalog::Entry entry(const std::string& path, std::string name) const;
  /// The side-car file nearest the root whose path ends in these folders and this name.
  [[nodiscard]] const SourceFile* find(const std::string& ending) const;
  [[nodiscard]] bool has_folder(const fs::path& path) const;

  /// The files' bytes, in one pass over each archive.
  [[nodiscard]] std::vector<std::string> read(const std::vector<const SourceFile*>& files) const;
  /// CSV or JSON Lines.
  [[nodiscard]] CsvReader table(const SourceFile& file, char delimiter = 0) const;

  fs::path root;
  /// Named by their paths below the root.
  std::vector<Catalog::Entry> images;
  /// Of the images, as they would be if each archive were unpacked into a folder of its name.
  std::vector<std::string> paths;
  std::vector<SourceFile> sidecars;
  /// Files that are neither, and files and folders that a walk leaves out.
  std::uint64_t skipped = 0;

 private:
  void list(const CatalogOptions& options);

  bool is_table_ = false;
  std::unordered_map<std::string_view, std::size_t> image_at_, sidecar_at_;
};

/// With its closing slash, or empty.
std::string folder_of(const std::string& path);
/// "train" for "train.tar.gz". Nothing unless it is an archive's name.
std::optional<std::string_view> archive_stem(std::string_view name);
/// Sets the entry's file, and its member if the path goes through an archive. False if it leads to no file.
bool locate(const std::string& path, Catalog::Entry& entry);

}  // namespace swaflow::detail
