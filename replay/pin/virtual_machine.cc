#include "replay/pin/virtual_machine.h"

#include <linux/sched.h>
#include <sys/utsname.h>
#include <unistd.h>

#include <algorithm>

#include "core/files.h"
#include "core/text.h"
#include "replay/guest/namespaces.h"
#include "replay/pin/pinned_memory.h"
#include "replay/pin/virtual_clock.h"

namespace tally::replay {
namespace {

constexpr std::string_view cpu_folder = "/sys/devices/system/cpu/";

bool is_list_of_cpus(std::string_view path) {
  const std::string_view name = path.starts_with(cpu_folder) ? path.substr(cpu_folder.size()) : "";
  return name == "online" || name == "possible" || name == "present";
}

// Half the memory is free, as sysinfo(2) has it too.
std::string virtual_meminfo() {
  constexpr uint64_t total = VirtualMachine::memory_size >> 10;
  std::string text;
  const auto add = [&](std::string_view name, uint64_t size) { text += fmt::format("{:<16}{:>8} kB\n", name, size); };
  add("MemTotal:", total);
  add("MemFree:", total / 2);
  add("MemAvailable:", total / 2);
  for (const char* name : {"Buffers:", "Cached:", "SwapCached:", "Active:", "Inactive:", "SwapTotal:", "SwapFree:",
                           "Dirty:", "Shmem:", "Slab:", "SReclaimable:", "Committed_AS:"}) {
    add(name, 0);
  }
  add("CommitLimit:", total / 2);
  add("Hugepagesize:", 2048);
  return text;
}

// Containers deny clone3, and the C library then starts its threads with clone. That is to happen on every host.
bool has_fallback(const process::Memory& memory, const Call& call) {
  constexpr uint64_t old_flags = 0xffff'ffff;
  const auto flags = memory.read_value<uint64_t>(call.pointer(0) + offsetof(clone_args, flags));
  const auto stack = memory.read_value<uint64_t>(call.pointer(0) + offsetof(clone_args, stack));
  return stack.value_or(0) != 0 && (flags.value_or(0) & CLONE_VM) != 0 &&
         (*flags & ~(old_flags | CLONE_CLEAR_SIGHAND)) == 0;
}

// Ids in a namespace of the program's own mean nothing here, so those get the benefit of the doubt.
bool is_unknown_thread(int id, Tid asker) {
  return id < 0 || (id > 0 && ::getpgid(id) < 0 && errno == ESRCH && !has_own_ids(asker));
}

}  // namespace

std::optional<int64_t> VirtualMachine::answer(process::Task& task, const Call& call) {
  const process::Memory& memory = task.memory();
  if (call.number == SYS_clone3 && has_fallback(memory, call)) return -ENOSYS;
  constexpr uint64_t first_cpu = 1;
  const auto size = static_cast<uint32_t>(call[1]);
  if (call.number == SYS_sched_getaffinity) {
    if (size == 0 || size % sizeof first_cpu != 0) return -EINVAL;
    if (is_unknown_thread(call.integer(0), task.tid())) return -ESRCH;
    return memory.write_value(call.pointer(2), first_cpu) ? int64_t{sizeof first_cpu} : -EFAULT;
  }
  if (call.number != SYS_sched_setaffinity) return std::nullopt;
  // Any CPU will do, so that a command under `taskset -c 3` still runs.
  constexpr uint32_t largest_mask = 1024;
  const std::string mask = read_range(memory, {call.pointer(2), call.pointer(2) + std::min(size, largest_mask)});
  if (mask.empty() && size != 0) return -EFAULT;
  if (is_unknown_thread(call.integer(0), task.tid())) return -ESRCH;
  return mask.find_first_not_of('\0') == std::string::npos ? -EINVAL : 0;
}

void VirtualMachine::pin_outputs(const process::Memory& memory, const Call& call) {
  if (call.number != SYS_uname) return;
  constexpr std::array<char, sizeof(utsname::nodename)> name = {"localhost"};
  overwrite_value(memory, call.pointer(0) + offsetof(utsname, nodename), name);
}

bool VirtualMachine::lacks_file(std::string_view path) {
  if (path == "/proc/cgroups" || path.starts_with("/sys/fs/cgroup/") || path.starts_with("/sys/devices/system/node"))
    return true;
  // The other CPUs, and the caches and speeds of the first.
  const std::string_view name = path.starts_with(cpu_folder) ? path.substr(cpu_folder.size()) : "";
  return name.size() > 3 && name.starts_with("cpu") && name[3] >= '0' && name[3] <= '9' &&
         (name[3] != '0' || name.starts_with("cpu0/cache") || name.starts_with("cpu0/cpufreq"));
}

bool VirtualMachine::has_text_for(std::string_view path) {
  return is_list_of_cpus(path) || path == "/proc/cpuinfo" || path == "/proc/meminfo" ||
         (path.starts_with("/proc/") && base_name(path) == "cgroup");
}

std::string VirtualMachine::text_of(std::string_view path, std::string_view real_text) const {
  if (is_list_of_cpus(path)) return "0\n";
  if (path == "/proc/cpuinfo") return cpuinfo(real_text);
  return path == "/proc/meminfo" ? virtual_meminfo() : "0::/\n";
}

// The speed is that of the virtual time stamp counter.
std::string VirtualMachine::cpuinfo(std::string_view real_text) const {
  const auto real = [&](std::string_view name) { return std::string(find_field(real_text, name).value_or("")); };
  const bool is_native = cpu_.is_native();
  return fmt::format(
      "processor\t: 0\nvendor_id\t: {}\nmodel name\t: {}\ncpu MHz\t\t: 1000.000\ncache size\t: {}\nphysical id\t: 0\n"
      "siblings\t: 1\ncore id\t\t: 0\ncpu cores\t: 1\nflags\t\t: {}\nbogomips\t: 2000.00\n\n",
      is_native ? real("vendor_id") : "GenuineIntel", is_native ? real("model name") : cpu_.name(),
      is_native ? real("cache size") : "8192 KB", is_native ? real("flags") : join(cpu_.features(), " "));
}

}  // namespace tally::replay
