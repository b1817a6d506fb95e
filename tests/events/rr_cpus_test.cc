#include "tests/events/rr_cpus.h"

#include <doctest/doctest.h>

#include <set>

namespace tally::events {
namespace {

// "IntelKabylake" and "Kaby Lake" both give "kabylake".
std::string plain_name(std::string_view name) {
  std::string key = to_lower(name);
  std::erase(key, ' ');
  for (const std::string_view vendor : {"intel", "amd"}) {
    if (key.starts_with(vendor)) key.erase(0, vendor.size());
  }
  if (key.ends_with("rapid")) key += 's';
  return key.starts_with("f15") ? "bulldozer" : key;
}

}  // namespace

TEST_CASE("the table takes each CPU for what each release of rr does") {
  const std::vector<RrCpuFact> facts = rr_cpu_facts();
  CHECK(facts.size() == 1057);
  for (const RrCpuFact& fact : facts) {
    const Core* core = core_for_rr(fact.id, fact.release);
    INFO(to_string(fact.id), " with rr ", to_string(fact.release));
    CHECK(plain_name(core != nullptr ? core->name : "-") == plain_name(fact.name));
  }
}

TEST_CASE("the table knows no CPU that rr does not") {
  std::set<std::string> listed;
  std::set<std::pair<std::string, unsigned>> families;
  for (const RrCpuFact& fact : rr_cpu_facts()) {
    listed.insert(to_string(fact.id));
    families.emplace(fact.id.vendor, fact.id.family);
  }
  for (const auto& [vendor, family] : families) {
    for (unsigned model = 0; model <= 0xff; ++model) {
      const host::CpuId id{vendor, family, model};
      CHECK_MESSAGE(first_rr_release(id).has_value() == listed.contains(to_string(id)), to_string(id));
    }
  }
}

}  // namespace tally::events
