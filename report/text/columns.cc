#include "report/text/columns.h"

#include <algorithm>

namespace tally::report {
namespace {

constexpr size_t column_gap = 2;

}  // namespace

size_t text_width(std::string_view text) {
  return std::ranges::count_if(text, [](char c) { return (c & 0xc0) != 0x80; });
}

void Columns::fit(std::span<const std::string> cells) {
  for (size_t i = 0; i < cells.size(); ++i) widths_[i] = std::max(widths_[i], text_width(cells[i]));
}

std::string Columns::format(std::span<const std::string> cells) const {
  std::string line;
  for (size_t i = 0; i < cells.size(); ++i) {
    if (widths_[i] == 0 && cells[i].empty()) continue;
    const size_t padding = widths_[i] - std::min(widths_[i], text_width(cells[i]));
    const size_t before = alignments_[i] == 'r' ? padding : 0;
    line.append(before, ' ').append(cells[i]).append(padding - before + column_gap, ' ');
  }
  line.resize(line.find_last_not_of(' ') + 1);
  return line;
}

size_t Columns::offset(size_t column) const {
  size_t sum = 0;
  for (size_t i = 0; i < column; ++i) sum += widths_[i] == 0 ? 0 : widths_[i] + column_gap;
  return sum;
}

}  // namespace tally::report
