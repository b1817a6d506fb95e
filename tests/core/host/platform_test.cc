#include <doctest/doctest.h>

#include "core/host/facts.h"

namespace tally::host {
namespace {

// The registers are those that each hypervisor documents for leaf 0x40000000.
constexpr const char* x86_guest = "machine = x86_64\ncpuid 1 0 = 0 0 0x80000000 0\n";
constexpr const char* kvm_leaf = "cpuid 0x40000000 0 = 0 0x4b4d564b 0x564b4d56 0x4d\n";
constexpr const char* hyper_v_leaf = "cpuid 0x40000000 0 = 0 0x7263694d 0x666f736f 0x76482074\n";

std::string hypervisor_of(const std::string& host) { return std::string(read_hypervisor(RecordedSource(host)).id()); }

}  // namespace

TEST_CASE("hypervisors are recognised") {
  const std::string guest = x86_guest;
  CHECK(hypervisor_of("machine = x86_64") == "none");
  CHECK(hypervisor_of(guest) == "other");
  CHECK(hypervisor_of(guest + kvm_leaf) == "kvm");
  CHECK(hypervisor_of(guest + hyper_v_leaf) == "hyper-v");
  CHECK(hypervisor_of(guest + "cpuid 0x40000000 0 = 0 0x566e6558 0x65584d4d 0x4d4d566e") == "xen");
  CHECK(hypervisor_of(guest + "cpuid 0x40000000 0 = 0 0x61774d56 0x4d566572 0x65726177") == "vmware");
  CHECK(hypervisor_of(guest + "cpuid 0x40000000 0 = 0 0x54474354 0x43544743 0x47435447") == "qemu-tcg");
  CHECK(hypervisor_of("machine = aarch64") == "unknown");
  CHECK(hypervisor_of("machine = aarch64\n/sys/class/dmi/id/sys_vendor = Amazon EC2") == "kvm");
}

TEST_CASE("a hypervisor that shows another's CPUID is still recognised") {
  const std::string guest = x86_guest;
  CHECK(hypervisor_of(guest + hyper_v_leaf + "cpuid 0x40000100 0 = 0 0x4b4d564b 0x564b4d56 0x4d") == "kvm");
  CHECK(hypervisor_of(guest + hyper_v_leaf + "release = 5.15.167.4-microsoft-standard-WSL2") == "wsl2");
  CHECK(hypervisor_of(guest + kvm_leaf + "version = #1 SMP Sun Jan 10 15:06:54 PST 2016") == "gvisor");
  CHECK(hypervisor_of(guest + kvm_leaf + "/sys/hypervisor/type = xen") == "xen");
}

TEST_CASE("clouds are named from DMI, and containers from their marks") {
  const auto cloud = [](const std::string& fact) { return read_cloud(RecordedSource("/sys/class/dmi/id/" + fact)); };
  CHECK(cloud("sys_vendor = Amazon EC2\n/sys/class/dmi/id/product_name = c5.large").instance_type == "c5.large");
  CHECK(cloud("bios_version = 4.11.amazon").name == "AWS");
  CHECK(cloud("product_name = Google Compute Engine").name == "Google Cloud");
  CHECK(cloud("chassis_asset_tag = 7783-7084-3265-9085-8269-3286-77").name == "Azure");
  CHECK(cloud("sys_vendor = Dell Inc.").name.empty());
  CHECK(read_container(RecordedSource("/.dockerenv =")) == "docker");
  CHECK(read_container(RecordedSource("/run/.containerenv =")) == "podman");
  CHECK(read_container(RecordedSource("/proc/self/cgroup = 0::/kubepods/pod1")) == "kubernetes");
  CHECK(read_container(RecordedSource()).empty());
}

TEST_CASE("a host that shows nothing still has a CPU") {
  const Facts facts = read_facts(RecordedSource());
  CHECK(facts.cpu.groups.size() == 1);
  CHECK(!facts.privileges.seccomp_filter);
}

}  // namespace tally::host
