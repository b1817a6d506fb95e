#include "core/trace/naming.h"

#include <sys/stat.h>

#include <algorithm>
#include <tuple>

#include "core/error.h"
#include "core/files.h"
#include "core/text.h"

namespace tally::trace {
namespace {

constexpr std::string_view name_prefix = "profile_";
constexpr std::string_view name_suffix = ".tally";

// 0 for any other name.
uint64_t number_in_name(std::string_view name) {
  if (!name.starts_with(name_prefix) || !name.ends_with(name_suffix)) return 0;
  name.remove_prefix(name_prefix.size());
  name.remove_suffix(name_suffix.size());
  constexpr size_t most_digits = 18;
  return name.size() > most_digits ? 0 : parse_unsigned(name, 10).value_or(0);
}

}  // namespace

std::string next_trace_name(const std::string& directory) {
  uint64_t highest = 0;
  for (const std::string& name : list_directory(directory)) highest = std::max(highest, number_in_name(name));
  return fmt::format("{}{:04}{}", name_prefix, highest + 1, name_suffix);
}

std::string newest_trace_name() {
  // File times are coarse, so the number settles a tie.
  std::optional<std::tuple<int64_t, int64_t, uint64_t, std::string>> newest;
  for (const std::string& name : list_directory(".")) {
    struct stat status{};
    if (!name.ends_with(name_suffix) || ::stat(name.c_str(), &status) != 0 || !S_ISREG(status.st_mode)) continue;
    const std::tuple candidate{status.st_mtim.tv_sec, status.st_mtim.tv_nsec, number_in_name(name), name};
    if (!newest || *newest < candidate) newest = candidate;
  }
  if (!newest) {
    throw Error("there is no .tally file in this directory",
                "name a trace, or make one with 'tally record -- COMMAND'");
  }
  return std::get<std::string>(*newest);
}

}  // namespace tally::trace
