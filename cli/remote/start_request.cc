#include "cli/remote/start_request.h"

#include <unistd.h>

#include <algorithm>
#include <climits>

#include "cli/remote/refusal.h"
#include "core/command_line.h"
#include "core/json_field.h"
#include "core/text.h"
#include "events/sampling_config.h"

namespace tally::cli::remote {
namespace {

// A form may send a number either way.
std::string number_or_text(const JsonField& field) {
  return field.is_text() ? std::string(trim(field.text())) : std::to_string(field.count());
}

std::vector<std::string> sampling_arguments(const JsonField& root) {
  std::vector<std::string> arguments;
  if (root["config"]) {
    const std::string name = root["config"].text();
    // `tally record` would also take a path.
    if (name.find_first_of("./") != std::string::npos) root["config"].reject("the name of a config, and not a path");
    arguments.push_back("--config=" + events::find_sampling_config(name).name);
  }
  for (const std::string& event : root["events"].texts()) {
    if (trim(event).empty()) root["events"].reject("a list of names");
    arguments.push_back("--event=" + event);
  }
  if (root["period"]) {
    const std::string period = number_or_text(root["period"]);
    if (!events::parse_period(period)) root["period"].reject("a count such as 100k, or a time such as 1ms");
    arguments.push_back("--period=" + period);
  }
  if (root["duration"]) {
    const std::string duration = number_or_text(root["duration"]);
    if (parse_duration(duration).value_or(0) == 0) root["duration"].reject("a time such as 10s");
    arguments.push_back("--duration=" + duration);
  }
  if (root["exact"]) {
    const std::string kind = root["exact"].text();
    if (kind != "paths" && kind != "flat") root["exact"].reject(R"("paths" or "flat")");
    arguments.emplace_back(kind == "flat" ? "--exact=flat" : "--exact");
  }
  return arguments;
}

void add_target(const JsonField& root, StartRequest& request) {
  const JsonField command = root["command"];
  if (static_cast<bool>(root["pid"]) == (command || root["system"].flag())) {
    throw Error("the request must have one target", "give a pid, a command or the whole system");
  }
  if (root["pid"]) {
    const uint64_t pid = parse_unsigned(number_or_text(root["pid"]), 10).value_or(0);
    if (pid == 0 || pid > INT_MAX) root["pid"].reject("a process id");
    if (static_cast<int>(pid) == ::getpid()) root["pid"].reject("another process than the server");
    request.target = fmt::format("pid {}", pid);
    request.arguments.push_back(fmt::format("--pid={}", pid));
  }
  if (root["system"].flag()) {
    request.target = "the whole system";
    request.arguments.emplace_back("-a");
  }
  if (!command) return;
  const std::vector<std::string> words = command.is_text() ? split_command_line(command.text()) : command.texts();
  if (words.empty()) command.reject("a program and its arguments");
  request.target += (request.target.empty() ? "" : ", during ") + join_command_line(words);
  request.arguments.emplace_back("--");
  request.arguments.insert(request.arguments.end(), words.begin(), words.end());
}

}  // namespace

StartRequest parse_start_request(std::string_view body, bool allow_exec) {
  const JsonField root = JsonField::parse(body, "the request", "correct it, and send it again");
  root.check_keys(
      std::vector<std::string>{"pid", "command", "system", "config", "events", "period", "duration", "exact"});
  if (root["command"] && !allow_exec) {
    throw Refusal(Refusal::forbidden, "this server does not launch commands",
                  "start it with 'tally serve --allow-exec', or choose a running process");
  }
  StartRequest request = {.arguments = sampling_arguments(root)};
  add_target(root, request);
  const auto has_nul = [](const std::string& word) { return word.find('\0') != std::string::npos; };
  if (std::ranges::any_of(request.arguments, has_nul)) root.reject("free of NUL characters");
  return request;
}

}  // namespace tally::cli::remote
