#include <swaflow/review/search.hpp>

#include <algorithm>

#include <swaflow/datasets/labels/rows.hpp>
#include <swaflow/datasets/tables/words.hpp>
#include <swaflow/review/order.hpp>

namespace swaflow::review {
namespace {

std::vector<bool> photos_with(const FaceTable& table, const std::string& part) {
  std::vector<bool> found(table.photos.size(), true);
  if (part.empty()) return found;
  // Folding every path by Unicode's rules is much slower, and an ASCII search does not need it.
  const auto fold = is_ascii(part) ? detail::lowered : detail::folded;
  const std::string wanted = fold(part);
  for (std::size_t photo = 0; photo < found.size(); ++photo) {
    found[photo] = fold(table.photos[photo]).find(wanted) != std::string::npos;
  }
  return found;
}

bool has_confidence_in(const Face& face, const Query& query) {
  if (!query.confidence_from && !query.confidence_below) return true;
  return face.confidence && face.confidence >= query.confidence_from &&
         (!query.confidence_below || face.confidence < query.confidence_below);
}

}  // namespace

Search::Search(const Review& review)
    : review_(review),
      least_certain_(by_uncertainty(review.table())),
      most_certain_(least_certain_),
      suggested_(suggested_order(review.table(), least_certain_)),
      copies_(near_copies(review.table())) {
  const auto has_confidence = [&](FaceId id) { return review.table().faces[id].confidence.has_value(); };
  std::reverse(most_certain_.begin(), std::ranges::partition_point(most_certain_, has_confidence));
}

bool Search::is_shown(FaceId id, const ReviewedFace& face, const Query& query) const {
  switch (query.show) {
    case Query::Show::faces: return face.row.status == 0 || (face.verdict != Verdict::unreviewed && !face.box.empty());
    case Query::Show::status: return face.row.status == query.status;
    case Query::Show::likely_wrong: return is_likely_wrong(face.row);
    case Query::Show::near_copies: return face.row.copies > 0;
    case Query::Show::differences: {
      const int other = comparison && id < comparison->guesses.size() ? comparison->guesses[id].label : no_class;
      const std::pair labels(face.row.label, other);
      return other != no_class && other != face.row.label && labels == query.difference.value_or(labels);
    }
    case Query::Show::track: {
      const Face& given = review_.face(query.face).row;
      const auto video_of = [&](const Face& row) { return split_frame(review_.table().photos[row.photo]).file; };
      return face.row.track >= 0 && face.row.track == given.track && video_of(face.row) == video_of(given);
    }
    case Query::Show::everything: break;
  }
  return true;
}

/// In the table's order, which is several times quicker than any other.
std::vector<bool> Search::matches(const Query& query) const {
  const std::vector<bool> photos = photos_with(review_.table(), query.path);
  std::vector<bool> found(review_.table().faces.size());
  for (FaceId id = 0; id < found.size(); ++id) {
    const ReviewedFace face = review_.face(id);
    const bool is_reviewed = face.verdict != Verdict::unreviewed;
    found[id] = photos[face.row.photo] && review_.is_listed(id) && is_shown(id, face, query) &&
                face.label == query.label.value_or(face.label) && is_reviewed == query.reviewed.value_or(is_reviewed) &&
                has_confidence_in(face.row, query);
  }
  return found;
}

Page Search::find(const Query& query) const {
  std::span<const FaceId> order;
  const bool is_by_copies = query.order == Query::Order::suggested && query.show == Query::Show::near_copies;
  if (query.order == Query::Order::suggested) order = is_by_copies ? copies_ : suggested_;
  if (query.order == Query::Order::least_certain) order = least_certain_;
  if (query.order == Query::Order::most_certain) order = most_certain_;
  const std::vector<bool> found = matches(query);
  // Faces that have been drawn since come last.
  const std::size_t end = is_by_copies ? order.size() : found.size();
  Page page;
  for (std::size_t place = 0; place < end; ++place) {
    const FaceId id = place < order.size() ? order[place] : place;
    if (!found[id]) continue;
    ++page.total;
    if (place < query.start) {
      ++page.before;
    } else if (page.faces.size() < query.count) {
      page.faces.push_back(id);
    } else if (!page.next) {
      page.next = place;
    }
  }
  return page;
}

std::vector<FaceId> Search::copies_of(FaceId id) const {
  const auto group = [&](FaceId face) { return review_.table().faces[face].copies; };
  const auto copies = std::ranges::equal_range(copies_, review_.face(id).row.copies, {}, group);
  return {copies.begin(), copies.end()};
}

}  // namespace swaflow::review
