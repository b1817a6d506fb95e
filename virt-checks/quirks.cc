#include "virt-checks/quirks.h"

#include <fmt/core.h>

#include <algorithm>
#include <array>

#include "core/error.h"

namespace tally::checks {
namespace {

using enum Quirk::Kind;
using enum Quirk::Who;
using host::Hypervisor;

constexpr std::string_view update_or_move =
    "update the kernel, microcode and hypervisor of the host, or use another machine";

constexpr auto catalogue = std::to_array<Quirk>({
    // Getting a counter.
    {"no-pmu", hardware, owner, "the kernel has found no PMU",
     "see 'dmesg | grep -i -e pmu -e perf' for its reason, and the firmware's settings"},
    {"no-perf-events", kernel, administrator, "this kernel has no perf_event_open",
     "use a Linux kernel built with CONFIG_PERF_EVENTS; gVisor has none"},
    {"seccomp", permission, administrator, "a seccomp filter forbids a system call that is needed",
     "allow perf_event_open and ptrace; in Docker, add --cap-add SYS_PTRACE --security-opt seccomp=unconfined"},
    {"paranoid", permission, administrator, "kernel.perf_event_paranoid forbids this user any counter",
     "run 'sudo sysctl kernel.perf_event_paranoid=1', outside any container"},
    {"perf-denied", permission, administrator, "a security module or a missing capability forbids counters",
     "look in the audit log for SELinux, AppArmor or lockdown, or grant CAP_PERFMON"},
    {"dead-counter", hardware, owner, "counters open, but nothing backs them",
     "turn on the hypervisor's virtual PMU and free the host's counters, or use another machine"},
    {"no-branch-counter", hardware, owner, "the PMU counts instructions, but has no branch counter",
     "pass the whole PMU through to this machine, or use another one"},
    {"filtered-event", hardware, owner, "the hypervisor offers only some of the PMU's events, and not this one",
     "have the hypervisor allow every event: vpmu=on for Xen, no PMU event filter for KVM"},
    {"wrong-event", hardware, owner, "the event code counts something else here",
     "update the kernel: a KVM host needs 5.18 or a backport for AMD Zen, and Lunar Lake needs its second unit mask"},
    {"contended", hardware, administrator, "the counters are contended: another job holds them",
     "stop other profilers and monitoring agents, on the host too"},
    {"host-contention", hardware, owner, "some counters stall, and the kernel is not told",
     "turn off the host's NMI watchdog and profilers"},
    {"one-counter", hardware, owner, "only one counter works, and rr wants a second for transactions or LL/SC",
     "free a counter, or give the machine more"},
    {"oversized-group", kernel, user, "a group that is too large for the PMU opens, and never counts",
     "keep groups to the size that counted, and check each reading's running time"},
    {"nmi-watchdog", kernel, administrator, "the NMI watchdog holds one counter on each CPU",
     "run 'sudo sysctl kernel.nmi_watchdog=0' if you need them all"},
    {"hybrid", hardware, user, "this CPU has several kinds of core, and an event counts on one kind only",
     "pin the program to cores of one kind that pass"},

    // Counting.
    {"drops-events", hardware, owner, "the counter loses events", update_or_move},
    {"overcount", hardware, owner, "the counter gains events that did not happen", update_or_move},
    {"smi-leak", hardware, owner, "firmware (SMI) code can be counted as the program's",
     "write 1 to /sys/devices/cpu/freeze_on_smi on the host, at each boot"},
    {"speclockmap", hardware, owner, "AMD's SpecLockMap counts the code after a locked instruction more than once",
     "set bit 54 of MSR 0xc0011020 on every CPU of the host, at each boot, as rr's zen_workaround.py does; under "
     "Secure Boot, that takes rr's kernel module, signed"},
    {"lock-miscount", hardware, owner, "locked instructions disturb the count", update_or_move},
    {"vmware-clusters", hardware, owner, "VMware emulates the instructions near CPUID, and their branches go uncounted",
     "put monitor_control.disable_hvsim_clusters = true in the .vmx file"},
    {"kvm-emulation", hardware, owner, "instructions that the hypervisor emulates are not counted",
     "update the host's kernel: KVM counts them from Linux 5.17"},
    {"cpuid-miscount", hardware, owner, "CPUID disturbs the count", update_or_move},
    {"interrupt-overcount", hardware, user, "interrupts, faults or system calls add to this event, as on most x86 CPUs",
     "count conditional branches instead, or let tally count this event in software"},
    {"system-call-miscount", hardware, owner, "system calls disturb the count, as Intel's erratum SRF7 does",
     "use another kind of core, or another machine"},
    {"fault-miscount", hardware, owner, "page faults disturb the count", update_or_move},
    {"signal-miscount", hardware, owner, "signal delivery disturbs the count", update_or_move},
    {"switch-miscount", hardware, owner, "the count is not kept across a context switch", update_or_move},
    {"load-miscount", hardware, owner, "other tasks on the CPU disturb the count", update_or_move},
    {"migration-miscount", hardware, user, "the count is not kept when a task moves to another CPU",
     "pin the program to one CPU, with taskset"},
    {"rep-miscount", hardware, owner, "rep instructions are not counted as one plain instruction", update_or_move},
    {"vector-miscount", hardware, owner, "some SSE instructions are counted as branches, as on Nehalem",
     "use another CPU; counts repeat on this one, but match no other"},
    {"x87-miscount", hardware, user, "x87 stack overflows and exceptions add to this event",
     "count conditional branches instead, or let tally count this event in software"},
    {"counter-wrap", hardware, owner, "the count jumps when the register passes 2^31 or 2^32, as under Parallels",
     "update the hypervisor, or use another"},
    {"in-txcp", hardware, owner, "an IN_TXCP counter falls behind once it is enabled again, as under old KVM",
     "update the host's kernel; rr works round it, but cannot record transactions"},
    {"group-read", kernel, administrator, "the members of a group, or the counters of another task, read wrongly",
     "update the kernel; until then read each counter alone, before its task exits"},
    {"direct-read", hardware, user, "reading the register from user mode (rdpmc) disagrees with read()",
     "use read(), as tally and rr do"},
    {"cpu-erratum", hardware, user, "the vendor lists an erratum on this core's branch event",
     "run 'pmucheck --thorough' before you rely on it; rr accepts the core"},
    {"unreliable-core", hardware, user, "this kind of core is known to overcount branches now and then",
     "pin the program to another kind of core, with taskset"},

    // Interrupts.
    {"no-interrupt", hardware, owner, "counters never raise an overflow interrupt",
     "use a hypervisor that passes the interrupt on (Xen on Arm does not), or check the firmware's PMU interrupt"},
    {"lost-interrupt", hardware, owner, "some overflow interrupts never arrive", update_or_move},
    {"kernel-entry-interrupt", kernel, administrator, "an overflow is dropped if its interrupt arrives in the kernel",
     "update the kernel: some of 2017 did this"},
    {"large-skid", hardware, owner, "overflow interrupts come later than rr allows, so a replay would overshoot",
     update_or_move},
    {"rare-skid", hardware, user, "an overflow interrupt is very late now and then, as rr expects of AMD Zen",
     "if a replay overshoots, run it again; from rr 5.8, 'rr replay --retry-transient-errors' does so by itself"},
    {"late-interrupt", hardware, owner, "overflow interrupts are late: they wait for the next entry to the kernel",
     "use real hardware or another hypervisor; totals are not affected"},
    {"xen-zero-counter", hardware, owner, "Xen rewrites an overflowed counter from 0 to 1",
     "use another hypervisor, or patch handle_pmc_quirk out of Xen; counting without interrupts is not affected"},
    {"interrupt-miscount", hardware, owner, "overflow interrupts disturb the count", update_or_move},
    {"late-period", kernel, administrator, "a new period starts only after the next overflow",
     "use a newer kernel, or another hypervisor; rr works round it only before Linux 3.14"},
    {"minimum-period", hardware, user, "the PMU refuses short periods",
     "use rr 5.9 or later, which allows for a minimum of 32, and sample with longer periods"},
    {"throttled", kernel, administrator, "the kernel throttles a counter that interrupts often, and events are lost",
     "raise kernel.perf_event_max_sample_rate, or sample with a longer period"},
    {"migration-interrupt", kernel, user, "an overflow can be missed when a task moves to another CPU",
     "pin the program to one CPU, as rr does"},
    {"step-miscount", hardware, owner, "single-stepping disturbs the count, so a replay stops at the wrong place",
     update_or_move},
    {"pebs-time", kernel, administrator, "precise (PEBS) samples carry the time at which their buffer was drained",
     "use Linux 6.1 or later; counts are not affected"},

    // What rr needs besides.
    {"rr-too-old", rr, user, "rr is too old for this CPU", "install a newer rr"},
    {"rr-new-kernel", rr, user, "rr is too old for this kernel, and aborts at each exec", "install rr 5.9 or later"},
    {"rr-too-new", rr, user, "this rr no longer knows this CPU", "install an older rr"},
    {"rr-small-cores", rr, user, "this rr may choose a small core of the hybrid CPU, where its event does not count",
     "run rr on the large cores, with taskset"},
    {"rr-pmu-name", rr, user, "rr looks for this core's PMU under another name than the kernel gives it",
     "change the PMU's name in rr's table (src/PerfCounters.cc), and build rr"},
    {"rr-offline-cpu", rr, administrator, "rr cannot read the id of an offline CPU, and refuses to start",
     "bring every CPU online"},
    {"unknown-cpu", rr, user, "no release of rr knows this CPU, so it is untested",
     "try rr's development branch, or name a like microarchitecture with 'rr -A'"},
    {"unsupported-cpu", hardware, user, "rr knows this kind of core, and does not support it",
     "use another kind of core, or another machine"},
    {"rr-mistakes-cpu", rr, user, "rr takes this CPU for another, and uses that one's event",
     "name the right microarchitecture with 'rr -A'"},
    {"rr-paranoid", permission, administrator, "kernel.perf_event_paranoid keeps rr from seeing context switches",
     "run 'sudo sysctl kernel.perf_event_paranoid=1', or use rr 5.9 on Linux 6.10, or the slow 'rr record -n'"},
    {"no-procfs", kernel, administrator, "/proc is not mounted", "run 'sudo mount -t proc proc /proc'"},
    {"ptrace-scope", permission, administrator, "Yama's kernel.yama.ptrace_scope forbids tracing a child",
     "set it to 1, which from 3 takes a reboot; at 2, CAP_SYS_PTRACE is enough"},
    {"ptrace-denied", permission, administrator, "this process may not trace its children",
     "leave any debugger or strace that follows forks, and look in the audit log for SELinux or AppArmor"},
    {"no-seccomp-filters", kernel, administrator, "this process cannot install a seccomp filter",
     "use a kernel built with CONFIG_SECCOMP_FILTER, outside any sandbox that forbids them"},
    {"old-kernel", kernel, administrator, "the kernel is older than rr allows", "use Linux 4.7 or later"},
    {"no-timestamp-trap", kernel, administrator,
     "reads of the timestamp counter cannot be trapped, and will not replay",
     "allow prctl(PR_SET_TSC); on AArch64 it needs Linux 6.12"},
    {"no-cpuid-faulting", hardware, owner,
     "CPUID cannot be trapped, so rr cannot hide RDRAND, and a recording replays only on this CPU model",
     "expose CPUID faulting to this machine, or record and replay on the same model"},
    {"no-lse", hardware, user, "this CPU has only LL/SC atomics, whose retries rr cannot replay",
     "use an Armv8.1 CPU or later"},
    {"no-xsave", hardware, owner, "without XSAVE and XSAVEC, recordings from most other machines will not replay",
     "expose both to this machine, or replay only its own recordings"},

    // What Tally's own engines need besides.
    {"no-translation", hardware, user, "the translate engine, and so the gate and replay, are for x86-64 only",
     "use an x86-64 machine for those; 'tally stat' and 'tally record' work here"},
    {"no-cpu-profile", hardware, owner,
     "the CPU lacks features of x86-64-v2, which the gate shows a program by default",
     "give the machine a newer CPU model, or set cpu_profile = \"native\" in the suite"},
    {"no-code-patching", kernel, administrator, "a tracer may not write to a program's code",
     "boot without proc_mem.force_override=never, and look in the audit log for SELinux or AppArmor"},
    {"no-code-cache", permission, administrator, "the translate engine cannot make its code cache",
     "allow memfd_create and executable shared memory; look at seccomp, SELinux and systemd's MemoryDenyWriteExecute"},
    {"address-space", permission, administrator, "the translate engine cannot have the addresses that it needs",
     "raise the limit on address space, and keep vm.mmap_min_addr low"},

    {"no-answer", kernel, user, "the check could not finish",
     "run pmucheck again, with a longer --timeout on a busy machine"},
});

std::string_view how_to_expose_events(const host::Facts& facts) {
  if (facts.cloud.name == "AWS") return "choose a metal instance, or a size that spans a whole socket";
  if (facts.cloud.name == "Google Cloud") return "set performanceMonitoringUnit to STANDARD, on a type such as C4";
  return "choose a bare-metal instance, or one that the provider lists as having the whole PMU";
}

std::string_view how_to_expose_pmu(const host::Facts& facts) {
  if (facts.cloud.name == "AWS") {
    return "choose a metal instance, or a size that spans a whole socket; smaller ones have a part of the PMU or none";
  }
  if (facts.cloud.name == "Google Cloud") {
    return "choose a machine type that offers a PMU, such as C4, and set performanceMonitoringUnit to STANDARD";
  }
  if (!facts.cloud.name.empty()) return "choose a bare-metal instance, or one that the provider lists as having a PMU";
  switch (facts.hypervisor.kind) {
    case Hypervisor::kvm:
    case Hypervisor::qemu:
      // The user of a container or a micro-VM is seldom the one who starts the guest.
      if (!facts.container.empty() || (facts.hypervisor.kind == Hypervisor::kvm && !facts.qemu_firmware)) {
        return "ask whoever runs this virtual machine to turn on its virtual PMU, or use a bare-metal machine or an "
               "instance type that has a PMU";
      }
      return "start the guest with '-cpu host,pmu=on' (libvirt: host-passthrough), on a host that has kvm.enable_pmu "
             "on and no hybrid CPU";
    case Hypervisor::xen: return "boot Xen with vpmu=on and no watchdog; on Intel, rr then meets xen-zero-counter";
    case Hypervisor::vmware: return "turn on 'Virtualize CPU performance counters' (vpmc.enable = \"TRUE\")";
    case Hypervisor::hyper_v: return "stop the VM and run 'Set-VMProcessor NAME -Perfmon @(\"pmu\")' on the host";
    case Hypervisor::wsl2: return "set hardwarePerformanceCounters=true under [wsl2] in .wslconfig, and restart WSL";
    case Hypervisor::qemu_tcg: return "run the guest under KVM, with '-accel kvm -cpu host'";
    case Hypervisor::gvisor: return "run the container with another runtime, such as runc";
    default: return "turn on the hypervisor's virtual PMU, or use a machine that has one";
  }
}

std::string_view who_can_fix(Quirk::Who who, const host::Facts& facts) {
  if (who == user) return "user";
  if (who == administrator || !facts.hypervisor.present()) return "administrator";
  return facts.cloud.name.empty() ? "VM host" : "cloud provider";
}

// The remedy of the catalogue, or one that suits this host better.
std::string remedy_for(const Quirk& quirk, const host::Facts& facts) {
  const bool is_guest = facts.hypervisor.present();
  const bool is_rented = is_guest && !facts.cloud.name.empty();
  if (is_guest && quirk.id == "no-pmu") return std::string(how_to_expose_pmu(facts));
  if (is_rented && (quirk.id == "filtered-event" || quirk.id == "dead-counter")) {
    return std::string(how_to_expose_events(facts));
  }
  if (is_rented && quirk.who == owner) {
    return "choose a bare-metal instance or another type, or report it to the provider, who alone can mend the host";
  }
  if (quirk.id == "smi-leak" && !is_guest) {
    return fmt::format("run 'echo 1 | sudo tee {}', at each boot", facts.cpu.groups.front().freeze_on_smi_path());
  }
  if (quirk.id == "speclockmap" && !is_guest && facts.kernel.locked_down) {
    return "the kernel is locked down, as Secure Boot leaves it, so rr's zen_workaround.py cannot write the MSR: sign "
           "and load rr's kernel module (third-party/zen-pmu-workaround), or turn Secure Boot off";
  }
  return std::string(quirk.remedy);
}

}  // namespace

std::span<const Quirk> all_quirks() { return catalogue; }

void explain_quirk(Finding& finding, const host::Facts& facts) {
  if (finding.quirk.empty()) return;
  const auto* quirk = std::ranges::find(catalogue, finding.quirk, &Quirk::id);
  if (quirk == catalogue.end()) throw Error(fmt::format("the quirk '{}' is not in the catalogue", finding.quirk));
  finding.cause = quirk->cause;
  // A check may know better.
  if (finding.remedy.empty()) finding.remedy = remedy_for(*quirk, facts);
  finding.kind = std::array{"hardware", "permission", "kernel", "rr"}.at(quirk->kind);
  if (finding.who.empty()) finding.who = who_can_fix(quirk->who, facts);
  if (quirk->id == "no-pmu" && facts.hypervisor.present()) {
    finding.cause = "the hypervisor exposes no PMU to this virtual machine";
  }
}

}  // namespace tally::checks
