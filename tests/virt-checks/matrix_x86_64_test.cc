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
      {"hybrid", "fff", "hybrid"},
      {"contended", "fff", "contended"},
      {"host-contention", "fff", "host-contention"},
      {"one-counter", "ppp", "one-counter"},
      {"oversized-group", "ppp", "oversized-group"},
      {"nmi-watchdog", "ppp", "nmi-watchdog"},

      {"drops-events", "fff", "drops-events"},
      {"overcount", "fff", "overcount"},
      {"smi-leak", "fff", "smi-leak"},
      {"speclockmap", "fff", "speclockmap"},
      {"vmware-clusters", "fff", "vmware-clusters"},
      {"kvm-emulation", "ppp", "kvm-emulation"},
      {"interrupt-overcount", "ppp", "interrupt-overcount"},
      {"system-call-miscount", "fff", "system-call-miscount"},
      {"fault-miscount", "fff", "fault-miscount"},
      {"signal-miscount", "fff", "signal-miscount"},
      {"switch-miscount", "fff", "switch-miscount"},
      {"load-miscount", "fff", "load-miscount"},
      {"migration-miscount", "fff", "migration-miscount"},
      {"rep-miscount", "fff", "rep-miscount"},
      {"vector-miscount", "fff", "vector-miscount"},
      {"x87-miscount", "ppp", "x87-miscount"},
      {"lock-miscount", "fff", "lock-miscount"},
      {"cpuid-miscount", "fff", "cpuid-miscount"},
      {"step-miscount", "pff", "step-miscount"},
      {"counter-wrap", "fff", "counter-wrap"},
      {"in-txcp", "ppp", "in-txcp"},
      {"group-read", "fff", "group-read"},
      {"direct-read", "ppp", "direct-read"},

      {"xen-zero-counter", "pff", "xen-zero-counter"},
      {"adds-per-interrupt", "pff", "interrupt-miscount"},
      {"drops-per-interrupt", "pff", "interrupt-miscount"},
      {"no-interrupt", "pff", "no-interrupt"},
      {"lost-interrupt", "pff", "lost-interrupt"},
      {"kernel-entry-interrupt", "pff", "kernel-entry-interrupt"},
      {"large-skid", "pff", "large-skid"},
      {"late-interrupt", "pff", "late-interrupt"},
      {"late-period", "ppp", "late-period"},
      {"minimum-period", "ppp", "minimum-period"},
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
      {"no-seccomp-filters", "ppf", "no-seccomp-filters"},
      {"no-timestamp-trap", "ppf", "no-timestamp-trap"},
      {"no-cpuid-faulting", "ppp", "no-cpuid-faulting"},
      {"old-rr", "ppf", "rr-too-old"},
      {"unknown-cpu", "ppf", "unknown-cpu"},
      {"unsupported-cpu", "ppf", "unsupported-cpu"},
      {"rr-mistakes-cpu", "ppf", "rr-mistakes-cpu"},
      {"cpu-erratum", "ppp", "cpu-erratum"},
      {"big-little", "fff", "hybrid unreliable-core unsupported-cpu"},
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
  REQUIRE(diagnoses().size() == pmu::sim::all_scenarios().size());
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

TEST_CASE("tally calls a counter exact only if counting passes") {
  for (const Diagnosis& each : diagnoses()) {
    INFO(each.scenario);
    CHECK((offer_after(result_of(each.scenario)).quality == Quality::exact) == (each.verdicts[0] == 'p'));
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
}

}  // namespace tally::checks
