#include <algorithm>

#include "cli/options/engine_options.h"
#include "core/escape.h"
#include "core/json.h"
#include "core/terminal.h"
#include "core/text.h"
#include "pmu/event_catalog.h"

namespace tally::cli {
namespace {

constexpr size_t event_name_width = 28;

Json catalog_json(const std::vector<pmu::CatalogEntry>& entries, const std::string& cpu_model) {
  Json document;
  document["schema"] = 1;
  document["cpu"] = cpu_model.empty() ? Json() : Json(cpu_model);
  document["events"] = Json::array();
  for (const pmu::CatalogEntry& entry : entries) {
    Json& row = document["events"].emplace_back();
    row["name"] = entry.listing.name;
    row["source"] = entry.listing.source;
    row["description"] = entry.listing.description;
    row["template"] = entry.listing.is_template;
    row["encoding"] = entry.encoding;
    if (cpu_model.empty()) row["engines"] = Json::object();
    for (const pmu::EventSupply& supply : entry.supplies) row["engines"][supply.engine] = to_string(supply.quality);
    if (!entry.obstacle.empty()) row["unavailable"] = entry.obstacle;
  }
  return document;
}

// Most events that cannot be had share one reason, so the reasons are footnotes.
std::string availability_text(const pmu::CatalogEntry& entry, std::vector<std::string>& footnotes,
                              const Palette& palette) {
  if (!entry.obstacle.empty()) {
    const size_t number = std::ranges::find(footnotes, entry.obstacle) - footnotes.begin();
    if (number == footnotes.size()) footnotes.push_back(entry.obstacle);
    return palette(Style::red, fmt::format("unavailable [{}]", number + 1));
  }
  std::vector<std::string> engines;
  for (const pmu::EventSupply& supply : entry.supplies) {
    const bool exact = supply.quality == Quality::exact;
    engines.push_back(exact ? supply.engine : fmt::format("{} ({})", supply.engine, to_string(supply.quality)));
  }
  return engines.empty() ? "" : palette(Style::green, join(engines, ", "));
}

std::string catalog_text(std::vector<pmu::CatalogEntry> entries, const Palette& palette) {
  std::vector<std::string> sources;
  sources.reserve(entries.size());
  for (const pmu::CatalogEntry& entry : entries) sources.push_back(entry.listing.source);
  std::ranges::stable_sort(
      entries, {}, [&](const pmu::CatalogEntry& one) { return std::ranges::find(sources, one.listing.source); });
  std::string text;
  std::string source;
  std::vector<std::string> footnotes;
  for (const pmu::CatalogEntry& entry : entries) {
    if (std::exchange(source, entry.listing.source) != entry.listing.source) {
      text += (text.empty() ? "" : "\n") + palette(Style::bold, source + " events:") + "\n";
    }
    std::vector<std::string> columns = {fmt::format("{:<{}}", printable(entry.listing.name), event_name_width),
                                        availability_text(entry, footnotes, palette)};
    if (!entry.encoding.empty()) columns.push_back(palette(Style::dim, "<" + entry.encoding + ">"));
    std::erase(columns, "");
    text += fmt::format("  {}\n", trim(join(columns, "  ")));
    if (!entry.listing.description.empty()) text += fmt::format("      {}\n", printable(entry.listing.description));
  }
  for (size_t i = 0; i < footnotes.size(); ++i) {
    text += fmt::format("{}[{}] {}\n", i == 0 ? "\n" : "", i + 1, printable(footnotes[i]));
  }
  return text;
}

class EventsCommand final : public Command {
 public:
  Description describe() const override {
    return {.name = "events",
            .summary = "List events, and the engines that can supply them here",
            .details =
                "Lists each event's name, the engines that have it on this host, its encoding for "
                "perf_event_open, and what it counts. PATTERN is a part of a name or description, a glob, a "
                "group such as 'software', or any event to encode.\n\n"
                "The exit status is 0, or 2 if nothing matches.",
            .examples = {"tally events", "tally events branch", "tally events --cpu skylake 'br_inst_retired:*'"}};
  }

  void declare(Options& options) override {
    options.positional("PATTERN", pattern_, "List only the events that match");
    options.text("--cpu", "MODEL", cpu_model_, "Encode for another CPU, such as zen3, intel-6-55 or skx");
    options.choice("--format", "FORMAT", format_, {"text", "json"}, "How to print the list");
  }

  int run() override {
    const std::vector<pmu::CatalogEntry> entries = pmu::list_events(pattern_, cpu_model_, default_toolkit());
    fmt::print("{}", format_ == "json" ? dump_json(catalog_json(entries, cpu_model_)) + "\n"
                                       : catalog_text(entries, Palette::for_descriptor(1)));
    return 0;
  }

 private:
  std::string pattern_;
  std::string cpu_model_;
  std::string format_ = "text";
};

}  // namespace

std::unique_ptr<Command> events_command() { return std::make_unique<EventsCommand>(); }

}  // namespace tally::cli
