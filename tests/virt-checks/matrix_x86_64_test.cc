// Every check against every model. The probes are this architecture's, and several models concern x86 instructions.

#include <doctest/doctest.h>

#include "core/files.h"
#include "simulation.h"
#include "virt-checks/quirks.h"
#include "virt-checks/trust.h"

namespace tally::checks {
namespace {

struct Diagnosis {
  std::string scenario;
  std::string verdicts;  // counting, overflow and rr: pass, fail or undetermined
  std::string quirks;    // all that may be named, and must be
};

const std::vector<Diagnosis>& diagnoses() {
  static const std::vector<Diagnosis> table{
      {"ideal", "ppp", ""},
      {"ideal-zen", "ppp", ""},
      {"ideal-bulldozer", "ppp", ""},
      {"ideal-arm", "ppp", ""},

      {"no-pmu", "fff", "no-pmu"},
      {"dead-counter", "fff", "dead-counter"},
      {"no-branch-counter", "fff", "no-branch-counter"},
      {"filtered-event", "fff", "filtered-event"},
      {"wrong-event", "fff", "wrong-event"},
      {"hybrid", "ffp", "hybrid"},
      {"contended", "fff", "contended"},
      {"host-contention", "ppp", "host-contention"},
      {"rr-counters", "ppf", "host-contention"},
      {"one-counter", "ppf", "one-counter"},
      {"oversized-group", "ppp", "oversized-group"},
      {"nmi-watchdog", "ppp", "nmi-watchdog"},

      {"drops-events", "fff", "drops-events"},
      {"overcount", "fff", "overcount"},
      {"smi-leak", "fff", "smi-leak"},
      {"freeze-on-smi", "ppf", "smi-leak"},
      {"speclockmap", "fff", "speclockmap"},
      {"vmware-clusters", "fff", "vmware-clusters"},
      {"kvm-emulation", "ppp", "kvm-emulation"},
      {"interrupt-overcount", "ppp", "interrupt-overcount"},
      {"system-call-miscount", "fff", "system-call-miscount"},
      {"fault-miscount", "fff", "fault-miscount"},
      {"signal-miscount", "fff", "signal-miscount"},
      {"switch-miscount", "fff", "switch-miscount"},
      {"load-miscount", "fff", "load-miscount"},
      {"migration-miscount", "ffp", "migration-miscount"},
      {"rep-miscount", "fff", "rep-miscount"},
      {"vector-miscount", "ffp", "vector-miscount"},
      {"x87-miscount", "ppp", "x87-miscount"},
      {"lock-miscount", "fff", "lock-miscount"},
      {"cpuid-miscount", "ffp", "cpuid-miscount"},
      {"step-miscount", "pff", "step-miscount"},
      {"counter-wrap", "fff", "counter-wrap"},
      {"narrow-writes", "ppp", ""},
      {"in-txcp", "ppp", "in-txcp"},
      {"group-read", "ffp", "group-read"},
      {"direct-read", "ppp", "direct-read"},

      {"xen-zero-counter", "pff", "xen-zero-counter"},
      {"adds-per-interrupt", "pff", "interrupt-miscount"},
      {"drops-per-interrupt", "pff", "interrupt-miscount"},
      {"no-interrupt", "pff", "no-interrupt"},
      {"lost-interrupt", "pff", "lost-interrupt"},
      {"kernel-entry-interrupt", "pff", "kernel-entry-interrupt"},
      {"large-skid", "pff", "large-skid"},
      {"rare-skid", "ppp", "rare-skid"},
      {"late-interrupt", "pff", "late-interrupt"},
      {"late-period", "ppf", "late-period"},
      {"minimum-period", "ppp", "minimum-period"},
      {"rr-minimum-period", "ppf", "minimum-period"},
      {"throttled", "ppp", "throttled"},
      {"migration-interrupt", "ppp", "migration-interrupt"},
      {"pebs-time", "ppp", "pebs-time"},

      {"seccomp", "uuf", "seccomp"},
      {"paranoid", "uuf", "paranoid"},
      {"perf-denied", "uuf", "perf-denied"},
      {"ptrace-scope", "ppf", "ptrace-scope"},
      {"ptrace-denied", "ppf", "ptrace-denied"},
      {"rr-paranoid", "ppf", "rr-paranoid"},
      {"gvisor", "fff", "no-perf-events"},
      {"old-kernel", "ppf", "old-kernel"},
      {"rr-new-kernel", "ppf", "rr-new-kernel"},
      {"no-seccomp-filters", "ppf", "no-seccomp-filters"},
      {"no-timestamp-trap", "ppf", "no-timestamp-trap"},
      {"no-cpuid-faulting", "ppp", "no-cpuid-faulting"},
      {"container", "uuf", "seccomp"},
      {"no-procfs", "ppf", "no-procfs"},
      {"no-code-patching", "ppp", "no-code-patching"},
      {"no-code-cache", "ppp", "no-code-cache"},
      {"address-space", "ppp", "address-space"},
      {"no-cpu-profile", "ppp", "no-cpu-profile"},
      {"old-rr", "ppf", "rr-too-old"},
      {"new-rr", "ppf", "rr-too-new"},
      {"rr-small-cores", "ppf", "hybrid rr-small-cores"},
      {"unknown-cpu", "ppf", "unknown-cpu"},
      {"unsupported-cpu", "ppf", "unsupported-cpu"},
      {"rr-mistakes-cpu", "ppf", "rr-mistakes-cpu"},
      {"cpu-erratum", "ppp", "cpu-erratum"},
      {"big-little", "ffp", "hybrid unreliable-core unsupported-cpu"},
      {"rr-pmu-name", "fff", "hybrid rr-pmu-name unreliable-core unsupported-cpu"},
      {"rr-offline-cpu", "ppf", "rr-offline-cpu"},
      {"no-lse", "ppf", "no-lse"},
      {"no-xsave", "ppp", "no-xsave"},
  };
  return table;
}

const Result& result_of(const std::string& scenario) {
  static std::map<std::string, Result> results;
  if (!results.contains(scenario)) results.emplace(scenario, examine_simulation(scenario, {}));
  return results.at(scenario);
}

}  // namespace

TEST_CASE("each fault is diagnosed as itself, and as nothing else") {
  REQUIRE(diagnoses().size() + pmu::sim::common_machines().size() == pmu::sim::all_scenarios().size());
  for (const Diagnosis& expected : diagnoses()) {
    INFO(expected.scenario);
    CHECK(quirks_of(result_of(expected.scenario)) == expected.quirks);
    CHECK(verdicts_of(result_of(expected.scenario)) == expected.verdicts);
  }
}

TEST_CASE("every check can both pass and object, and every quirk can be found") {
  std::set<std::string> passed, objected, found{"no-answer"};  // isolation_test.cc has that one
  const auto note = [&](const Result& result) {
    for (const Finding& finding : result.findings) {
      if (finding.status == Status::pass) passed.insert(finding.id);
      if (finding.status >= Status::warn) objected.insert(finding.id);
      found.insert(finding.quirk);
    }
  };
  for (const Diagnosis& each : diagnoses()) note(result_of(each.scenario));
  note(examine_simulation("x87-miscount", plan_for("instructions")));
  // These checks come after others that see the same faults, so they run alone.
  for (const auto& [id, scenario] : std::map<std::string_view, std::string_view>{
           {"taken-branches", "dead-counter"}, {"not-taken-branches", "wrong-event"}, {"groups", "dead-counter"}}) {
    note(examine_simulation(scenario, {.checks = {&*std::ranges::find(all_checks(), id, &Check::id), 1}}));
  }
  for (const Check& check : all_checks()) {
    const std::string id(check.id);
    INFO(id);
    CHECK(objected.contains(id));
    CHECK((passed.contains(id) || id == "in-txcp"));
  }
  for (const Quirk& quirk : all_quirks()) CHECK_MESSAGE(found.contains(std::string(quirk.id)), std::string(quirk.id));
}

TEST_CASE("the software verdict fails for just what Tally's own engines need") {
  const std::map<std::string, std::string> blockers{{"seccomp", "seccomp"},
                                                    {"ptrace-scope", "ptrace-scope"},
                                                    {"ptrace-denied", "ptrace-denied"},
                                                    {"no-seccomp-filters", "no-seccomp-filters"},
                                                    {"no-procfs", "no-procfs"},
                                                    {"no-code-patching", "no-code-patching"},
                                                    {"no-code-cache", "no-code-cache"},
                                                    {"address-space", "address-space"},
                                                    {"no-cpu-profile", "no-cpu-profile"}};
  for (const Diagnosis& each : diagnoses()) {
    INFO(each.scenario);
    const Result& result = result_of(each.scenario);
    const std::string expected = result.facts.cpu.architecture == "aarch64" ? "no-translation"
                                 : blockers.contains(each.scenario)         ? blockers.at(each.scenario)
                                                                            : "";
    CHECK(blockers_of(result, Level::software) == expected);
    CHECK(result.verdicts[Level::software] == (expected.empty() ? Verdict::pass : Verdict::fail));
  }
}

TEST_CASE("wrap passes only where the register has crossed the boundary") {
  CHECK(finding_in(result_of("narrow-writes"), "wrap").status == Status::skip);
  pmu::sim::Scenario scenario = pmu::sim::find_scenario("narrow-writes");
  scenario.model.counter.bad_carry = true;
  CHECK(finding_in(examine_scenario(scenario), "wrap").status == Status::skip);
  CHECK(finding_in(examine_scenario(scenario, {.cpus = {3}, .thorough = true}), "wrap").quirk == "counter-wrap");
}

TEST_CASE("instructions that gain by interrupts are named as that, and as nothing else") {
  for (const char* scenario : {"interrupt-overcount", "skylake-server", "zen3-desktop", "aws-partial-pmu"}) {
    for (const char* event : {"instructions", "branches"}) {
      INFO(std::string(scenario), " ", std::string(event));
      CHECK(blockers_of(examine_simulation(scenario, plan_for(event))) == "interrupt-overcount");
    }
  }
}

TEST_CASE("on an Arm with no branch counter, instructions stand in") {
  pmu::sim::Scenario scenario = pmu::sim::find_scenario("ideal-arm");
  scenario.model.offered = pmu::sim::Model::Offered::no_branches;
  const Result result = examine_scenario(scenario);
  CHECK(blockers_of(result) == "no-branch-counter");
  CHECK(finding_in(result, "long-run").event == "instructions");
}

TEST_CASE("IN_TXCP passes on a healthy CPU with transactions") {
  pmu::sim::Scenario scenario = pmu::sim::find_scenario("in-txcp");
  scenario.model = {};
  CHECK(finding_in(examine_scenario(scenario), "in-txcp").status == Status::pass);
}

TEST_CASE("a check needs only checks that come before it") {
  std::set<std::string_view> earlier;
  for (const Check& check : all_checks()) {
    for (const std::string_view need : split_words(check.needs)) CHECK(earlier.contains(need));
    CHECK(earlier.insert(check.id).second);
  }
}

TEST_CASE("the manual has every check and every quirk") {
  const std::string checks = read_file(TALLY_TESTS_DIR "/../docs/pmucheck.md");
  const std::string quirks = read_file(TALLY_TESTS_DIR "/../docs/quirks.md");
  for (const Check& check : all_checks()) {
    CHECK_MESSAGE(checks.find("`" + std::string(check.id) + "`") != std::string::npos, std::string(check.id));
  }
  for (const Quirk& quirk : all_quirks()) {
    CHECK_MESSAGE(quirks.find("| `" + std::string(quirk.id) + "` |") != std::string::npos, std::string(quirk.id));
  }
}

TEST_CASE("tally calls a counter exact only if counting passes, and no counter stalls") {
  for (const Diagnosis& each : diagnoses()) {
    INFO(each.scenario);
    const bool trusted = each.verdicts[0] == 'p' && each.quirks != "host-contention";
    CHECK((offer_after(result_of(each.scenario)).quality == Quality::exact) == trusted);
  }
  for (const char* scenario : {"drops-events", "speclockmap", "host-contention"}) {
    CHECK(offer_after(result_of(scenario)).quality == Quality::unverified);
  }
  for (const char* scenario : {"dead-counter", "wrong-event", "contended", "hybrid"}) {
    CHECK(!offer_after(result_of(scenario)).quality);
  }
  for (const char* scenario : {"interrupt-overcount", "kvm-emulation", "x87-miscount"}) {
    CHECK(offer_after(examine_simulation(scenario, plan_for("instructions"))).quality == Quality::unverified);
  }
}

TEST_CASE("ticks are fit for a replay only if overflow passes") {
  CHECK(!why_ticks_are_unfit("ideal"));
  CHECK(why_ticks_are_unfit("xen-zero-counter").value_or("").starts_with("Xen"));
  CHECK(why_ticks_are_unfit("large-skid"));
  CHECK(why_ticks_are_unfit("rare-skid"));
}

}  // namespace tally::checks
