// A report as headings, paragraphs, tables and plots, which can then be set as text, Markdown or HTML. Every string in
// it is plain text, and is escaped on the way out.
#pragma once

#include <string>
#include <variant>
#include <vector>

#include "core/terminal.h"

namespace tally::checks {

struct Page {
  struct Heading {
    std::string text;
  };
  struct Paragraph {
    std::string text;
    bool alarm = false;
  };
  // A cell that is a status or a verdict, alone or before a colon, is coloured. In text, the last column wraps.
  struct Table {
    std::vector<std::string> headings;  // none for a list of labelled values
    std::vector<std::vector<std::string>> rows;
    size_t first_number = SIZE_MAX;  // columns from this one on are aligned to the right
  };
  struct Plot {
    struct Bar {
      std::string label;
      double length = 0;
      std::string value;
      bool bad = false;
    };
    std::string caption;
    std::vector<Bar> bars;
    bool repeats_table = false;  // so only HTML shows it
  };

  std::string title;
  std::vector<std::variant<Heading, Paragraph, Table, Plot>> blocks;
};

// "fail" for "fail" and "fail: no-pmu"; empty for a cell that is no status or verdict.
inline std::string_view outcome_in(std::string_view cell) {
  for (const std::string_view outcome : {"pass", "warn", "fail", "skip", "undetermined"}) {
    if (cell.substr(0, cell.find(':')) == outcome) return outcome;
  }
  return {};
}

std::string set_as_text(const Page& page, const Palette& palette);
std::string set_as_markdown(const Page& page);
// One file, with no scripts and no links.
std::string set_as_html(const Page& page);

}  // namespace tally::checks
