#pragma once

#include <swaflow/datasets/classes.hpp>
#include <swaflow/datasets/layouts/source.hpp>
#include <swaflow/datasets/storage/file_type.hpp>
#include <swaflow/datasets/tables/words.hpp>

namespace swaflow::detail {

// One reader for each layout. It gives nothing if the source is not in that layout.
std::optional<Catalog> read_parquet(const Source& source, const CatalogOptions& options);
std::optional<Catalog> read_ferplus(const Source& source, const CatalogOptions& options);
std::optional<Catalog> read_fer2013(const Source& source, const CatalogOptions& options);
std::optional<Catalog> read_rafdb(const Source& source, const CatalogOptions& options);
std::optional<Catalog> read_affectnet(const Source& source, const CatalogOptions& options);
std::optional<Catalog> read_yolo(const Source& source, const CatalogOptions& options);
std::optional<Catalog> read_webdataset(const Source& source, const CatalogOptions& options);
std::optional<Catalog> read_manifests(const Source& source, const CatalogOptions& options);
std::optional<Catalog> read_class_folders(const Source& source, const CatalogOptions& options);

/// The source was read, and what it holds is wrong or ambiguous. Another layout may still fit it.
struct LayoutError : Error {
  using Error::Error;
};

/// The usual names of a label's column or key, the most telling first, as `plain_name` gives them.
inline constexpr std::string_view label_names =
    "label emotion expression class classname labelname emotionlabel labels category cls target classid labelid";
inline constexpr std::string_view person_names =
    "person personid subject subjectid participant participantid identity actor actorid";
/// The column that the user named, or else the one with the first of the `usual` names.
std::optional<std::size_t> find_column(const CsvReader::Row& header, const std::string& given, std::string_view usual);

bool has_parquet_images(const Source& source);

/// The classes in the order of each data set's own numbers.
const std::vector<std::string>& rafdb_classes();
const std::vector<std::string>& affectnet_classes();
/// Whether these are RAF-DB's aligned images under its class numbers.
bool has_rafdb_names(const Catalog& catalog);

/// Sets the votes and the majority label from FERPlus's ten columns, the first of which is `column`.
void read_votes(const CsvReader& csv, std::size_t column, Record& record);

/// A label as a table or a side-car file has it. Empty for a mark such as "NA" or "-1".
std::string label_from(std::string_view cell, const CatalogOptions& options);
/// Sets the classes and each entry's label from one class name an entry. An empty name is no label.
void assign_labels(Catalog& catalog, const std::vector<std::string>& names);
/// Gives numbered classes their names, where the options or the files' names tell them.
void name_numbered_classes(Catalog& catalog, const CatalogOptions& options);
/// Refuses classes that suggest a misreading or a slip.
void check_classes(const Catalog& catalog, const fs::path& path, bool allow_one);

/// For each of the source's images, the split that its folders or its name give, or nothing.
std::vector<std::string> splits_of(const Source& source);
/// The last split that a folder or the file's name mentions.
std::optional<std::string> split_in_path(const std::string& path);

/// Keeps `limit` images, if that is not 0: from each class of each split in proportion, and one of each first.
void apply_limit(Catalog& catalog, const CatalogOptions& options);
/// Applies `limit`, draws test and valid, and undersamples.
void draw_splits(Catalog& catalog, const CatalogOptions& options);

}  // namespace swaflow::detail
