#include "cli/commands/gate/child_log.h"

#include <fmt/core.h>

#include <array>
#include <cerrno>

#include "core/text.h"

namespace tally::cli {
namespace {

// The gate passes these options for the keys of a suite. Longer phrases come first.
constexpr auto suite_terms = std::to_array<std::pair<std::string_view, std::string_view>>({
    {"leave out --engine, -p and -a", "leave out 'engine'"},
    {"run it without --deterministic", "the gate cannot measure this program"},
    {"'tally record --exact'", "'tally record' with an exact profile"},
    {"--exact=lines", "a profile"},
    {"--exact=flat", "a profile"},
    {"--exact", "a profile"},
    {"--deterministic", "the gate"},
    {"--cpu-profile", "'cpu_profile'"},
    {"--checkout", "'checkout'"},
    {"--engine", "'engine'"},
    {"--event", "'events'"},
    {"--region", "'regions'"},
    {"--model", "'model'"},
    {"--env", "'env'"},
});

std::string in_suite_terms(std::string_view cause, std::string_view remedy) {
  constexpr std::string_view refusal = "--exact cannot count ";
  if (cause.starts_with(refusal)) {
    return fmt::format(R"({} can be counted only in total: set detail = "totals")", cause.substr(refusal.size()));
  }
  std::string text = remedy.empty() ? std::string(cause) : fmt::format("{}: {}", cause, remedy);
  for (const auto& [option, key] : suite_terms) {
    for (size_t at = 0; (at = text.find(option, at)) != std::string::npos;) text.replace(at, option.size(), key);
  }
  return text;
}

}  // namespace

ChildLog parse_child_log(std::string text, bool may_have_error) {
  ChildLog log;
  const std::string error_start = fmt::format("{}: error: ", program_invocation_short_name);
  if (const size_t at = text.rfind(error_start); may_have_error && at != std::string::npos) {
    const std::string_view rest = std::string_view(text).substr(at + error_start.size());
    const std::string remedy_start = fmt::format("\n{}: remedy: ", program_invocation_short_name);
    const size_t remedy = std::min(rest.find(remedy_start), rest.size());
    log.error = in_suite_terms(trim(rest.substr(0, remedy)),
                               trim(rest.substr(std::min(remedy + remedy_start.size(), rest.size()))));
    text.resize(at);
  }
  // The summary is of a run that does not count, and names a file that is gone.
  for (const std::string_view summary : {"\nWrote an exact profile to ", "\nCounts for "}) {
    text.resize(std::min(text.rfind(summary), text.size()));
  }
  log.program = std::move(text);
  return log;
}

}  // namespace tally::cli
