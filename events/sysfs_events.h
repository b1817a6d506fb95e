// The events that the kernel describes under /sys/bus/event_source/devices: "pmu/term=value,name/".
#pragma once

#include "core/host/cpu.h"
#include "events/event.h"

namespace tally::events {

class SysfsEvents {
 public:
  // `source` outlives this.
  explicit SysfsEvents(const host::Source& source);

  std::vector<host::Pmu> core_pmus() const;
  const host::Pmu* pmu_of_type(uint32_t type) const;
  // An event of that PMU with every field 0.
  Encoding blank_encoding(const host::Pmu& pmu) const;

  // "uncore_imc/cas_count_read/", where a name without its number stands for every such PMU. Event::name is set only
  // by a "name" term. Throws on an unknown PMU or term, or a value that does not fit.
  Event parse(std::string_view text) const;
  // An event that some PMU lists, by its bare name in lower case. The cores' come first.
  std::optional<Event> find(std::string_view name) const;
  std::vector<Listing> list() const;

 private:
  std::vector<const host::Pmu*> family(std::string_view name) const;
  Event encode(const std::vector<const host::Pmu*>& pmus, std::string_view terms) const;

  const host::Source& source_;
  std::vector<host::Pmu> pmus_;
};

// Puts `value` in the bits that a format file such as "config:0-7,32-35" names. False if it does not fit.
// Throws if the format is not understood.
bool deposit_field(std::string_view format, uint64_t value, Encoding& encoding);

}  // namespace tally::events
