// What `tally events` lists: each name with its encoding, and the engines that can supply it on this host.
#pragma once

#include "pmu/measure.h"

namespace tally::pmu {

struct EventSupply {
  std::string engine;
  Quality quality = Quality::exact;
};

struct CatalogEntry {
  events::Listing listing;
  std::string encoding;
  std::vector<EventSupply> supplies;  // fastest first
  std::string obstacle;               // why there are none
};

// The names that `pattern` matches: as a glob if it has '*' or '?', and otherwise as a part of the name or the
// description, or as a source. A pattern that matches none is taken for an event's name, and throws if it is none.
// With a `cpu_model`, events are encoded for that CPU and no engine is asked.
std::vector<CatalogEntry> list_events(const std::string& pattern, const std::string& cpu_model, const Toolkit& toolkit);

}  // namespace tally::pmu
