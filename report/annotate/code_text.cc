#include <algorithm>
#include <cmath>

#include "core/escape.h"
#include "core/files.h"
#include "core/symbols/elf/elf_file.h"
#include "core/symbols/names.h"
#include "core/text.h"
#include "report/annotate/arrows.h"
#include "report/annotate/text.h"
#include "report/model/figures.h"

namespace tally::annotate {
namespace {

constexpr int heat_bar_width = 5;
constexpr size_t tab_width = 4;

std::string source_text(std::string_view line) {
  std::string expanded;
  for (const char c : line) {
    if (c == '\t') {
      expanded.append(tab_width - expanded.size() % tab_width, ' ');
    } else {
      expanded += c;
    }
  }
  return printable(expanded);
}

std::string percent_text(uint64_t part, uint64_t whole) {
  const double percent = report::percent(part, whole);
  return percent < 0.005 ? "<0.01%" : fmt::format("{:.2f}%", percent);
}

class CodePrinter {
 public:
  CodePrinter(const Listing& listing, std::span<const AnnotatedEvent> events, const TextOptions& options)
      : listing_(listing), events_(events), options_(options), arrows_(listing.instructions) {
    for (const ListedInstruction& listed : listing.instructions) {
      show_called_ = show_called_ || (!listed.called.empty() && listed.called[options.lead_event] != 0);
      show_runs_ = show_runs_ || listed.executions;
      show_taken_ = show_taken_ || listed.not_taken();
    }
  }

  std::string print() {
    if (options_.view == TextOptions::View::source && !listing_.sources.empty()) {
      add_heading({"Line"});
      for (const SourceExcerpt& source : listing_.sources) add_source(source);
      return rows_.to_string();
    }
    std::vector<std::string> titles;
    if (show_runs_) titles.emplace_back("Runs");
    if (show_taken_) titles.insert(titles.end(), {"Taken", "Not taken"});
    titles.emplace_back("Address");
    add_heading(titles);
    for (size_t i = 0; i < listing_.instructions.size(); ++i) {
      if (options_.view == TextOptions::View::mixed) add_places(i);
      add_instruction(i);
      add_hints(i);
    }
    return rows_.to_string();
  }

 private:
  void add_heading(const std::vector<std::string>& titles) {
    if (events_.empty()) return;
    std::vector<std::string> cells = {"Self"};
    for (const AnnotatedEvent& event : events_) cells.push_back(printable(event.name));
    if (show_called_) cells.emplace_back("Called");
    cells.insert(cells.end(), titles.begin(), titles.end());
    rows_.add(std::move(cells), "");
  }

  // Heat is relative to the function, so that its hot lines stand out however small it is.
  double share(const Costs& self) const {
    return events_.empty() ? 0 : report::percent(self[options_.lead_event], listing_.self[options_.lead_event]);
  }

  std::vector<std::string> cost_cells(const Costs& self, const Costs& called) const {
    if (events_.empty()) return {};
    const size_t lead = options_.lead_event;
    const auto cell = [&](uint64_t value, size_t event) {
      return value != 0 ? amount_text(value, events_[event].unit) : "";
    };
    std::vector<std::string> cells = {self[lead] != 0 ? percent_text(self[lead], events_[lead].total) : ""};
    for (size_t event = 0; event < events_.size(); ++event) cells.push_back(cell(self[event], event));
    if (show_called_) cells.push_back(cell(called[lead], lead));
    return cells;
  }

  std::string heated(double percent, const std::string& text) const {
    if (percent < 1) return text;
    return options_.palette(percent >= 10 ? Style::red : Style::yellow, text);
  }

  // The square root keeps small shares visible.
  std::string heat_bar(double percent) const {
    if (events_.empty()) return {};
    const auto filled = static_cast<int>(std::lround(std::sqrt(percent / 100) * heat_bar_width));
    std::string bar;
    for (int i = 0; i < heat_bar_width; ++i) bar += i < filled ? "█" : " ";
    return heated(percent, bar) + " ";
  }

  void add_source(const SourceExcerpt& source) {
    rows_.add({}, heat_bar(0) + options_.palette(Style::cyan, printable(source.found.value_or(source.path))));
    for (size_t i = 0; i < source.lines.size(); ++i) {
      const SourceLine& line = source.lines[i];
      if (i > 0 && line.number != source.lines[i - 1].number + 1 && source.found) rows_.add({}, heat_bar(0) + "...");
      std::vector<std::string> cells = cost_cells(line.self, line.called);
      cells.push_back(std::to_string(line.number));
      const double percent = share(line.self);
      rows_.add(std::move(cells), heat_bar(percent) + heated(percent, source_text(line.text.value_or(""))));
    }
  }

  std::string text_at(const Place& place) const {
    const auto source = std::ranges::find(listing_.sources, place.file, &SourceExcerpt::path);
    if (source == listing_.sources.end()) return {};
    const auto line = std::ranges::lower_bound(source->lines, place.line, {}, &SourceLine::number);
    return line != source->lines.end() && line->text ? source_text(trim(*line->text)) : "";
  }

  // The source lines that change at this instruction, outermost first.
  void add_places(size_t index) {
    const std::vector<Place>& frames = listing_.instructions[index].frames;
    if (frames.empty() || frames.front().line == 0) return;
    size_t depth = 0;
    if (shown_places_ != nullptr) {
      if (*shown_places_ == frames) return;
      depth = std::mismatch(frames.rbegin(), frames.rend() - 1, shown_places_->rbegin(), shown_places_->rend()).first -
              frames.rbegin();
    }
    shown_places_ = &frames;
    for (; depth < frames.size(); ++depth) {
      const Place& place = frames[frames.size() - 1 - depth];
      std::string label = fmt::format("{:{}}{}:{}", "", 2 * depth, printable(base_name(place.file)), place.line);
      if (depth > 0) label += fmt::format(" (inlined {})", printable(symbols::plain_name(place.function)));
      rows_.add({}, heat_bar(0) + arrows_.above(index) + options_.palette(Style::cyan, label) + "  " + text_at(place));
    }
  }

  std::string address_text(Vaddr address) const {
    return options_.relative_addresses ? fmt::format("+{:#x}", address - listing_.address) : hex({address});
  }

  std::string instruction_text(const ListedInstruction& listed) const {
    const Instruction& code = listed.code;
    std::string operands = code.operands;
    const bool stays_inside = code.target && code.flow != Flow::call && *code.target - listing_.address < listing_.size;
    if (stays_inside) {
      const size_t space = operands.rfind(' ');
      operands = operands.substr(0, space == std::string::npos ? 0 : space + 1) + address_text(*code.target);
    }
    std::string text = fmt::format("{:7} {}", code.mnemonic, operands);
    if (!stays_inside && !listed.symbol.empty()) text += fmt::format("  <{}>", printable(listed.symbol));
    if (options_.show_bytes) text = fmt::format("{:20} {}", symbols::hex_bytes(code.bytes), text);
    return text;
  }

  void add_instruction(size_t index) {
    const ListedInstruction& listed = listing_.instructions[index];
    std::vector<std::string> cells = cost_cells(listed.self, listed.called);
    if (show_runs_) cells.push_back(listed.executions != 0 ? group_digits(*listed.executions) : "");
    if (const auto not_taken = listed.not_taken()) {
      cells.insert(cells.end(), {group_digits(listed.taken.value_or(0)), group_digits(*not_taken)});
    } else if (show_taken_) {
      cells.resize(cells.size() + 2);
    }
    cells.push_back(address_text(listed.code.address));
    const double percent = share(listed.self);
    const bool under_source = options_.view == TextOptions::View::mixed && !listing_.sources.empty();
    rows_.add(std::move(cells), heat_bar(percent) + arrows_.beside(index) + (under_source ? "    " : "") +
                                    heated(percent, instruction_text(listed)));
  }

  void add_hints(size_t index) {
    const ListedInstruction& listed = listing_.instructions[index];
    if (options_.hints == TextOptions::Hints::none || (options_.hints == TextOptions::Hints::hot && !listed.hot))
      return;
    for (const Hint& hint : listed.hints) {
      rows_.add({},
                heat_bar(0) + arrows_.above(index + 1) + options_.palette(Style::green, "      ^ hint: " + hint.text));
    }
  }

  const Listing& listing_;
  std::span<const AnnotatedEvent> events_;
  const TextOptions& options_;
  Arrows arrows_;
  TextRows rows_;
  const std::vector<Place>* shown_places_ = nullptr;
  bool show_called_ = false;
  bool show_runs_ = false;
  bool show_taken_ = false;
};

}  // namespace

std::string code_text(const Listing& listing, std::span<const AnnotatedEvent> events, const TextOptions& options) {
  return CodePrinter(listing, events, options).print();
}

}  // namespace tally::annotate
