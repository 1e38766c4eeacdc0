#pragma once

#include <swaflow/review/match.hpp>
#include <swaflow/review/review.hpp>

namespace swaflow::review {

struct Query {
  enum class Order : std::uint8_t { suggested, least_certain, most_certain, path };
  enum class Show : std::uint8_t { faces, status, likely_wrong, near_copies, differences, everything, track };

  Order order = Order::suggested;
  Show show = Show::faces;
  /// For Show::status.
  int status = 0;
  /// For Show::differences: only faces with this label in the table, and that in the other file.
  std::optional<std::pair<int, int>> difference{};
  /// For Show::track: one of its faces.
  FaceId face = 0;
  /// A person's label counts where there is one.
  std::optional<int> label{};
  std::optional<bool> reviewed{};
  /// Faces without a confidence pass only if both are unset.
  std::optional<float> confidence_from{}, confidence_below{};
  /// A part of the path, in any letter case.
  std::string path{};

  /// 0, or the `next` of an earlier page. Reviewing faces does not move it.
  std::size_t start = 0;
  std::size_t count = 60;
};

struct Page {
  std::vector<FaceId> faces{};
  /// All that match, and those of them that come before this page.
  std::size_t total = 0, before = 0;
  std::optional<std::size_t> next{};
};

/// Filters and orders the faces of a review, which must outlive it. The orders are fixed when it is made.
class Search {
 public:
  explicit Search(const Review& review);

  [[nodiscard]] Page find(const Query& query) const;
  /// The face with its near copies, if it has any.
  [[nodiscard]] std::vector<FaceId> copies_of(FaceId id) const;

  /// For Show::differences.
  std::optional<Comparison> comparison;

 private:
  [[nodiscard]] bool is_shown(FaceId id, const ReviewedFace& face, const Query& query) const;
  [[nodiscard]] std::vector<bool> matches(const Query& query) const;

  const Review& review_;
  std::vector<FaceId> least_certain_, most_certain_, suggested_, copies_;
};

}  // namespace swaflow::review
