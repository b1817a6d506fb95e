#include "report/diff/diff_text.h"

#include <fmt/core.h>

#include <algorithm>
#include <cmath>
#include <span>

#include "core/escape.h"
#include "core/symbols/names.h"
#include "core/text.h"

namespace tally::report::diff {
namespace {

constexpr size_t parts_shown = 3;
constexpr size_t regions_shown = 3;

struct ChangeRow {
  Change change;
  std::string label;
  bool is_part = false;  // of the row above
};

struct ChangeTable {
  std::string heading;
  std::vector<ChangeRow> rows;
  std::string remainder;  // what was cut
};

std::string signed_digits(Change change) {
  return (change.delta() > 0 ? "+" : change.delta() < 0 ? "-" : "") + group_digits(change.magnitude());
}

// With its arguments, a template of the C++ library can fill several lines of a log.
std::string brief_name(const std::string& function) {
  constexpr size_t longest_name = 100;
  const std::string plain = function.size() > longest_name ? symbols::plain_name(function) : "";
  return plain.empty() || (!function.ends_with(')') && !function.ends_with(" const")) ? function : plain + "(...)";
}

std::string label_of(const RegionChange& region) {
  return region.name + (region.exceeds_limit ? " (over the limit)" : "");
}

std::string label_of(const FunctionChange& function) {
  return brief_name(function.function) + (function.module.empty() ? "" : fmt::format(" ({})", function.module));
}

std::string label_of(const LineChange& line) {
  const Place& place = line.place;
  if (place.function == outside_the_project) return place.function;
  if (place.line == 0) return "no line in " + brief_name(place.function);
  return fmt::format("{}:{} in {}{}", place.file, place.line, brief_name(place.function),
                     line.moved_from ? fmt::format(" (was line {})", *line.moved_from) : "");
}

void add_parts(const LineChange& line, ChangeTable& table) {
  if (line.parts.size() == 1 && line.parts[0].function == line.place.function) return;
  for (const FunctionChange& part : std::span(line.parts).first(std::min(parts_shown, line.parts.size()))) {
    table.rows.push_back(
        {part.change, part.function == line.place.function ? "the line itself" : label_of(part), true});
  }
}

template <typename Row>
ChangeTable change_table(std::string heading, const std::vector<Row>& rows, size_t top) {
  ChangeTable table = {.heading = std::move(heading)};
  Change rest;
  for (size_t shown = 0; const Row& row : rows) {
    if (shown++ < top) {
      table.rows.push_back({row.change, label_of(row)});
      if constexpr (std::is_same_v<Row, LineChange>) {
        // A small change is not worth more rows.
        if (row.change.magnitude() >= rows.front().change.magnitude() / 10) add_parts(row, table);
      }
    } else {
      rest = {rest.before + row.change.before, rest.after + row.change.after};
    }
  }
  if (rows.size() > top)
    table.remainder = fmt::format("and {} more, {} in all", rows.size() - top, signed_digits(rest));
  return table;
}

void add_profile_tables(const ProfileChanges& changes, const std::string& scope, size_t top,
                        std::vector<ChangeTable>& tables) {
  if (changes.is_charged) tables.push_back(change_table("Line" + scope, changes.lines, top));
  tables.push_back(change_table("Function" + scope, changes.functions, top));
  const auto largest =
      std::ranges::max_element(changes.lines, {}, [](const auto& row) { return row.change.magnitude(); });
  if (changes.is_charged && (changes.lines.empty() || largest->place.function != outside_the_project)) return;
  // Rows with no lines would only repeat the functions.
  const auto shown = std::span(changes.self_lines).first(std::min(top, changes.self_lines.size()));
  if (std::ranges::any_of(shown, [](const LineChange& line) { return line.place.line != 0; })) {
    tables.push_back(change_table((changes.is_charged ? "Innermost line" : "Line") + scope, changes.self_lines, top));
  }
}

bool have_equal_deltas(const ProfileChanges& one, const ProfileChanges& other) {
  const auto delta_at = [](const LineChange& line) { return std::pair(line.place, line.change.delta()); };
  return std::ranges::equal(one.self_lines, other.self_lines, {}, delta_at, delta_at);
}

// The regions that failed say most, so their tables come before the whole run's.
std::vector<ChangeTable> tables_of(const EventDiff& event, size_t top) {
  std::vector tables = {change_table("Region", event.regions, SIZE_MAX)};
  const bool has_excess = std::ranges::any_of(event.regions, &RegionChange::exceeds_limit);
  size_t shown = 0;
  bool has_tables = false;
  bool is_all_shown = false;
  for (const RegionChange& region : event.regions) {
    has_tables = has_tables || !region.within.self_lines.empty();
    if (region.within.self_lines.empty() || (has_excess ? !region.exceeds_limit : shown++ >= regions_shown)) continue;
    add_profile_tables(region.within, ", in the region " + region.name, top, tables);
    is_all_shown = is_all_shown || have_equal_deltas(region.within, event.within);
  }
  if (event.is_total_judged ? !is_all_shown : has_excess && !has_tables) {
    add_profile_tables(event.within, "", top, tables);
  }
  std::erase_if(tables, [](const ChangeTable& table) { return table.rows.empty(); });
  return tables;
}

std::string provenance(const Figure& figure) { return fmt::format("{}, {}", to_string(figure.quality), figure.engine); }

// A difference between runs that are not comparable would be a wrong number, so it is not shown.
std::string describe_totals(const EventDiff& event, Verdict verdict) {
  const std::string before = provenance(event.before);
  const std::string after = provenance(event.after);
  std::string text = fmt::format("{} to {}", group_digits(event.before.value), group_digits(event.after.value));
  if (verdict != Verdict::not_comparable) text += ", " + describe_change(event.total());
  return text + fmt::format(" [{}]", before == after ? after : before + " to " + after) +
         (event.is_total_judged ? "" : ", not judged");
}

std::string table_as_text(const ChangeTable& table, const Palette& paint) {
  size_t width = std::string_view("Delta").size();
  for (const ChangeRow& row : table.rows) {
    width = std::max(width, group_digits(std::max(row.change.before, row.change.after)).size() + 1);
  }
  const auto cell = [&](std::string_view text) { return fmt::format("  {:>{}}", text, width); };
  std::string text =
      "\n" +
      paint(Style::dim, fmt::format("{}{}{}  {}", cell("Delta"), cell("Old"), cell("New"), printable(table.heading))) +
      "\n";
  for (const auto& [change, label, is_part] : table.rows) {
    text +=
        fmt::format("{}{}{}  {}\n", paint(change.delta() > 0 ? Style::red : Style::green, cell(signed_digits(change))),
                    cell(group_digits(change.before)), cell(group_digits(change.after)),
                    is_part ? paint(Style::dim, "  of which " + printable(label)) : printable(label));
  }
  return table.remainder.empty() ? text : text + "  " + table.remainder + "\n";
}

std::string table_as_markdown(const ChangeTable& table) {
  std::string text = fmt::format("| Delta | Old | New | {} |\n|--:|--:|--:|:--|\n", escape_markdown(table.heading));
  for (const auto& [change, label, is_part] : table.rows) {
    text += fmt::format("| {} | {} | {} | {} |\n", signed_digits(change), group_digits(change.before),
                        group_digits(change.after), (is_part ? "&emsp;of which " : "") + escape_markdown(label));
  }
  return text + (table.remainder.empty() ? "\n" : "| | | | " + table.remainder + " |\n\n");
}

// Obstacles are part of the verdict, unless they were overridden.
std::vector<std::string> remarks_on(const Diff& diff) {
  std::vector<std::string> remarks;
  if (diff.verdict != Verdict::not_comparable) {
    for (const std::string& obstacle : diff.obstacles) remarks.push_back("compared by force, although " + obstacle);
  }
  remarks.insert(remarks.end(), diff.notes.begin(), diff.notes.end());
  return remarks;
}

}  // namespace

std::string describe_change(Change change) {
  if (change.delta() == 0) return "no change";
  if (change.before == 0) return signed_digits(change);
  const double percent = 100.0 * static_cast<double>(change.delta()) / static_cast<double>(change.before);
  // Two significant digits, so that no change reads as 0%.
  const int decimals = std::max(2, 1 - static_cast<int>(std::floor(std::log10(std::abs(percent)))));
  return fmt::format("{} ({:+.{}f}%)", signed_digits(change), percent, decimals);
}

std::string describe_verdict(const Diff& diff) {
  if (diff.verdict == Verdict::not_comparable) return "not comparable: " + join(diff.obstacles, "; ");
  std::vector<std::string> excesses;
  bool has_limit = false;
  for (const EventDiff& event : diff.events) {
    has_limit = has_limit || event.limit;
    const auto add = [&](const std::string& subject, Change change) {
      excesses.push_back(
          fmt::format("{} {} is over the limit of {}", subject, describe_change(change), event.limit->to_string()));
    };
    if (event.exceeds_limit) add(event.name, event.total());
    for (const RegionChange& region : event.regions) {
      if (region.exceeds_limit) add(fmt::format("{} in the region {}", event.name, region.name), region.change);
    }
  }
  if (!excesses.empty()) return "regressed: " + join(excesses, "; ");
  return has_limit ? "within limits" : "no limit was set";
}

std::string to_text(const Diff& diff, size_t top, const Palette& paint) {
  std::string text;
  for (const EventDiff& event : diff.events) {
    text += fmt::format("{}: {}\n", paint(Style::bold, printable(event.name)),
                        printable(describe_totals(event, diff.verdict)));
    const std::vector<ChangeTable> tables = tables_of(event, top);
    for (const ChangeTable& table : tables) text += table_as_text(table, paint);
    if (!tables.empty()) text += '\n';
  }
  for (const std::string& remark : remarks_on(diff)) text += "note: " + printable(remark) + "\n";
  return text;
}

std::string to_markdown(const Diff& diff, size_t top) {
  std::string text;
  for (const EventDiff& event : diff.events) {
    text += fmt::format("**{}**: {}\n\n", escape_markdown(event.name),
                        escape_markdown(describe_totals(event, diff.verdict)));
    for (const ChangeTable& table : tables_of(event, top)) text += table_as_markdown(table);
  }
  for (const std::string& remark : remarks_on(diff)) text += "Note: " + escape_markdown(remark) + ".\n\n";
  return text;
}

}  // namespace tally::report::diff
