#include "virt-checks/rr_version.h"

#include <algorithm>
#include <ranges>

#include "core/error.h"
#include "core/log.h"
#include "core/process/launch.h"
#include "core/text.h"
#include "events/cpu_table.h"
#include "virt-checks/isolation.h"

namespace tally::checks {
namespace {

std::string ask_rr(const std::string& path, const char* first, const char* second = nullptr) {
  constexpr uint64_t time_limit = 3'000'000'000;
  const auto run = [&](int output) {
    ::dup2(output, STDOUT_FILENO);
    ::dup2(output, STDERR_FILENO);
    ::close(STDIN_FILENO);
    ::execl(path.c_str(), "rr", first, second, nullptr);
  };
  return isolate(time_limit, run).output;
}

}  // namespace

std::optional<std::string> parse_rr_version(std::string_view text) {
  text = trim(text);
  if (to_lower(text) == "master") return "master";
  for (const std::string_view prefix : {"rr", "version", "v"}) {
    if (text.starts_with(prefix)) text = trim(text.substr(prefix.size()));
  }
  const std::string_view version = text.substr(0, text.find_first_of("-+~ \n"));
  return events::parse_rr_release(version) ? std::optional<std::string>(version) : std::nullopt;
}

std::string installed_rr_version() {
  std::string path;
  try {
    path = process::find_program("rr");
  } catch (const Error&) {
    return {};
  }
  const std::string version = parse_rr_version(ask_rr(path, "--version")).value_or("");
  explain("{} --version gives {}", path, version.empty() ? "no version" : version);
  // The development branch reports the last release's number. Since June 2025 it has --bind-to-cpu=p-core.
  const bool is_master = events::parse_rr_release(version) == events::rr_newest &&
                         ask_rr(path, "help", "record").find("p-core") != std::string::npos;
  if (is_master) explain("it has the options of rr's development branch");
  return is_master ? "master" : version;
}

events::RrRelease release_to_judge(const std::string& version, const host::Cpu& cpu) {
  if (const auto release = events::parse_rr_release(version)) return *release;
  const auto knows_cpu = [&](events::RrRelease release) {
    return std::ranges::all_of(cpu.groups, [&](const host::CoreGroup& group) {
      const bool unseen = group.id.vendor != "arm" && cpu.allowed_in(group).empty();
      return unseen || events::core_for_rr(group.id, release) != nullptr;
    });
  };
  for (const events::RrRelease release : std::views::reverse(events::rr_releases)) {
    if (release != events::rr_master && knows_cpu(release)) return release;
  }
  return knows_cpu(events::rr_master) ? events::rr_master : events::rr_newest;
}

// As rr's choose_cpu(). From 5.6 it passes over the cores that it does not support, and master prefers the large cores
// of an Intel hybrid. Earlier releases take that for a CPU with one kind of core.
std::vector<int> cpus_for_rr(const host::Cpu& cpu, std::span<const int> allowed, events::RrRelease release) {
  std::vector<int> preferred;
  std::ranges::copy_if(allowed, std::back_inserter(preferred), [&](int number) {
    const host::CpuId& id = cpu.group_of(number).id;
    if (id.vendor != "arm") return release < events::rr_master || id.variety.empty();
    const events::Core* core = events::core_for_rr(id, release);
    return core != nullptr && core->ticks;
  });
  return preferred.empty() ? std::vector(allowed.begin(), allowed.end()) : preferred;
}

}  // namespace tally::checks
