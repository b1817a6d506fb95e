// The documents as text for a terminal.
#pragma once

#include "core/terminal.h"
#include "report/annotate/documents.h"

namespace tally::annotate {

struct TextOptions {
  enum class View { mixed, source, assembly };
  enum class Hints { hot, all, none };

  View view = View::mixed;
  Hints hints = Hints::hot;
  bool relative_addresses = false;
  bool show_bytes = false;
  size_t lead_event = 0;  // the one that percentages and heat are of
  Palette palette;
};

std::string to_text(const Annotation& annotation, const TextOptions& options);
std::string to_text(const Inspection& inspection, const TextOptions& options);
std::string to_text(const SymbolLists& lists, const TextOptions& options);

// The instructions or source lines of one function, with a column for each figure.
std::string code_text(const Listing& listing, std::span<const AnnotatedEvent> events, const TextOptions& options);
// "1,200", or "1.200 ms".
std::string amount_text(uint64_t value, trace::Unit unit);

// Rows of cells that are aligned right, each followed by free text.
class TextRows {
 public:
  void add(std::vector<std::string> cells, std::string text) { rows_.push_back({std::move(cells), std::move(text)}); }
  std::string to_string() const;

 private:
  struct Row {
    std::vector<std::string> cells;
    std::string text;
  };

  std::vector<Row> rows_;
};

}  // namespace tally::annotate
