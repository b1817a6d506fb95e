#include <doctest/doctest.h>

#include "pmu/sim/hosts.h"
#include "simulation.h"
#include "virt-checks/accuracy.h"
#include "virt-checks/rr_version.h"

namespace tally::checks {
namespace {

using pmu::sim::Scenario;

Finding preflight(std::string_view check, const std::string& host, const std::string& rr = {},
                  const pmu::sim::Model& model = {}) {
  return finding_in(examine_scenario({.host = host, .model = model, .rr_version = rr}, {.cpus = {0}}), check);
}

bool mentions(const std::string& text, std::string_view part) { return text.find(part) != std::string::npos; }

}  // namespace

TEST_CASE("rr's version is read however it is written, and compared by number") {
  for (const char* text : {"5.9.0", "v5.9.0", " rr version 5.9.0\n", "rr version 5.9.0-12-gabc", "5.9.0+dfsg"}) {
    CHECK(parse_rr_version(text) == "5.9.0");
  }
  for (const char* text : {"", "five", "5..9", "rr: not found", "-5"}) CHECK(!parse_rr_version(text));
  CHECK(rr_is_at_least("5.10", "5.9"));
  CHECK(rr_is_at_least("master", "5.9"));
  CHECK(!rr_is_at_least("5.9.0", "master"));
}

TEST_CASE("the first rr that knows a CPU is named") {
  const std::string meteor_lake = pmu::sim::intel_host(0xaa, "");
  CHECK(preflight("rr-cpu", meteor_lake, "5.8.0").remedy == "install rr 5.9 or later");
  CHECK(preflight("rr-cpu", meteor_lake, "5.9.0").status == Status::pass);
  const std::string granite_rapids = pmu::sim::intel_host(0xad, "");
  CHECK(preflight("rr-cpu", granite_rapids, "5.9.0").status == Status::fail);
  CHECK(preflight("rr-cpu", granite_rapids).status == Status::warn);
  CHECK(preflight("rr-cpu", granite_rapids, "master").status == Status::pass);
}

TEST_CASE("an unknown CPU is called untested, with the candidate event that is exact on it") {
  for (const auto& [config, name] : std::map<uint64_t, std::string>{{0x517ec4, "r517ec4"}, {0x5101c4, "r5101c4"}}) {
    const Finding finding = preflight("rr-cpu", pmu::sim::intel_host(0xfe, ""), {}, {.tick_config = config});
    CHECK(finding.evidence == "intel-6-fe is untested; ticks (" + name + ") counts exactly on it");
  }
}

TEST_CASE("on Arm, one core that rr does not know rules out the others") {
  CHECK(preflight("rr-cpu", pmu::sim::arm_host(0xd0b, 0xd05), "5.9.0").status == Status::pass);
  CHECK(preflight("rr-cpu", pmu::sim::arm_host(0xd0b, 0xd80), "5.9.0").quirk == "rr-too-old");
  CHECK(preflight("rr-cpu", pmu::sim::arm_host(0xd0b, 0xfff), "5.9.0").quirk == "unknown-cpu");
}

TEST_CASE("perf_event_paranoid of 2 needs rr 5.9 and a new kernel, or a capability") {
  const std::string host = pmu::sim::intel_host(0x6a, "") + "/proc/sys/kernel/perf_event_paranoid = 2\n";
  const std::string perfmon = "/proc/self/status = CapEff: 4000000000\n";
  CHECK(preflight("paranoid", host, "5.9.0").status == Status::pass);
  CHECK(preflight("paranoid", host, "5.8.0").kind == "permission");
  CHECK(preflight("paranoid", host + perfmon, "5.8.0").status == Status::pass);
  CHECK(preflight("paranoid", host + perfmon + "/proc/self/uid_map = 0 1000 1\n", "5.8.0").status == Status::fail);
}

TEST_CASE("a missing PMU is named even where a sysctl refuses first") {
  Scenario scenario = pmu::sim::find_scenario("no-pmu");
  scenario.host += "/proc/sys/kernel/perf_event_paranoid = 3\n";
  scenario.model.open_error = EACCES;
  CHECK(quirks_of(examine_scenario(scenario)) == "no-pmu");
}

TEST_CASE("the remedy for a missing PMU fits the platform, and names who can apply it") {
  const std::string bare = pmu::sim::intel_host(0x6a, "") + "/sys/bus/event_source/devices/cpu = <absent>\n";
  const std::string kvm = pmu::sim::guest_of(bare, "KVMKVMKVM");
  const std::vector<std::array<std::string, 3>> platforms{
      {bare, "firmware", "administrator"},
      {kvm, "-cpu host,pmu=on", "VM host"},
      {pmu::sim::guest_of(bare, "XenVMMXenVMM"), "vpmu=on", "VM host"},
      {pmu::sim::guest_of(bare, "VMwareVMware"), "vpmc.enable", "VM host"},
      {pmu::sim::guest_of(bare, "Microsoft Hv"), "Set-VMProcessor", "VM host"},
      {pmu::sim::guest_of(bare, "Microsoft Hv") + "release = 5.15.1-microsoft-standard-WSL2", ".wslconfig", "VM host"},
      {pmu::sim::guest_of(bare, "TCGTCGTCGTCG"), "-accel kvm", "VM host"},
      {kvm + "/sys/class/dmi/id/sys_vendor = Amazon EC2", "whole socket", "cloud provider"},
      {kvm + "/sys/class/dmi/id/product_name = Google Compute Engine", "STANDARD", "cloud provider"}};
  for (const auto& [host, remedy, who] : platforms) {
    const Finding finding = preflight("pmu", host, {}, {.open_error = ENOENT});
    CHECK_MESSAGE(mentions(finding.remedy, remedy), finding.remedy);
    CHECK(finding.who == who);
  }
}

TEST_CASE("skids are put in buckets by powers of two") {
  std::string text;
  for (const auto& [least, greatest, interrupts] : bucket_skids(std::vector<uint64_t>{0, 0, 1, 4, 7, 8})) {
    text += std::to_string(least) + "-" + std::to_string(greatest) + ":" + std::to_string(interrupts) + " ";
  }
  CHECK(text == "0-0:2 1-1:1 2-3:0 4-7:2 8-15:1 ");
}

}  // namespace tally::checks
