#include "pmu/event_catalog.h"

#include <fnmatch.h>

#include <algorithm>

#include "core/error.h"
#include "core/text.h"
#include "events/resolver.h"

namespace tally::pmu {
namespace {

bool listing_matches(const events::Listing& listing, const std::string& lower_pattern) {
  const std::string name = to_lower(listing.name);
  if (lower_pattern.find_first_of("*?") != std::string::npos) {
    return ::fnmatch(lower_pattern.c_str(), name.c_str(), 0) == 0;
  }
  return listing.source == lower_pattern || name.find(lower_pattern) != std::string::npos ||
         to_lower(listing.description).find(lower_pattern) != std::string::npos;
}

// An event of the template's kind, to ask the engines about.
std::string template_example(const std::string& name) {
  const std::string kind = name.substr(0, name.find(':'));
  const std::map<std::string, std::string> subjects = {{"call", "main"},    {"line", "main.c:1"}, {"write", "errno"},
                                                       {"access", "errno"}, {"syscall", "read"},  {"signal", "SIGINT"},
                                                       {"mem", "0x1000:w"}};
  return subjects.contains(kind) ? fmt::format("{}:{}", kind, subjects.at(kind)) : name;
}

void ask_engines(events::Event event, const Toolkit& toolkit, CatalogEntry& entry) {
  if (std::ranges::any_of(event.encodings, &events::Encoding::per_cpu_only)) {
    // Asking would mean opening a counter on the whole system.
    entry.supplies = {{"perf", Quality::unverified}};
    entry.listing.description += " (counts for a socket: needs -a)";
    return;
  }
  const bool only_sampled = std::exchange(event.wall_clock, false);
  const Job job{.events = {std::move(event)}};
  for (const auto& engine : toolkit.engines) {
    const Offer offer = engine->offer(job, 0);
    if (offer.quality)
      entry.supplies.push_back({std::string(engine->name()), only_sampled ? Quality::sampled : *offer.quality});
    if (entry.obstacle.empty()) entry.obstacle = offer.reason;
  }
  if (entry.obstacle.empty()) entry.obstacle = "no engine has it here";
  if (!entry.supplies.empty()) entry.obstacle.clear();
}

}  // namespace

std::vector<CatalogEntry> list_events(const std::string& pattern, const std::string& cpu_model,
                                      const Toolkit& toolkit) {
  events::Resolver resolver(host::this_machine(), cpu_model);
  std::vector<events::Listing> listings = resolver.list();
  std::erase_if(listings, [lower = to_lower(pattern)](const auto& one) { return !listing_matches(one, lower); });
  if (listings.empty()) {
    resolver.resolve(pattern);
    listings.push_back({pattern, "given"});
  }

  std::vector<CatalogEntry> entries;
  for (const events::Listing& listing : listings) {
    CatalogEntry entry{listing};
    try {
      const events::Event event = resolver.resolve(listing.is_template ? template_example(listing.name) : listing.name);
      if (!listing.is_template) entry.encoding = events::describe_encodings(event);
      // Closing a tracepoint takes the kernel tens of milliseconds, so one answers for all.
      if (listing.source == "tracepoint" && !entries.empty() && entries.back().listing.source == listing.source) {
        entry.supplies = entries.back().supplies;
        entry.obstacle = entries.back().obstacle;
      } else if (cpu_model.empty()) {
        ask_engines(event, toolkit, entry);
      }
    } catch (const Error& error) {
      entry.obstacle = error.what();
    }
    entries.push_back(std::move(entry));
  }
  return entries;
}

}  // namespace tally::pmu
