#include "events/aliases.h"

#include <algorithm>

#include "core/files.h"
#include "core/text.h"
#include "core/toml_value.h"
#include "events/builtin_events.h"

namespace tally::events {
namespace {

void add_alias(const TomlValue& entry, const std::string& cpu, std::vector<Alias>& aliases) {
  Alias alias{.name = to_lower(entry.key), .cpu = cpu, .place = entry.place};
  if (alias.name.empty() || alias.name.find_first_of(",:/{} ") != std::string::npos) {
    entry.reject("cannot name an event", "use letters, digits, '-' and '_'");
  }
  if (find_builtin_event(alias.name)) entry.reject("is a built-in event", "choose another name");
  if (std::ranges::any_of(aliases, [&](const Alias& other) { return other.name == alias.name && other.cpu == cpu; })) {
    entry.reject("is defined twice", "names ignore letter case");
  }
  if (entry.kind != TomlValue::table) alias.event = trim(entry.as_string());
  for (const TomlValue& field : entry.items) {
    if (field.key == "event") {
      alias.event = trim(field.as_string());
    } else if (field.key == "description") {
      alias.description = field.as_string();
    } else {
      field.reject_key(std::vector<std::string>{"event", "description"});
    }
  }
  if (alias.event.empty()) entry.reject("names no event", R"(write NAME = "EVENT")");
  aliases.push_back(std::move(alias));
}

}  // namespace

std::vector<Alias> parse_aliases(std::string_view text, const std::string& path) {
  const TomlValue file = parse_toml(text, path);
  std::vector<Alias> aliases;
  for (const TomlValue& entry : file.items) {
    if (entry.key != "cpu") {
      add_alias(entry, "", aliases);
      continue;
    }
    for (const TomlValue& model : entry.as_table()) {
      for (const TomlValue& of_model : model.as_table()) add_alias(of_model, model.key, aliases);
    }
  }
  std::ranges::stable_partition(aliases, [](const Alias& alias) { return alias.cpu.empty(); });
  return aliases;
}

std::vector<Alias> load_user_aliases() {
  const std::optional<std::string> folder = config_directory();
  if (!folder || !path_exists(*folder + "/events.toml")) return {};
  const std::string path = *folder + "/events.toml";
  return parse_aliases(read_file(path, toml_size_limit), path);
}

}  // namespace tally::events
