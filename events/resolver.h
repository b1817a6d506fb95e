// Turns names into events, for this machine or another.
#pragma once

#include <span>

#include "core/host/cpu.h"
#include "events/aliases.h"
#include "events/cpu_table.h"
#include "events/syntax.h"
#include "events/sysfs_events.h"

namespace tally::events {

inline constexpr size_t event_count_limit = 256;

class Resolver {
 public:
  // `source` outlives this. `cpu_model` is a core's name or id, as find_core() takes it, or a model of libpfm4;
  // hardware events are then encoded for that CPU. Files and libraries are read only once a name needs them.
  explicit Resolver(const host::Source& source = host::this_machine(), std::string_view cpu_model = {});

  // Instead of those in the user's file.
  void set_aliases(std::vector<Alias> aliases) { aliases_ = std::move(aliases); }

  // One event with its modifiers. Throws, with suggestions, if the name is unknown.
  Event resolve(std::string_view text);
  // The values of several -e options. An event that is named twice is kept once.
  std::vector<Event> resolve_lists(std::span<const std::string> lists);
  std::vector<Listing> list();

 private:
  Event resolve_name(std::string_view name);
  Event resolve_alias(const Alias& alias);
  std::optional<Event> find_builtin(const std::string& lower_name);
  std::optional<Event> find_memory_event(const std::string& lower_name);
  std::optional<Event> find_in_libpfm(std::string_view name);
  Encoding best_encoding(const Event& event);
  void encode_branch_event(Event& event);
  void encode_ticks(Event& event);
  std::vector<Encoding> on_every_core(const Encoding& encoding) const;
  [[noreturn]] void reject_unknown(std::string_view name);

  const host::Cpu& cpu();
  const std::vector<std::string>& libpfm_models();
  const std::vector<Alias>& aliases();
  bool is_for_this_cpu(const Alias& alias);

  const host::Source& source_;
  SysfsEvents sysfs_;
  bool foreign_ = false;
  const Core* foreign_core_ = nullptr;
  std::optional<host::Cpu> cpu_;
  std::optional<std::vector<std::string>> libpfm_models_;
  std::optional<std::vector<Alias>> aliases_;
  int alias_depth_ = 0;
};

}  // namespace tally::events
