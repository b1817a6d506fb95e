#include "pmu/virtual/host_files.h"

#include <sys/syscall.h>

#include <algorithm>

#include "core/error.h"
#include "core/files.h"
#include "core/scratch.h"
#include "pmu/translate/supervisor/address_space.h"
#include "pmu/translate/supervisor/guest_thread.h"
#include "pmu/virtual/event_codes.h"
#include "pmu/virtual_pmu.h"

namespace tally::pmu::vpmu {
namespace {

namespace fs = std::filesystem;

constexpr std::string_view pmu_list = "/sys/bus/event_source/devices";
constexpr std::string_view core_pmu = "/sys/devices/cpu";
constexpr const char* paranoid_setting = "/proc/sys/kernel/perf_event_paranoid";
constexpr unsigned most_idle_looks = 1000;

// Each call that looks a path up, and which argument that is.
constexpr auto path_calls = std::to_array<std::pair<long, size_t>>({{SYS_open, 0},
                                                                    {SYS_stat, 0},
                                                                    {SYS_lstat, 0},
                                                                    {SYS_access, 0},
                                                                    {SYS_readlink, 0},
                                                                    {SYS_chdir, 0},
                                                                    {SYS_getxattr, 0},
                                                                    {SYS_lgetxattr, 0},
                                                                    {SYS_openat, 1},
                                                                    {SYS_newfstatat, 1},
                                                                    {SYS_statx, 1},
                                                                    {SYS_faccessat, 1},
                                                                    {SYS_faccessat2, 1},
                                                                    {SYS_readlinkat, 1},
                                                                    {SYS_openat2, 1}});

std::optional<size_t> path_argument(long number) {
  const auto* const found = std::ranges::find(path_calls, number, &std::pair<long, size_t>::first);
  return found == path_calls.end() ? std::nullopt : std::optional(found->second);
}

void copy_recorded(const host::Source& source, const std::string& path, std::map<std::string, std::string>& files) {
  if (const std::optional<std::string> text = source.read(path)) files[path] = *text;
  for (const std::string& name : source.list(path)) copy_recorded(source, fmt::format("{}/{}", path, name), files);
}

}  // namespace

HostFiles::HostFiles(host::CpuId cpu, const sim::Scenario* scenario)
    : cpu_(std::move(cpu)),
      replaced_{std::string(pmu_list), std::string(core_pmu), paranoid_setting, virtual_pmu_marker} {
  for (const char* variety : {"_core", "_atom", "_lowpower"}) replaced_.push_back(std::string(core_pmu) + variety);
  if (scenario == nullptr) return;
  simulated_.emplace(scenario->host);
  simulation_ = scenario->name;
  replaced_.insert(replaced_.end(), {"/sys/hypervisor", "/sys/class/dmi", "/proc/sys/kernel/nmi_watchdog",
                                     "/proc/sys/kernel/perf_event_max_sample_rate"});
}

HostFiles::~HostFiles() {
  std::error_code ignored;
  if (!root_.empty()) fs::remove_all(root_, ignored);
}

std::map<std::string, std::string> HostFiles::contents() const {
  // Any user may count their own threads in user mode, which is what a level of 2 says.
  constexpr int64_t own_threads_only = 2;
  const int64_t level = host::this_machine().read_number(paranoid_setting).value_or(own_threads_only);
  std::map<std::string, std::string> files = {
      {paranoid_setting, fmt::format("{}\n", std::min(level, own_threads_only))}};
  files[virtual_pmu_marker] = simulation_ + "\n";
  const auto add = [&](std::string_view name, std::string_view text) {
    files[fmt::format("{}/{}", core_pmu, name)] = fmt::format("{}\n", text);
  };
  if (!simulated_ || simulated_->read(fmt::format("{}/cpu/type", pmu_list))) {
    add("type", "4");
    add("rdpmc", "1");
    add("caps/max_precise", "3");
    add("caps/pmu_name", "tally");
    add("format/event", cpu_.vendor == "intel" ? "config:0-7" : "config:0-7,32-35");
    add("format/umask", "config:8-15");
    add("format/edge", "config:18");
    add("format/inv", "config:23");
    add("format/cmask", "config:24-31");
    if (cpu_.vendor == "intel") add("freeze_on_smi", "1");
    for (const auto& [name, terms] : named_events(cpu_)) add("events/" + name, terms);
  }
  for (const std::string& path : replaced_) {
    if (simulated_ && path != pmu_list) copy_recorded(*simulated_, path, files);
  }
  return files;
}

// A program that changes its user must still be able to read it.
const fs::path& HostFiles::root() {
  if (!root_.empty()) return root_;
  std::string pattern = absolute_path(temporary_directory()) + "/tally-pmu-XXXXXX";
  if (::mkdtemp(pattern.data()) == nullptr) throw os_error(errno, "make a folder for the PMU's files", "set TMPDIR");
  root_ = pattern;
  const fs::path list = pattern + std::string(pmu_list);
  make_directories(list);
  for (const auto& [path, text] : contents()) {
    make_directories(fs::path(pattern + path).parent_path());
    write_file(pattern + path, text);
    check_os(::chmod((pattern + path).c_str(), 0444), "protect {}{}", pattern, path);
  }
  check_os(::chmod(pattern.c_str(), 0755), "open up {}", pattern);
  for (const fs::directory_entry& entry : fs::recursive_directory_iterator(root_)) {
    if (entry.is_directory()) check_os(::chmod(entry.path().c_str(), 0755), "open up {}", entry.path().string());
  }
  const auto link = [&](const std::string& target, const std::string& name) {
    check_os(::symlink(target.c_str(), (list / name).c_str()), "list the PMU {}", name);
  };
  if (path_exists(pattern + std::string(core_pmu) + "/type")) link("../../../devices/cpu", "cpu");
  for (const host::Pmu& pmu : host::read_pmus()) {
    if (!pmu.is_core) link("/sys/devices/" + pmu.name, pmu.name);
  }
  return root_;
}

std::vector<process::SeccompRule> HostFiles::syscalls() const { return {{SYS_perf_event_open}}; }

std::optional<std::string> HostFiles::normal_form(InterceptedThread& thread, Address path) const {
  constexpr size_t longest_path = 256;
  const std::string asked = thread.task().memory().read_string(path, longest_path);
  if ((!asked.starts_with("/sys") && !asked.starts_with("/proc")) || asked.size() == longest_path) return std::nullopt;
  std::string normal = fs::path(asked).lexically_normal();
  const auto covers = [&](const std::string& top) { return normal == top || normal.starts_with(top + "/"); };
  return std::ranges::any_of(replaced_, covers) ? std::optional(std::move(normal)) : std::nullopt;
}

void HostFiles::set_looks(InterceptedThread& thread, unsigned looks) const {
  looks_left_[&thread] = looks;
  const translate::ThreadArea& area = translate::GuestThread::of(thread).area();
  for (const auto& [number, argument] : path_calls)
    area.watch_syscall(number, translate::ThreadArea::Watcher::paths, looks != 0);
}

// The path is looked at here, since a call that is wanted stops a second time, at its exit.
bool HostFiles::wants_all(InterceptedThread& thread) const {
  const process::Registers& call = thread.task().registers();
  const std::optional<size_t> argument = path_argument(call.syscall_number());
  if (!argument) return false;
  if (normal_form(thread, {call.syscall_argument(*argument)})) return true;
  if (unsigned& left = looks_left_[&thread]; left != 0) {
    if (--left == 0) set_looks(thread, 0);
  }
  return false;
}

Verdict HostFiles::entered(InterceptedThread& thread, Syscall& call) {
  set_looks(thread, most_idle_looks);
  if (call.number == SYS_perf_event_open) return {};
  uint64_t& argument = call.arguments[path_argument(call.number).value()];
  if (const std::optional<std::string> path = normal_form(thread, {argument})) {
    const std::string other = root().string() + *path;
    argument = translate::GuestThread::of(thread).area().stash(as_bytes({other.c_str(), other.size() + 1})).value;
  }
  return {};
}

void HostFiles::begins(translate::GuestThread& thread, translate::GuestThread* /*parent*/) {
  set_looks(thread, most_idle_looks);
}

}  // namespace tally::pmu::vpmu
