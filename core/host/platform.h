// What lies between this process and the hardware: hypervisor, cloud and container. Nothing here uses the network.
#pragma once

#include <string>

#include "core/host/source.h"

namespace tally::host {

struct Hypervisor {
  // `qemu` is an Arm guest, which cannot tell KVM from TCG. `unknown` is an Arm machine that shows no sign either way.
  enum Kind { none, unknown, kvm, xen, vmware, hyper_v, wsl2, qemu_tcg, qemu, gvisor, virtualbox, parallels, other };
  Kind kind = none;
  std::string version;   // where it tells
  std::string evidence;  // how it was recognised

  bool present() const { return kind != none && kind != unknown; }
  std::string_view id() const;    // "hyper-v"
  std::string_view name() const;  // "Hyper-V"
};

struct Cloud {
  std::string name;  // "AWS", "Google Cloud", "Azure" and so on; empty if none
  std::string instance_type;
};

Hypervisor read_hypervisor(const Source& source = this_machine());
// Whether the DMI tables are QEMU's own. Clouds and micro-VMs use KVM too, without QEMU's options.
bool has_qemu_firmware(const Source& source = this_machine());
// From the DMI tables alone.
Cloud read_cloud(const Source& source = this_machine());
// "docker", "podman", "kubernetes", "lxc" and so on; empty if none.
std::string read_container(const Source& source = this_machine());

}  // namespace tally::host
