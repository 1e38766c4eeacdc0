#pragma once

#include <cstdint>
#include <optional>
#include <stop_token>
#include <string>
#include <vector>

#include <swaflow/core/files.hpp>
#include <swaflow/datasets/record.hpp>

namespace swaflow {

struct CatalogOptions {
  /// "auto", or one of `catalog_formats()`.
  std::string format = "auto";
  /// Names for classes that are numbers, in the order of the numbers.
  std::vector<std::string> class_names{};
  /// The fraction of each class of train that becomes valid, if the data has no such split.
  double valid_fraction = 0.1;
  /// The same for test, which is drawn first.
  double test_fraction = 0;
  /// Moves the data's own valid split into train and draws none, as the SWA-Net paper does.
  bool train_on_valid = false;
  /// What a drawn split keeps together besides near copies: a table's column, or a regular expression over the names,
  /// whose first capture is the group. Empty takes a column or a folder level of people, and "none" nothing at all.
  std::string group_by{};
  std::uint64_t seed = 0;
  /// Keeps only this many images, spread over the splits and classes. 0 keeps all.
  std::size_t limit = 0;
  /// Cuts the largest classes of train down to one size, so that about this many images are left. 0 keeps all.
  std::size_t undersample = 0;
  /// AffectNet: 8, or 7 to leave out contempt.
  int affectnet_classes = 8;
  /// RAF-DB: the aligned faces, or else the original photos.
  bool aligned = true;

  /// A table's columns, where their names are not the usual ones.
  std::string path_column{}, label_column{};
  /// The folder or archive that a table's paths start from.
  fs::path root{};
  /// The unit of a table's boxes: "auto", "pixels", "fractions" or "percent". "none" ignores them.
  std::string boxes = "auto";
  /// Which folder of an image's path names its class, counting from 1. 0 is none.
  std::optional<int> class_level{};
  /// Files and folders to leave out, as globs over a name or a path.
  std::vector<std::string> exclude{};
  /// Takes the classes as they are written: a single one, a likely typo, RAF-DB's numbers, or "-1".
  bool keep_classes = false;
  /// A single class is no fault, as for a caller that only transforms the images.
  bool allow_one_class = false;
  /// The images are photos, so folders are albums unless they look like classes.
  bool photos = false;
  /// List the files that version 0.1 did, to resume its shards: RAW files beside their JPEGs, and fewer kinds of video.
  bool lists_as_0_1 = false;

  /// For the passes that read every image.
  int threads = 1;
  std::stop_token stop{};
};

/// What a data set holds and where, with no image decoded.
///
///     const Catalog catalog = read_catalog("ferplus");
///     EntryReader reader;
///     for (const auto& entry : catalog.entries) use(entry.split, entry.record, decode(reader.read(entry)));
struct Catalog {
  struct Entry {
    /// "train", "valid" or "test".
    std::string split = "train";
    /// With no hash yet. A corrected label file gives several entries for one photo, side by side, each with a box.
    /// A file already known to be bad has its status and error.
    Record record{};
    /// The image file, or the archive that holds it. Empty if `pixels` is not.
    fs::path file{};
    /// The name inside that archive. Members are listed in their archive's order.
    std::string member{};
    /// For DecodeOptions.
    int page = 0;
    /// Where the table itself holds them, as fer2013.csv does.
    cv::Mat pixels{};
    /// The member's place among its archive's entries.
    std::size_t position = 0;
    /// A drawn split has all of a group or none of it. Empty is no group.
    std::string group{};
  };

  std::string format{};
  /// Entries may have boxes, from which the faces are to be cropped.
  bool has_boxes = false;
  /// It is what `swaflow label` wrote, perhaps corrected.
  bool is_label_file = false;
  /// The groups are those of the column that `group_by` names.
  bool has_group_column = false;
  /// The files that gave the labels, for messages.
  std::string labels_from{};
  /// Empty if nothing is labelled.
  std::vector<std::string> classes{};
  /// Sentences for the user: how the data was read, and what bears on the results.
  std::vector<std::string> notes{}, warnings{};
  /// Never empty, and the same on every call.
  std::vector<Entry> entries{};
};

/// ferplus, fer2013, rafdb, affectnet, yolo, webdataset, csv, folder.
const std::vector<std::string>& catalog_formats();

/// Reads a folder, an archive or a table. What is ambiguous is an Error that names the option that settles it.
Catalog read_catalog(const fs::path& path, const CatalogOptions& options = {});

/// Whether the data set gives the boxes of its faces. False also where `read_catalog` would fail.
bool has_boxes(const fs::path& path, const CatalogOptions& options = {});

/// Changes with any name, label, split or box, and with any file's size or time.
std::uint64_t fingerprint(const Catalog& catalog);
/// The same with the files' bytes in place of their times, so that it is equal for two copies of a data set.
/// Of a file over 1 MiB it reads that much, evenly spread, and of an archive also its members' sizes and times.
std::uint64_t content_fingerprint(const Catalog& catalog);

}  // namespace swaflow
