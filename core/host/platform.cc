#include "core/host/platform.h"

#include <fmt/core.h>

#include <algorithm>

#include "core/text.h"

namespace tally::host {
namespace {

struct HypervisorSigns {
  std::string_view id;
  std::string_view name;
  std::string_view cpuid_signature;
  std::string_view dmi_vendor;
};

// In the order of Hypervisor::Kind.
constexpr std::array<HypervisorSigns, 13> hypervisor_signs{{
    {"none", "none", "", ""},
    {"unknown", "none detected", "", ""},
    {"kvm", "KVM", "KVMKVMKVM", "Google"},
    {"xen", "Xen", "XenVMMXenVMM", "Xen"},
    {"vmware", "VMware", "VMwareVMware", "VMware"},
    {"hyper-v", "Hyper-V", "Microsoft Hv", ""},
    {"wsl2", "WSL2", "", ""},
    {"qemu-tcg", "QEMU TCG", "TCGTCGTCGTCG", ""},
    {"qemu", "QEMU", "", "QEMU"},
    {"gvisor", "gVisor", "", ""},
    {"virtualbox", "VirtualBox", "VBoxVBoxVBox", "innotek"},
    {"parallels", "Parallels", " lrpepyh  vr", "Parallels"},
    {"other", "an unrecognised hypervisor", "", ""},
}};

bool mentions(std::string_view text, std::string_view part) { return text.find(part) != std::string_view::npos; }

std::string dmi_field(const Source& source, std::string_view name) {
  return source.read_line(fmt::format("/sys/class/dmi/id/{}", name));
}

std::optional<Hypervisor::Kind> match_sign(std::string_view HypervisorSigns::* sign, std::string_view text) {
  const auto found = std::ranges::find_if(hypervisor_signs, [&](const HypervisorSigns& each) {
    return !(each.*sign).empty() && text.starts_with(each.*sign);
  });
  if (found == hypervisor_signs.end()) return std::nullopt;
  return static_cast<Hypervisor::Kind>(found - hypervisor_signs.begin());
}

Hypervisor hypervisor_from_cpuid(const Source& source) {
  if ((source.cpuid(1, 0).ecx >> 31) == 0) return {};
  // KVM and Xen move their signature up when they imitate Hyper-V for Windows guests.
  std::string signature;
  for (const uint32_t base : {0x40000100U, 0x40000000U}) {
    const CpuidLeaf leaf = source.cpuid(base, 0);
    signature = cpuid_text({leaf.ebx, leaf.ecx, leaf.edx});
    if (const auto kind = match_sign(&HypervisorSigns::cpuid_signature, signature)) {
      return {*kind, {}, "CPUID signature " + signature};
    }
  }
  return {Hypervisor::other, {}, "CPUID signature " + signature};
}

Hypervisor hypervisor_from_firmware(const Source& source) {
  const std::string vendor = dmi_field(source, "sys_vendor");
  const std::string product = dmi_field(source, "product_name");
  const std::string evidence = fmt::format("DMI names {} {}", vendor, product);
  if (mentions(product, "metal")) return {Hypervisor::none, {}, evidence};
  if (vendor == "Amazon EC2" || mentions(product, "KVM")) return {Hypervisor::kvm, {}, evidence};
  if (vendor.starts_with("Microsoft") && product == "Virtual Machine") return {Hypervisor::hyper_v, {}, evidence};
  if (const auto kind = match_sign(&HypervisorSigns::dmi_vendor, vendor)) return {*kind, {}, evidence};
  if (mentions(source.read_line("/sys/firmware/devicetree/base/compatible"), "linux,dummy-virt")) {
    return {Hypervisor::qemu, {}, "the device tree is that of QEMU's virt board"};
  }
  return {Hypervisor::unknown, {}, {}};
}

}  // namespace

std::string_view Hypervisor::id() const { return hypervisor_signs[kind].id; }
std::string_view Hypervisor::name() const { return hypervisor_signs[kind].name; }

Hypervisor read_hypervisor(const Source& source) {
  const System system = source.system();
  // These three show the CPUID of whatever they run on, so they come first.
  if (mentions(system.version, "Sun Jan 10 15:06:54 PST 2016")) {
    return {Hypervisor::gvisor, {}, "the kernel has gVisor's fixed build date"};
  }
  if (source.read_line("/sys/hypervisor/type") == "xen") {
    const std::string version =
        source.read_line("/sys/hypervisor/version/major") + "." + source.read_line("/sys/hypervisor/version/minor");
    return {Hypervisor::xen, version == "." ? "" : version,
            std::string(trim("/sys/hypervisor says xen " + source.read_line("/sys/hypervisor/guest_type")))};
  }
  if (mentions(system.release, "microsoft-standard")) return {Hypervisor::wsl2, {}, "kernel " + system.release};
  return system.machine == "x86_64" ? hypervisor_from_cpuid(source) : hypervisor_from_firmware(source);
}

bool has_qemu_firmware(const Source& source) { return dmi_field(source, "sys_vendor") == "QEMU"; }

Cloud read_cloud(const Source& source) {
  const std::string vendor = dmi_field(source, "sys_vendor");
  const std::string product = dmi_field(source, "product_name");
  const std::string tag = dmi_field(source, "chassis_asset_tag");
  if (vendor == "Amazon EC2") return {"AWS", product};
  if (mentions(dmi_field(source, "bios_version"), "amazon")) return {"AWS", {}};
  if (product == "Google Compute Engine") return {"Google Cloud", {}};
  if (tag == "7783-7084-3265-9085-8269-3286-77") return {"Azure", {}};
  if (tag == "OracleCloud.com") return {"Oracle Cloud", {}};
  for (const char* name :
       {"Alibaba Cloud", "DigitalOcean", "Hetzner", "Linode", "Scaleway", "Tencent Cloud", "Vultr"}) {
    if (vendor.starts_with(name)) return {name, {}};
  }
  return {};
}

std::string read_container(const Source& source) {
  const std::string groups = source.read("/proc/self/cgroup").value_or("");
  if (mentions(groups, "kubepods") || !source.list("/var/run/secrets/kubernetes.io").empty()) return "kubernetes";
  if (source.read("/run/.containerenv")) return "podman";
  if (source.read("/.dockerenv") || mentions(groups, "/docker")) return "docker";
  if (mentions(groups, "/lxc")) return "lxc";
  const std::string declared = source.read_line("/run/systemd/container");
  return declared == "wsl" ? "" : declared;
}

}  // namespace tally::host
