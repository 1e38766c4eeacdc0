#pragma once

#include <set>

#include <swaflow/core/framing.hpp>
#include <swaflow/datasets/layouts/catalog.hpp>
#include <swaflow/datasets/part.hpp>
#include <swaflow/nodes/sample.hpp>
#include <swaflow/pipeline/bind.hpp>

namespace swaflow {

struct ReadDataset {
  using Input = void;
  using Output = ImageFile;

  std::filesystem::path path{};
  std::string format = "auto";
  std::vector<std::string> classes{};
  std::optional<double> valid = 0.1;
  int affectnet_classes = 8;
  std::size_t undersample = 0;
  bool aligned = true;
  bool photos = false;
  std::optional<Part> part{};
  double test = 0;
  std::string group_by{};
  std::size_t limit = 0;
  std::vector<std::string> exclude{};
  std::optional<int> class_level{};
  bool keep_classes = false;
  std::string path_column{}, label_column{};
  std::filesystem::path root{};
  std::string boxes = "auto";
  std::vector<std::string> split{};
  bool shuffle = false;
  int epochs = 1;
  double fps = 2;
  bool videos = true;

  static Schema<ReadDataset> schema();
  [[nodiscard]] std::unique_ptr<Node> make() const;
  [[nodiscard]] CatalogOptions catalog_options() const;
};

/// Metadata, from a source that has listed and checked its inputs before giving any.
struct CatalogInfo {
  /// Of the input at each `Origin::index`.
  std::vector<std::string> splits{};
  /// The names of the inputs that could not be opened then.
  std::set<std::string> unreadable{};
  /// For a part: a hash that is equal for copies of the data set.
  std::string content_hash{};
};

/// Declared by a node that stores a data set, where a single class means that its layout was misread.
struct StoresDataset {};

/// Declared by a node that selects items by their split.
struct ChoosesSplits {};

/// Declared by a node that resumes an output: the `DataInfo::hash` and the framing that it was begun with.
struct EarlierData {
  std::string hash;
  Framing framing;
};

}  // namespace swaflow
