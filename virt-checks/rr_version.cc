#include "virt-checks/rr_version.h"

#include "core/error.h"
#include "core/log.h"
#include "core/process/launch.h"
#include "core/text.h"
#include "events/cpu_table.h"
#include "virt-checks/isolation.h"

namespace tally::checks {
namespace {

std::pair<uint64_t, uint64_t> release_numbers(std::string_view version) {
  if (version == events::rr_unreleased) return {5, 10};
  const std::vector<std::string_view> parts = split(version, '.');
  return {parse_unsigned(parts[0], 10).value_or(0), parts.size() > 1 ? parse_unsigned(parts[1], 10).value_or(0) : 0};
}

}  // namespace

std::optional<std::string> parse_rr_version(std::string_view text) {
  text = trim(text);
  if (to_lower(text) == events::rr_unreleased) return to_lower(text);
  for (const std::string_view prefix : {"rr", "version", "v"}) {
    if (text.starts_with(prefix)) text = trim(text.substr(prefix.size()));
  }
  const std::string_view version = text.substr(0, text.find_first_of("-+~ \n"));
  for (const std::string_view part : split(version, '.')) {
    if (!parse_unsigned(part, 10)) return std::nullopt;
  }
  return std::string(version);
}

bool rr_is_at_least(std::string_view version, std::string_view release) {
  return release_numbers(version) >= release_numbers(release);
}

std::string installed_rr_version() {
  constexpr uint64_t time_limit = 3'000'000'000;
  std::string path;
  try {
    path = process::find_program("rr");
  } catch (const Error&) {
    return {};
  }
  const Isolated answer = isolate(time_limit, [&](int output) {
    ::dup2(output, STDOUT_FILENO);
    ::dup2(output, STDERR_FILENO);
    ::close(STDIN_FILENO);
    ::execl(path.c_str(), "rr", "--version", nullptr);
  });
  const std::optional<std::string> version = parse_rr_version(answer.output);
  explain("{} --version gives {}", path, version.value_or("no version"));
  return version.value_or("");
}

}  // namespace tally::checks
