#include <doctest/doctest.h>

#include "pmu/sim/hosts.h"
#include "simulation.h"
#include "tests/events/rr_cpus.h"
#include "virt-checks/accuracy.h"
#include "virt-checks/rr_version.h"

namespace tally::checks {
namespace {

using pmu::sim::Scenario;

Finding preflight(std::string_view check, const std::string& host, const std::string& rr = {},
                  const pmu::sim::Model& model = {}) {
  return finding_in(examine_scenario({.host = host, .model = model, .rr_version = rr}, {.cpus = {0}}), check);
}

// "p", "w" or "f" for each of 5.4 to 5.9 and master: what a check says, or "s" if it is skipped.
std::string by_release(std::string_view check, const std::string& host, const pmu::sim::Model& model = {}) {
  std::string letters;
  for (const events::RrRelease release : events::rr_releases) {
    letters += to_string(preflight(check, host, to_string(release), model).status).front();
  }
  return letters;
}

}  // namespace

TEST_CASE("rr's version is read however it is written, and compared by number") {
  for (const char* text : {"5.9.0", "v5.9.0", " rr version 5.9.0\n", "rr version 5.9.0-12-gabc", "5.9.0+dfsg"}) {
    CHECK(parse_rr_version(text) == "5.9.0");
  }
  for (const char* text : {"", "five", "5..9", "rr: not found", "-5"}) CHECK(!parse_rr_version(text));
  CHECK((events::parse_rr_release("5.10") > events::parse_rr_release("5.9")));
  CHECK((events::parse_rr_release("master") > events::parse_rr_release("5.9.0")));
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

TEST_CASE("rr-cpu fails just where rr refuses to start, for every CPU and release") {
  size_t cells = 0;
  for (const events::RrCpuFact& fact : events::rr_cpu_facts()) {
    const Result result = examine_cpu_model(fact.id, {.cpus = {0}, .rr_version = to_string(fact.release)});
    const bool refuses = fact.name == "-" || fact.name == "IntelMerom" || fact.name == "IntelPenryn";
    INFO(to_string(fact.id), " with rr ", to_string(fact.release));
    CHECK(finding_in(result, "rr-cpu").status == (refuses ? Status::fail : Status::pass));
    CHECK(result.verdicts[Level::rr] != Verdict::pass);
    ++cells;
  }
  CHECK(cells == 1057);
}

TEST_CASE("each release has its own conditions") {
  using namespace pmu::sim;
  const std::string kaby_lake = intel_host(0x9e, "");
  CHECK(by_release("minimum-period", kaby_lake, {.counter = {.minimum_period = 32}}) == "fffffww");
  CHECK(by_release("minimum-period", kaby_lake, {.counter = {.minimum_period = 128}}) == "fffffff");
  CHECK(by_release("kernel", kaby_lake + "release = 4.4.0\n") == "pppffff");
  const std::string at_two = kaby_lake + sysctl_line("perf_event_paranoid", 2);
  const std::string perfmon = "/proc/self/status = CapEff: 4000000000\n";
  CHECK(by_release("paranoid", at_two) == "fffffpp");
  CHECK(by_release("paranoid", at_two + perfmon) == "fpppppp");
  CHECK(by_release("paranoid", at_two + perfmon + "/proc/self/uid_map = 0 1000 1\n") == "fffffff");
  const std::string thawed = "/sys/devices/cpu/freeze_on_smi = 0\n";
  CHECK(by_release("freeze-on-smi", intel_host(0xa5, "") + thawed) == "wwwwwwf");
  CHECK(by_release("freeze-on-smi", kaby_lake + thawed) == "sssssss");
}

TEST_CASE("freeze_on_smi is named by the file that is there, and a guest's root can set it") {
  const Finding hybrid = preflight("freeze-on-smi", pmu::sim::find_scenario("alder-lake-laptop").host, "master");
  CHECK(hybrid.status == Status::warn);
  CHECK(mentions(hybrid.remedy, "/sys/devices/cpu_core/freeze_on_smi"));
  const Finding rented = preflight("freeze-on-smi", pmu::sim::find_scenario("aws-whole-pmu").host, "master");
  CHECK(rented.status == Status::fail);
  CHECK(rented.who == "administrator");
  CHECK(!mentions(rented.remedy, "host"));
}

TEST_CASE("the rr verdict is that of the cores which the release would choose") {
  const auto chosen = [](const char* scenario, const char* rr, std::vector<int> cpus = {}) {
    const Result result = examine_simulation(scenario, {.cpus = std::move(cpus), .rr_version = rr});
    return format_cpu_list(result.rr_cpus) + " " + std::string(to_string(result.verdicts[Level::rr]));
  };
  CHECK(chosen("big-little", "5.6") == "0-1 pass");
  CHECK(chosen("big-little", "5.6", {2, 3}) == "2-3 fail");
  CHECK(chosen("hybrid", "master") == "0-1 pass");
  CHECK(chosen("hybrid", "master", {2, 3}) == "2-3 fail");
  CHECK(chosen("rr-small-cores", "5.9") == "0-3 fail");
  CHECK(chosen("rr-small-cores", "5.9", {0, 1}) == "0-1 pass");
}

TEST_CASE("a fault of the whole host is found although the first CPU is one that rr passes over") {
  Scenario scenario{.host = pmu::sim::arm_host(0xd05, 0xd0b) + pmu::sim::sysctl_line("perf_event_paranoid", 2) +
                            "/sys/bus/event_source/devices/armv8_pmuv3_0 = <absent>\n"
                            "/sys/bus/event_source/devices/armv8_pmuv3/type = 8\n"
                            "/sys/bus/event_source/devices/armv8_pmuv3/cpus = 2-3\n",
                    .rr_version = "5.8"};
  CHECK(blockers_of(examine_scenario(scenario)) == "rr-paranoid");
}

TEST_CASE("rr needs one counter on a Zen, and two on an Intel unless it sees that there is only one") {
  const auto blockers = [](const std::string& host, const pmu::sim::Model& model) {
    return blockers_of(examine_scenario({.host = host, .model = model}, {.cpus = {0}}));
  };
  const std::string intel = pmu::sim::intel_host(0x6a, "");
  CHECK(blockers(pmu::sim::amd_host(0x19, 0x01, ""), {.counters_backed = 1}).empty());
  CHECK(blockers(intel, {.cycle_counter = true, .counters_backed = 2}).empty());
  CHECK(blockers(intel, {.cycle_counter = true, .counters_backed = 1}) == "host-contention");
  CHECK(blockers(intel, {.counters = 1, .cycle_counter = true}) == "one-counter");
  CHECK(blockers(intel, {.counters = 1}) == "one-counter");
  CHECK(blockers(intel, {.counters_backed = 1}).empty());
}

TEST_CASE("a Zen may be late now and then, but not often, and no other core may") {
  const std::string zen = pmu::sim::amd_host(0x19, 0x21, "");
  CHECK(preflight("skid", zen, {}, {.counter = {.rare_skid_one_in = 2}}).quirk == "large-skid");
  const pmu::sim::Model rarely{.counter = {.rare_skid_one_in = 16, .rare_skid = 9000}};
  CHECK(blockers_of(examine_scenario({.host = pmu::sim::intel_host(0x6a, ""), .model = rarely})) == "large-skid");
}

TEST_CASE("Turin is judged as a Zen, and is sent to rr -A by every release") {
  for (const events::RrRelease release : events::rr_releases) {
    const Result result = examine_simulation("rr-mistakes-cpu", {.cpus = {0}, .rr_version = to_string(release)});
    CHECK(verdicts_of(result) == "ppf");
    CHECK(mentions(result.obstacle(Level::rr)->remedy, "rr -A zen record"));
  }
}

TEST_CASE("an Ice Lake that QEMU numbers as a Tremont passes with rr's event") {
  const Result result = examine_scenario(
      {.host = pmu::sim::intel_host(0x86, ""), .model = {.tick_config = 0x5111c4}, .rr_version = "5.9"});
  CHECK(quirks_of(result).empty());
}

TEST_CASE("the way to turn SpecLockMap off suits the host") {
  const auto remedy = [](const char* scenario) { return examine_simulation(scenario, {}).obstacle(Level::rr)->remedy; };
  CHECK(remedy("zen3-secure-boot").starts_with("the kernel is locked down"));
  CHECK(remedy("speclockmap").starts_with("set bit 54"));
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
      {kvm + pmu::sim::dmi_lines("QEMU", "Standard PC"), "-cpu host,pmu=on", "VM host"},
      {kvm + pmu::sim::dmi_lines("QEMU", "Standard PC") + "/.dockerenv =", "ask whoever runs", "VM host"},
      {kvm, "ask whoever runs", "VM host"},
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
