#include "report/annotate/text.h"

#include <algorithm>

#include "core/escape.h"
#include "core/files.h"
#include "core/symbols/names.h"
#include "core/text.h"
#include "report/model/figures.h"
#include "report/text/columns.h"

namespace tally::annotate {
namespace {

constexpr size_t dump_row_size = 16;

std::string notes_text(std::span<const std::string> notes, const Palette& palette) {
  std::string text;
  for (const std::string& note : notes)
    text += fmt::format("{} {}\n", palette(Style::yellow, "Note:"), printable(note));
  return text;
}

std::string event_text(const AnnotatedEvent& event) {
  std::string text = fmt::format("{}: {} ({}, {} engine", printable(event.name), amount_text(event.total, event.unit),
                                 tally::to_string(event.quality), printable(event.engine));
  if (event.lost != 0) text += fmt::format(", {} lost", group_digits(event.lost));
  return text + ")\n";
}

std::string function_costs_text(const Listing& listing, std::span<const AnnotatedEvent> events) {
  std::string text;
  for (size_t i = 0; i < events.size(); ++i) {
    const AnnotatedEvent& event = events[i];
    const std::string error = listing.self_error[i] > 0 ? fmt::format(" ±{:.2f}", listing.self_error[i]) : "";
    text += fmt::format("  {}: self {} ({:.2f}%{})", printable(event.name), amount_text(listing.self[i], event.unit),
                        report::percent(listing.self[i], event.total), error);
    if (listing.total) {
      text += fmt::format(", total {} ({:.2f}%)", amount_text((*listing.total)[i], event.unit),
                          report::percent((*listing.total)[i], event.total));
    }
    text += '\n';
  }
  return text;
}

std::string neighbours_text(std::string_view title, std::span<const Neighbour> neighbours,
                            std::span<const AnnotatedEvent> events, const TextOptions& options) {
  if (neighbours.empty()) return {};
  TextRows rows;
  for (const Neighbour& neighbour : neighbours) {
    std::vector<std::string> cells;
    if (neighbour.costs)
      cells.push_back(amount_text((*neighbour.costs)[options.lead_event], events[options.lead_event].unit));
    if (neighbour.calls)
      cells.push_back(group_digits(*neighbour.calls) + (*neighbour.calls == 1 ? " call " : " calls"));
    if (events.empty()) cells.push_back(hex({neighbour.address}));
    rows.add(std::move(cells), printable(neighbour.name));
  }
  return fmt::format("\n{}\n{}", options.palette(Style::bold, title), rows.to_string());
}

std::string listing_text(const Listing& listing, std::span<const AnnotatedEvent> events, const TextOptions& options) {
  std::string text = fmt::format(
      "\n{} at {:#x} in {}",
      options.palette(Style::bold, printable(listing.name + std::string(symbols::clone_suffix(listing.linkage_name)))),
      listing.address, listing.module.empty() ? "no file" : printable(listing.module));
  if (listing.size != 0) text += fmt::format(", {} bytes", group_digits(listing.size));
  return text + "\n" + function_costs_text(listing, events) + "\n" + code_text(listing, events, options) +
         neighbours_text("Called by", listing.callers, events, options) +
         neighbours_text("Calls", listing.callees, events, options);
}

std::string dump_row(Bytes row, Vaddr address) {
  std::string digits;
  std::string characters;
  for (const uint8_t byte : row) {
    digits += fmt::format("{:02x} ", byte);
    characters += byte >= ' ' && byte <= '~' ? static_cast<char>(byte) : '.';
  }
  return fmt::format("  {:#x}  {:{}} {}\n", address, digits, 3 * dump_row_size, characters);
}

std::string variable_text(const Variable& variable, const Palette& palette) {
  const std::string name = palette(Style::bold, printable(variable.name));
  if (variable.thread_local_offset) {
    return fmt::format("\n{} at offset {:#x} of each thread's block, {} bytes\n", name, variable.address,
                       group_digits(variable.size));
  }
  std::string text = fmt::format("\n{} at {:#x} in {}, {} bytes\n", name, variable.address, printable(variable.section),
                                 group_digits(variable.size));
  Bytes previous;
  bool repeating = false;
  for (size_t offset = 0; offset < variable.bytes.size(); offset += dump_row_size) {
    const Bytes row = Bytes(variable.bytes).subspan(offset, std::min(dump_row_size, variable.bytes.size() - offset));
    const bool repeats = std::ranges::equal(row, previous) && offset + dump_row_size < variable.bytes.size();
    if (!repeats) text += dump_row(row, variable.address + offset);
    if (repeats && !repeating) text += "  *\n";
    repeating = repeats;
    previous = row;
  }
  return text;
}

std::string file_text(const FileFacts& file) {
  std::string text = fmt::format("{}: {}", printable(file.path), symbols::to_string(file.architecture));
  if (file.entry != 0) text += fmt::format(", entry {:#x}", file.entry);
  if (!file.build_id.empty()) text += ", build id " + file.build_id;
  if (!file.has_symbol_table) text += ", stripped";
  if (!file.debug_file.empty()) text += "\nDebug file: " + printable(file.debug_file);
  return text + "\n";
}

std::string versioned(std::string_view name, std::string_view version) {
  return printable(version.empty() ? std::string(name) : fmt::format("{}@{}", name, version));
}

std::string symbols_text(std::string_view title, std::span<const ListedSymbol> symbols, const Palette& palette) {
  if (symbols.empty()) return {};
  TextRows rows;
  for (const auto& [name, symbol, section] : symbols) {
    rows.add({hex({symbol.address}), group_digits(symbol.size), std::string(to_string(symbol.kind)),
              std::string(to_string(symbol.binding)), printable(section)},
             versioned(name, symbol.version));
  }
  return fmt::format("\n{} ({})\n{}", palette(Style::bold, title), group_digits(symbols.size()), rows.to_string());
}

std::string imports_text(std::span<const symbols::Import> imports, const Palette& palette) {
  if (imports.empty()) return {};
  TextRows rows;
  for (const symbols::Import& import : imports) {
    rows.add({printable(import.library)},
             versioned(symbols::demangle(import.name), import.version) + (import.weak ? " (weak)" : ""));
  }
  return fmt::format("\n{} ({})\n{}", palette(Style::bold, "Imports"), group_digits(imports.size()), rows.to_string());
}

}  // namespace

std::string TextRows::to_string() const {
  size_t count = 0;
  for (const Row& row : rows_) count = std::max(count, row.cells.size());
  report::Columns columns(std::string(count, 'r') + 'l');
  for (const Row& row : rows_) columns.fit(row.cells);
  std::string text;
  for (const Row& row : rows_) {
    std::vector<std::string> cells = row.cells;
    cells.resize(count);
    cells.push_back(row.text);
    text += "  " + columns.format(cells) + "\n";
  }
  return text;
}

std::string amount_text(uint64_t value, trace::Unit unit) {
  return unit == trace::Unit::count ? group_digits(value) : fmt::format("{:.3f} ms", static_cast<double>(value) / 1e6);
}

std::string to_text(const Annotation& annotation, const TextOptions& options) {
  std::string text;
  for (const AnnotatedEvent& event : annotation.events) text += event_text(event);
  text += notes_text(annotation.notes, options.palette);
  for (const Listing& listing : annotation.functions) text += listing_text(listing, annotation.events, options);
  return text;
}

std::string to_text(const Inspection& inspection, const TextOptions& options) {
  std::string text = file_text(inspection.file) + notes_text(inspection.notes, options.palette);
  for (const Listing& listing : inspection.functions) text += listing_text(listing, {}, options);
  for (const Variable& variable : inspection.variables) text += variable_text(variable, options.palette);
  return text;
}

std::string to_text(const SymbolLists& lists, const TextOptions& options) {
  const Palette& palette = options.palette;
  const std::string body = symbols_text("Code", lists.code, palette) + symbols_text("Data", lists.data, palette) +
                           imports_text(lists.imports, palette) + symbols_text("Labels", lists.labels, palette);
  return file_text(lists.file) + notes_text(lists.notes, palette) + (body.empty() ? "\nNo symbols to list.\n" : body);
}

}  // namespace tally::annotate
