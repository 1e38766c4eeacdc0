#include <swaflow/datasets/labels/compact.hpp>

#include <fcntl.h>

#include <unordered_map>

#include <swaflow/datasets/labels/record.hpp>
#include <swaflow/datasets/labels/rows.hpp>
#include <swaflow/datasets/storage/path_text.hpp>

namespace swaflow {
namespace {

constexpr std::uint64_t names_shown = 10;

struct Place {
  std::uint64_t in_file = 0;
  /// A part's "at", by which parts are merged.
  std::uint64_t in_job = 0;
};

struct Piece {
  LabelReader::Extent line, rows;
  Place place;
  std::uint64_t checksum;
  bool is_ascii, is_retry;
  /// It is a later clip of a video that has been labelled again.
  bool is_superseded = false;
};

std::string read_extent(const File& file, LabelReader::Extent extent) {
  std::string text(extent.end - extent.start, 0);
  file.read_at(extent.start, std::as_writable_bytes(std::span(text)));
  return text;
}

fs::path free_name_beside(const fs::path& path) {
  for (int number = 1;; ++number) {
    fs::path kept = path.parent_path() / cat(path.stem(), ".kept-", number, path.extension());
    if (!fs::exists(kept)) return kept;
  }
}

/// Sorts a file's pieces into those that stay, in their new order, and those that are outdated.
class Sorter {
 public:
  explicit Sorter(const Compaction& compaction) : compaction_(compaction) {}

  void add(const LabelReader& reader) {
    const Json& entry = reader.entry();
    Piece piece{reader.line_extent(),
                reader.piece_extent(),
                {reader.line_extent().start, entry.value<std::uint64_t>("at", 0)},
                entry.at("sum"),
                is_ascii(reader.piece()),
                false};
    if (entry.contains("origin")) {
      first_entry = entry;
      header = reader.piece();
      return;
    }
    if (!entry.contains("input")) return current.push_back(piece);

    const std::string name = input_in(entry);
    const std::uint64_t key = hash_text(name);
    piece.is_retry = compaction_.is_retry(reader);
    if (entry.value("clip", 0) > 0 && slots_.contains(key)) return add_later_clip(piece, key);
    if (compaction_.is_obsolete(name)) {
      if (!vacated_.emplace(key, piece.place).second && entry.contains("clip")) return outdated.push_back(piece);
      return retire(piece, name);
    }
    if (entry.contains("replaces") && slots_.contains(key)) {
      Piece& old = current[slots_.at(key)];
      if (old.checksum != piece.checksum || later_clips_.contains(key)) retire(old, name);
      retire_later_clips(key);
      piece.place = old.place;
      old = piece;
      return;
    }
    if (compaction_.replaced.contains(key) || entry.contains("tracks")) slots_.emplace(key, current.size());
    piece.place = vacated_above(name).value_or(piece.place);
    current.push_back(piece);
  }

  Json first_entry;
  std::string header;
  std::vector<Piece> current, outdated;
  NameSample outdated_inputs;

 private:
  void add_later_clip(Piece piece, std::uint64_t key) {
    piece.place = current[slots_.at(key)].place;
    if (compaction_.replaced.contains(key)) later_clips_[key].push_back(current.size());
    current.push_back(piece);
  }

  void retire_later_clips(std::uint64_t key) {
    for (const std::size_t slot : later_clips_[key]) {
      outdated.push_back(current[slot]);
      current[slot].is_superseded = true;
    }
    later_clips_.erase(key);
  }

  void retire(const Piece& piece, const std::string& name) {
    if (piece.is_retry) return;
    outdated.push_back(piece);
    outdated_inputs.add(name);
  }

  [[nodiscard]] std::optional<Place> vacated_above(std::string_view name) const {
    for (auto slash = name.find('/'); slash != std::string_view::npos; slash = name.find('/', slash + 1)) {
      for (const std::string_view folder : {name.substr(0, slash), name.substr(0, slash + 1)}) {
        if (const auto found = vacated_.find(hash_text(folder)); found != vacated_.end()) return found->second;
      }
    }
    return {};
  }

  const Compaction& compaction_;
  /// By the hash of a name: where in `current` a replaced input or a video begins, where a replaced video's other clips
  /// are, and where an obsolete input was.
  std::unordered_map<std::uint64_t, std::size_t> slots_;
  std::unordered_map<std::uint64_t, std::vector<std::size_t>> later_clips_;
  std::unordered_map<std::uint64_t, Place> vacated_;
};

std::string header_for(std::string header, const std::vector<Piece>& pieces) {
  if (header.starts_with(byte_order_mark)) header.erase(0, byte_order_mark.size());
  const bool is_plain = header.empty() || (is_ascii(header) && std::ranges::all_of(pieces, &Piece::is_ascii));
  return is_plain ? header : cat(byte_order_mark, header);
}

}  // namespace

void NameSample::add(const std::string& name) {
  ++count;
  if (count <= names_shown) names.push_back(escape_bytes(name));
}

std::string NameSample::text() const { return cat("(", count, "): ", join(names), count > names_shown ? ", ..." : ""); }

// Without the colon, `unescape_path` would take the "./" off "./=a".
std::string journal_name(const std::string& name) { return escape_bytes(":" + name); }
std::string input_in(const Json& entry) { return unescape_path(entry.at("input").get<std::string>()).substr(1); }

OutdatedRows compact(LabelFile& file, const Compaction& compaction) {
  Sorter sorter(compaction);
  if (!file.replay([&](const LabelReader& reader) { sorter.add(reader); })) {
    throw Error(file.path(), " was edited during the run. ", overwrite_advice, " and keep it.");
  }
  std::erase_if(sorter.current, [](const Piece& piece) { return piece.is_superseded; });
  std::ranges::stable_sort(sorter.current, {}, [](const Piece& piece) { return piece.place.in_file; });

  const File rows(file.path(), O_RDONLY);
  const File journal(with_suffix(file.path(), ".journal"), O_RDONLY);
  LabelDraft draft(file.path());
  draft.add(sorter.first_entry, header_for(sorter.header, sorter.current));
  for (const Piece& piece : sorter.current) {
    Json entry = Json::parse(read_extent(journal, piece.line));
    entry.erase("replaces");
    if (entry.contains("at")) entry["at"] = piece.place.in_job;
    draft.add(std::move(entry), read_extent(rows, piece.rows));
  }

  OutdatedRows outdated{sorter.outdated_inputs};
  if (!sorter.outdated.empty()) {
    outdated.kept = free_name_beside(file.path());
    BufferedDraft kept(outdated.kept);
    kept.add(header_for(sorter.header, sorter.outdated));
    for (const Piece& piece : sorter.outdated) kept.add(read_extent(rows, piece.rows));
    kept.commit();
  }
  file.replace(draft);
  return outdated;
}

}  // namespace swaflow
