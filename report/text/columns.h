#pragma once

#include <span>
#include <string>
#include <vector>

namespace tally::report {

// Aligns the cells of a table that is never whole in memory: fit() every line first, then format() each.
class Columns {
 public:
  // A letter for each column: l or r for its alignment.
  explicit Columns(std::string alignments) : alignments_(std::move(alignments)), widths_(alignments_.size()) {}

  void fit(std::span<const std::string> cells);
  // Columns with nothing in them take no room.
  std::string format(std::span<const std::string> cells) const;
  // Where a column starts in a line.
  size_t offset(size_t column) const;
  void widen(size_t column, size_t by) { widths_[column] += by; }

 private:
  std::string alignments_;
  std::vector<size_t> widths_;
};

// In characters, of valid UTF-8.
size_t text_width(std::string_view text);

}  // namespace tally::report
