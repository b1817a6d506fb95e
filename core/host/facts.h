// Everything that Tally knows about a machine without measuring it. Reading it all takes about a millisecond, changes
// nothing and never fails: what cannot be read, as in an empty chroot, is left empty.
#pragma once

#include <map>
#include <optional>
#include <string>
#include <vector>

#include "core/host/cpu.h"
#include "core/host/platform.h"
#include "core/json_fwd.h"

namespace tally::host {

struct Kernel {
  std::string release;
  std::string boot_id;
  // Those that bear on counting and tracing, by their names under kernel.: "perf_event_paranoid", "yama.ptrace_scope".
  std::map<std::string, int64_t> sysctls;
  bool locked_down = false;  // as Secure Boot leaves most distributions' kernels: not even root may write an MSR

  bool at_least(unsigned major, unsigned minor) const;
  std::optional<int64_t> sysctl(const std::string& name) const;
};

// What this process may do.
struct Privileges {
  std::optional<bool> seccomp_filter;  // unknown without /proc
  // In another user namespace than the first, capabilities do not count with perf_event_open.
  bool user_namespace = false;
  bool cap_sys_admin = false;
  bool cap_sys_ptrace = false;
  bool cap_perfmon = false;

  // The levels above 2 are a patch of Debian's and Ubuntu's, which only CAP_SYS_ADMIN is sure to pass.
  bool overrides_paranoid(int64_t level) const {
    return !user_namespace && (cap_sys_admin || (cap_perfmon && level <= 2));
  }
};

struct Facts {
  Cpu cpu;
  Hypervisor hypervisor;
  Cloud cloud;
  std::string container;
  Kernel kernel;
  Privileges privileges;
  std::vector<Pmu> pmus;  // empty only if sysfs is not there
  bool qemu_firmware = false;

  bool has_core_pmu() const;
};

Kernel read_kernel(const Source& source = this_machine());
Privileges read_privileges(const Source& source = this_machine());
Facts read_facts(const Source& source = this_machine());

// The "host" object of docs/schemas/pmucheck.schema.json.
Json to_json(const Facts& facts);
// For traces and headers: "cpu", "cpu_id", "hypervisor", "kernel" and so on. Facts that are empty are left out.
std::map<std::string, std::string> to_key_values(const Facts& facts);

}  // namespace tally::host
