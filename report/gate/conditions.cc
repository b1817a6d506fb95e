#include "report/gate/conditions.h"

#include <set>

#include "core/command_line.h"
#include "report/diff/diff.h"

namespace tally::report::gate {
namespace {

// What the host decides, and no unprivileged process can pin.
bool is_of_host(const std::string& condition) {
  return diff::is_recorded_on_use(condition) || condition == "directory" || condition == "stack_limit" ||
         condition.starts_with(variable_condition);
}

std::optional<std::string> take_condition(diff::Snapshot& run, const std::string& name) {
  auto entry = run.conditions.extract(name);
  return entry ? std::optional(std::move(entry.mapped())) : std::nullopt;
}

}  // namespace

Doubts settle_conditions(diff::Snapshot& before, diff::Snapshot& after) {
  // Those pins had neither the machine nor the output, and came with none of the conditions below.
  const bool is_older = before.conditions.contains("pinned") && before.conditions["pinned"].ends_with("schedule");
  const bool is_independent = after.statistics.contains("independent_of_pins");
  Doubts doubts = {.has_older_pins = is_older && !is_independent};
  std::set<std::string> names;
  for (diff::Snapshot* run : {&before, &after}) {
    run->conditions["the command"] = join_command_line(run->command);
    if (is_older)
      std::erase_if(run->conditions, [](const auto& entry) {
        return entry.first == "pinned" || entry.first == failed_commands_condition;
      });
    for (const auto& [name, value] : run->conditions) {
      if (is_of_host(name)) names.insert(name);
    }
  }
  for (const std::string& name : names) {
    const std::optional<std::string> old_value = take_condition(before, name);
    const std::optional<std::string> new_value = take_condition(after, name);
    if (is_older || is_independent || old_value == new_value) continue;
    if (diff::is_recorded_on_use(name) && !(old_value && new_value)) continue;
    doubts.host_differences.push_back(diff::describe_difference(name, old_value, new_value));
  }
  return doubts;
}

}  // namespace tally::report::gate
