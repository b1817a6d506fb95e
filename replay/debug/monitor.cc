#include "replay/debug/monitor.h"

#include <algorithm>

#include "core/escape.h"
#include "core/text.h"
#include "replay/replayer/processes.h"

namespace tally::replay {
namespace {

struct MonitorCommand {
  std::string_view name;
  bool takes_number;
  std::string_view help;
};

constexpr std::array<MonitorCommand, 10> monitor_commands = {{
    {"when", false, "show the tick and the event"},
    {"goto-tick", true, "make the next 'continue' go to just after tick N"},
    {"goto-event", true, "likewise, to just before event N"},
    {"goto-start", false, "likewise, to the start of the program"},
    {"checkpoint", false, "remember this moment"},
    {"checkpoints", false, "list those moments"},
    {"restart", true, "make the next 'continue' go to checkpoint N"},
    {"delete-checkpoint", true, "forget checkpoint N"},
    {"processes", false, "list the processes of the recording"},
    {"help", false, "show this"},
}};

std::string monitor_help() {
  std::string text;
  for (const auto& [name, takes_number, help] : monitor_commands)
    text += fmt::format("monitor {:<21}{}\n", std::string(name) + (takes_number ? " N" : ""), help);
  return text;
}

}  // namespace

std::string Monitor::execute(std::string_view line) {
  std::vector<std::string_view> words = split_words(line);
  // For scripts, which continue by themselves.
  const bool is_quiet = !words.empty() && words.back() == "quietly";
  if (is_quiet) words.pop_back();
  if (words.empty()) return monitor_help();
  const auto* const command = std::ranges::find(monitor_commands, words[0], &MonitorCommand::name);
  if (command == monitor_commands.end())
    throw Error(fmt::format("there is no command '{}'", printable(words[0])), "see 'monitor help'");
  const std::optional<uint64_t> number = words.size() == 2 ? parse_count(words[1]) : std::nullopt;
  if (command->takes_number ? !number : words.size() != 1)
    throw Error(fmt::format("{} takes {}", command->name, command->takes_number ? "one number" : "no argument"),
                "see 'monitor help'");
  const std::string text = execute(command->name, number.value_or(0));
  return is_quiet ? "" : text;
}

std::string Monitor::execute(std::string_view command, uint64_t number) {
  std::string text;
  if (command == "when") return debugger_.describe_now() + "\n";
  if (command == "help") return monitor_help();
  if (command == "processes") return format_processes(find_processes(debugger_.recording(), debugger_.timeline()));
  if (command == "checkpoint") {
    const Bookmark& made = bookmarks_[++last_bookmark_] = {debugger_.keep_place(), debugger_.describe_now()};
    return fmt::format("Checkpoint {}: {}\n", last_bookmark_, made.description);
  }
  if (command == "checkpoints") {
    for (const auto& [id, bookmark] : bookmarks_) text += fmt::format("Checkpoint {}: {}\n", id, bookmark.description);
    return text.empty() ? "No checkpoints.\n" : text;
  }
  if (command == "delete-checkpoint") {
    bookmarks_.erase(find_bookmark(number));
    return {};
  }
  if (command == "goto-tick") destination = debugger_.find({.tick = number});
  if (command == "goto-event") destination = debugger_.find({.event = number});
  if (command == "goto-start") destination = debugger_.beginning();
  if (command == "restart") destination = find_bookmark(number)->second.place;
  return "The next 'continue' goes there.\n";
}

std::map<uint64_t, Monitor::Bookmark>::iterator Monitor::find_bookmark(uint64_t number) {
  const auto found = bookmarks_.find(number);
  if (found == bookmarks_.end())
    throw Error(fmt::format("there is no checkpoint {}", number), "see 'monitor checkpoints'");
  return found;
}

}  // namespace tally::replay
