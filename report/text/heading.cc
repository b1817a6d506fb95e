#include <algorithm>

#include "core/escape.h"
#include "core/files.h"
#include "core/text.h"
#include "report/text/columns.h"
#include "report/text/text_report.h"

namespace tally::report {
namespace {

using Lines = std::vector<std::vector<std::string>>;

void write_small_table(Output& out, const Lines& lines, std::string alignments, const Palette& palette) {
  Columns columns(std::move(alignments));
  for (const auto& line : lines) columns.fit(line);
  out << palette(Style::bold, columns.format(lines[0])) << "\n";
  for (size_t i = 1; i < lines.size(); ++i) out << columns.format(lines[i]) << "\n";
}

void write_event_table(Output& out, const Profile& profile, std::span<const Figure> shown, bool is_filtered,
                       const Palette& palette) {
  const auto any = [&](auto predicate) { return std::ranges::any_of(profile.events, predicate); };
  const bool sampled = any([](const EventInfo& event) { return event.sampled; });
  const bool partial = any([](const EventInfo& event) { return event.recorded.value != event.total; });
  const bool truncated = any([](const EventInfo& event) { return event.truncated.value != 0; });
  const auto only_if = [](bool wanted, const std::string& text) { return wanted ? text : ""; };

  Lines lines = {{"Event", "Engine", "Quality", "Total", only_if(partial, "Recorded"), only_if(sampled, "Samples"),
                  "Lost", only_if(truncated, "Truncated"), only_if(is_filtered, "Shown")}};
  for (size_t i = 0; i < profile.events.size(); ++i) {
    const EventInfo& event = profile.events[i];
    const std::string share = fmt::format(" ({})", format_percent(shown[i].value, event.recorded.value));
    lines.push_back(
        {printable(event.name), event.engine.empty() ? "unknown" : printable(event.engine),
         std::string(to_string(event.quality)), format_amount(event.total, event.unit),
         only_if(partial, format_amount(event.recorded.value, event.unit)),
         only_if(sampled, group_digits(event.recorded.samples)),
         profile.catalog->complete ? group_digits(event.lost) : "unknown",
         only_if(truncated, format_percent(event.truncated.value, event.selected.value)),
         only_if(is_filtered, format_amount(shown[i].value, event.unit) + only_if(!event.reweighted, share))});
  }
  write_small_table(out, lines, "lllrrrrrr", palette);
}

void write_region_table(Output& out, const Profile& profile, const Palette& palette) {
  Lines lines = {{"Region", "Entries"}};
  for (const EventInfo& event : profile.events) lines[0].push_back(printable(event.name));
  for (const trace::Region& region : profile.catalog->summary.regions) {
    auto& line = lines.emplace_back(std::vector{printable(region.name), group_digits(region.entries)});
    for (const EventInfo& event : profile.events) {
      const auto count = region.counts.find(event.index);
      line.push_back(count == region.counts.end() ? "" : format_amount(count->second, event.unit));
    }
  }
  write_small_table(out << "\n", lines, "l" + std::string(profile.events.size() + 1, 'r'), palette);
}

std::vector<std::string> notes_for(const Profile& profile) {
  std::vector<std::string> notes = profile.notes;
  for (const EventInfo& event : profile.events) {
    // The notes of worse qualities are among the warnings.
    if (!event.note.empty() && !is_doubtful(event.quality)) notes.push_back(event.name + ": " + event.note);
  }
  for (const trace::Module& module : profile.catalog->modules) {
    if (!module.symbol_hint.empty()) notes.push_back(fmt::format("{}: {}", base_name(module.path), module.symbol_hint));
  }
  if (profile.flat) {
    notes.emplace_back(profile.catalog->header.content == trace::Content::exact_flat
                           ? "a flat profile has no call paths, so no figure includes the functions called"
                           : "exact costs by file, line or address have no call paths, so no figure includes the "
                             "functions called");
  }
  return notes;
}

}  // namespace

std::string format_amount(uint64_t value, trace::Unit unit) {
  if (unit == trace::Unit::count) return group_digits(value);
  if (value < 1000) return fmt::format("{} ns", value);
  const auto amount = static_cast<double>(value);
  if (value < 999'950) return fmt::format("{:.1f} us", amount / 1e3);
  if (value < 999'950'000) return fmt::format("{:.1f} ms", amount / 1e6);
  return fmt::format("{:.3f} s", amount / 1e9);
}

std::string format_percent(uint64_t part, uint64_t whole) {
  const double share = percent(part, whole);
  if (part != 0 && share < 0.05) return "<0.1%";
  if (part < whole && share >= 99.95) return ">99.9%";
  return fmt::format("{:.1f}%", share);
}

std::string format_command(const trace::Header& header) {
  std::vector<std::string> words;
  words.reserve(header.command.size());
  for (const std::string& word : header.command) words.push_back(quote_shell(word));
  return words.empty() ? "(no command)" : printable(join(words, " "));
}

void write_heading(Output& out, const Profile& profile, std::span<const Figure> shown, std::string_view query,
                   const TextStyle& style) {
  const trace::Catalog& catalog = *profile.catalog;
  const std::string wall_time = format_amount(catalog.summary.wall_time, trace::Unit::nanoseconds);
  out << style.palette(Style::bold, format_command(catalog.header)) << "\n";
  if (!catalog.complete) {
    out.print("Ran for at least {}\n", wall_time);
  } else if (!profile.exit_status()) {
    out.print("Recorded for {}\n", wall_time);
  } else {
    out.print("Ran for {}, with exit status {}\n", wall_time, catalog.summary.exit_status);
  }
  if (!query.empty()) out.print("Filters: {}\n", printable(query));
  write_event_table(out << "\n", profile, shown, !query.empty(), style.palette);
  if (!catalog.summary.regions.empty()) write_region_table(out, profile, style.palette);

  const std::vector<std::string> warnings = warnings_for(profile);
  const std::vector<std::string> notes = notes_for(profile);
  if (!warnings.empty() || !notes.empty()) out << "\n";
  for (const std::string& warning : warnings) {
    out << style.palette(Style::yellow, "warning: " + printable(warning)) << "\n";
  }
  for (const std::string& note : notes) out << style.palette(Style::dim, "note: " + printable(note)) << "\n";
  out << "\n";
}

}  // namespace tally::report
