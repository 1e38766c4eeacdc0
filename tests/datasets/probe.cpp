// datasets_probe decode FILE...    for each page, a line "ok height width channels" and the pixels, or a bad status
// datasets_probe walk INPUT...     a CSV row an entry; SKIP=N skips the names of the first N
// datasets_probe shares ARCHIVE... a CSV row of entries' names when it reads every member, and one for each of 3 parts
// datasets_probe catalog SOURCE    a CSV row an entry: name, split, class, image width, box x and width
// datasets_probe frames VIDEO FPS...    a CSV row a frame at each rate: the rate, time, status and a hash
// datasets_probe pack SOURCE OUT LIST...    packs the test split, and prints the size of each subset
#include <iostream>
#include <set>

#include <swaflow/datasets/codecs/decode.hpp>
#include <swaflow/datasets/layouts/catalog.hpp>
#include <swaflow/datasets/layouts/subsets.hpp>
#include <swaflow/datasets/part.hpp>
#include <swaflow/datasets/storage/path_text.hpp>
#include <swaflow/datasets/storage/walker.hpp>
#include <swaflow/datasets/tables/csv.hpp>
#include <swaflow/datasets/video/video.hpp>

namespace {

using namespace swaflow;

void print_pages(const std::string& path) {
  try {
    const auto bytes = read_image_file(path);
    const auto header = read_header(bytes);
    for (int page = 0; page < header.pages; ++page) {
      const cv::Mat pixels = decode(bytes, {.page = page}).pixels;
      if (page == 0 && pixels.size() != header.size) throw Error(path, ": the header gives another size");
      std::cout << "ok " << pixels.rows << ' ' << pixels.cols << ' ' << pixels.channels() << '\n';
      std::cout.write(pixels.ptr<char>(), std::streamsize(pixels.total() * pixels.channels()));
    }
  } catch (const BadItem& bad) {
    std::cout << bad.status() << ' ' << escape_bytes(bad.what()) << '\n';
  }
  std::cout << '\n';
}

void print_walk(const std::vector<std::string>& inputs) {
  std::set<std::string> done;
  if (const char* count = std::getenv("SKIP")) {
    for (Walker first(inputs); done.size() < std::stoul(count);) done.insert(first.next().value().name);
  }
  Walker walker(inputs, {.max_bytes = 1 << 20, .skip = [&](const std::string& name) { return done.contains(name); }});
  while (auto entry = walker.next()) {
    std::string outcome;
    try {
      outcome = cat("ok,", decode(read_entry(*entry)).size.width);
    } catch (const BadItem& bad) {
      outcome = cat(bad.status(), ",", csv_field(escape_bytes(bad.what())));
    }
    std::cout << csv_field(escape_path(entry->name)) << ',' << outcome << '\n';
  }
}

void print_shares(const std::string& archive) {
  for (const Part part : {Part{0, 1}, Part{0, 3}, Part{1, 3}, Part{2, 3}}) {
    Walker walker({archive}, {.wants_member = [&](const WalkEntry& member) { return part.owns(member.name); }});
    while (const auto entry = walker.next()) std::cout << csv_field(escape_path(entry->name)) << ',';
    std::cout << '\n';
  }
}

void print_catalog(const std::string& source) {
  const auto catalog = read_catalog(source, {.valid_fraction = 0});
  MemberReader members;
  for (const auto& [split, record, file, member, page, pixels, position, group] : catalog.entries) {
    const auto bytes = file.empty() ? "" : member.empty() ? read_image_file(file) : members.read(file, member);
    const auto image = file.empty() ? pixels : decode(bytes, {.page = page}).pixels;
    std::cout << csv_field(escape_path(record.name)) << ',' << split << ','
              << csv_field(record.label < 0 ? "" : catalog.classes[record.label]) << ',' << image.cols << ','
              << record.box.x << ',' << record.box.width << '\n';
  }
}

void print_frames(const std::vector<std::string>& words) {
  for (const std::string& fps : std::span(words).subspan(1)) {
    const auto video = open_video(words[0], {.fps = std::stod(fps)});
    while (const auto clip = video->next_clip()) {
      clip->decode([&](const VideoFrame& frame) {
        const std::uint64_t hash = frame.pixels.empty() ? 0 : hash_pixels(frame.pixels);
        std::cout << fps << ',' << frame.time << ',' << frame.status << ',' << hash << '\n';
      });
    }
  }
}

void pack_test_split(const std::vector<std::string>& paths) {
  const auto catalog = read_catalog(paths[0]);
  ShardWriter writer(paths[1], {.classes = catalog.classes});
  for (const auto& entry : catalog.entries) {
    if (entry.split != "test") continue;
    writer.add(entry.record, entry.file.empty() ? entry.pixels : decode(read_image_file(entry.file)).pixels);
  }
  writer.finish();
  for (std::size_t i = 2; i < paths.size(); ++i)
    std::cout << read_subset(paths[i], ShardSet(paths[1])).rows.size() << '\n';
}

}  // namespace

int main(int count, char** words) try {
  const std::string command = words[1];
  const std::vector<std::string> paths(words + 2, words + count);
  if (command == "walk") print_walk(paths);
  if (command == "frames") print_frames(paths);
  if (command == "pack") pack_test_split(paths);
  for (const auto& path : paths) {
    if (command == "decode") print_pages(path);
    if (command == "shares") print_shares(path);
    if (command == "catalog") print_catalog(path);
  }
} catch (const Error& error) {
  std::cerr << error.what() << '\n';
  return 1;
}
