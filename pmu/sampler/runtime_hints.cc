#include "pmu/sampler/runtime_hints.h"

#include <fmt/core.h>

#include "core/files.h"
#include "core/text.h"

namespace tally::pmu {
namespace {

// 11 for python3.11 and for libpython3.11.so.1.0.
std::optional<uint64_t> python_minor_version(std::string_view name) {
  constexpr std::string_view start = "python3.";
  if (name.starts_with("lib")) name.remove_prefix(3);
  if (!name.starts_with(start)) return std::nullopt;
  name.remove_prefix(start.size());
  return parse_unsigned(name.substr(0, name.find_first_not_of("0123456789")), 10);
}

}  // namespace

std::set<std::string> hints_for_runtimes(const std::set<std::string>& module_paths) {
  constexpr uint64_t first_python_with_maps = 12;
  std::set<std::string> hints;
  for (const std::string& path : module_paths) {
    const std::string_view name = base_name(path);
    if (name == "node" || name == "nodejs" || name.starts_with("libnode.so")) {
      hints.emplace(
          "to name JavaScript functions, give node --perf-basic-prof --interpreted-frames-native-stack; "
          "--perf-prof adds the lines of compiled ones");
    } else if (name == "libjvm.so") {
      hints.emplace(
          "to name compiled Java methods, give java -XX:+UnlockDiagnosticVMOptions -XX:+DumpPerfMapAtExit "
          "(JDK 17 or later)");
    } else if (const std::optional<uint64_t> minor = python_minor_version(name)) {
      hints.insert(*minor >= first_python_with_maps
                       ? "to name Python functions, give python -X perf, or set PYTHONPERFSUPPORT=1"
                       : fmt::format("Python 3.{} cannot name its functions; from 3.12, python -X perf does", *minor));
    }
  }
  return hints;
}

}  // namespace tally::pmu
