#include <fmt/core.h>

#include <algorithm>
#include <cmath>

#include "core/escape.h"
#include "core/text.h"
#include "virt-checks/output/page.h"

namespace tally::checks {
namespace {

constexpr size_t line_width = 110;

// Breaks `text` at spaces, given that it starts at column `indent`.
std::string wrap_text(std::string_view text, size_t indent) {
  std::string wrapped;
  size_t column = indent;
  for (const std::string_view word : split_words(text)) {
    if (column > indent) {
      const bool fits = column + 1 + word.size() <= std::max(line_width, indent + 40);
      wrapped += fits ? " " : "\n" + std::string(indent, ' ');
      column = fits ? column + 1 : indent;
    }
    wrapped += word;
    column += word.size();
  }
  return wrapped;
}

// A plot as a table whose bars are made of characters.
Page::Table plot_as_table(const Page::Plot& plot, std::string_view block) {
  constexpr double longest_bar = 40;
  double longest = 0;
  for (const Page::Plot::Bar& bar : plot.bars) longest = std::max(longest, bar.length);
  Page::Table table;
  for (const Page::Plot::Bar& bar : plot.bars) {
    std::string drawn;
    for (long i = longest == 0 ? 0 : std::lround(std::ceil(bar.length / longest * longest_bar)); i > 0; --i)
      drawn += block;
    table.rows.push_back({bar.label, bar.value, drawn});
  }
  return table;
}

struct TextSetter {
  const Palette& palette;

  std::string colour(const std::string& cell) const {
    const std::string_view outcome = outcome_in(cell);
    if (outcome == "pass") return palette(Style::green, cell);
    if (outcome == "warn" || outcome == "undetermined") return palette(Style::yellow, cell);
    if (outcome == "fail") return palette(Style::red, cell);
    return outcome == "skip" ? palette(Style::dim, cell) : cell;
  }

  std::string operator()(const Page::Heading& heading) const {
    return "\n" + palette(Style::bold, wrap_text(printable(heading.text), 0)) + "\n";
  }

  std::string operator()(const Page::Paragraph& paragraph) const {
    const std::string text = wrap_text(printable(paragraph.text), 0);
    return "\n" + (paragraph.alarm ? palette(Style::yellow, text) : text) + "\n";
  }

  std::string operator()(const Page::Table& table) const {
    auto rows = table.rows;
    if (!table.headings.empty()) rows.insert(rows.begin(), table.headings);
    std::vector<size_t> widths;
    for (auto& row : rows) {
      widths.resize(std::max(widths.size(), row.size()));
      for (size_t i = 0; i < row.size(); ++i) widths[i] = std::max(widths[i], (row[i] = printable(row[i])).size());
    }
    std::string text;
    for (const auto& row : rows) {
      size_t column = 0;
      for (size_t i = 0; i < row.size(); ++i) {
        const std::string padding(widths[i] - row[i].size(), ' ');
        if (i >= table.first_number) {
          text += "  " + padding + row[i];
        } else {
          text += "  " + (i + 1 == row.size() ? colour(wrap_text(row[i], column + 2)) : colour(row[i]) + padding);
        }
        column += 2 + widths[i];
      }
      text.erase(text.find_last_not_of(' ') + 1);
      text += '\n';
    }
    return text;
  }

  std::string operator()(const Page::Plot& plot) const {
    return plot.repeats_table ? "" : (*this)(Page::Heading{plot.caption}) + (*this)(plot_as_table(plot, "#"));
  }
};

struct MarkdownSetter {
  std::string operator()(const Page::Heading& heading) const { return "\n### " + escape_markdown(heading.text) + "\n"; }

  std::string operator()(const Page::Paragraph& paragraph) const {
    return fmt::format(fmt::runtime(paragraph.alarm ? "\n> **{}**\n" : "\n{}\n"), escape_markdown(paragraph.text));
  }

  std::string operator()(const Page::Table& table) const {
    if (table.rows.empty()) return {};
    const auto line = [](const std::vector<std::string>& cells) {
      std::string text = "|";
      for (const std::string& cell : cells) {
        text += fmt::format(fmt::runtime(outcome_in(cell) == "fail" ? " **{}** |" : " {} |"), escape_markdown(cell));
      }
      return text + "\n";
    };
    std::vector<std::string> headings = table.headings;
    headings.resize(table.rows.front().size());
    std::string text = "\n" + line(headings) + "|";
    for (size_t i = 0; i < headings.size(); ++i) text += i >= table.first_number ? "--:|" : "---|";
    text += '\n';
    for (const auto& row : table.rows) text += line(row);
    return text;
  }

  std::string operator()(const Page::Plot& plot) const {
    return plot.repeats_table ? "" : (*this)(Page::Heading{plot.caption}) + (*this)(plot_as_table(plot, "█"));
  }
};

}  // namespace

std::string set_as_text(const Page& page, const Palette& palette) {
  std::string text = palette(Style::bold, printable(page.title)) + "\n";
  for (const auto& block : page.blocks) text += std::visit(TextSetter{palette}, block);
  return text;
}

std::string set_as_markdown(const Page& page) {
  std::string text = "## " + escape_markdown(page.title) + "\n";
  for (const auto& block : page.blocks) text += std::visit(MarkdownSetter{}, block);
  return text;
}

}  // namespace tally::checks
