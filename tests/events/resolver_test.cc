#include <doctest/doctest.h>

#include <algorithm>
#include <random>

#include "core/text.h"
#include "tests/events/hosts.h"

namespace tally::events {

using doctest::Contains;

// The codes are those of linux/perf_event.h and of the vendors' manuals.
TEST_CASE("each form of name has its encoding") {
  DescribedHost host("skylake_server");
  const std::map<std::string, std::string> expected = {
      {"Cycles", "type=0 config=0x0 user"},
      {"instructions:k", "type=0 config=0x1 kernel"},
      {"cycles:uk:pp", "type=0 config=0x0 precise=2"},
      {"llc-load-misses", "type=3 config=0x10002 user"},
      {"dTLB-stores", "type=3 config=0x103 user"},
      {"cs", "type=1 config=0x3"},
      {"r5101C4", "type=4 config=0x5101c4 user"},
      {"ticks", "type=4 config=0x5101c4 user"},
      {"calls", "type=4 config=0x2c4 user"},
      {"BR_INST_RETIRED:NEAR_TAKEN:c=1", "type=4 config=0x10020c4 user"},
      {"cpu/event=0xc0,umask=1,inv,cmask=10/k", "type=4 config=0xa8001c0 kernel"},
      {"cpu/event=0xb7,umask=1,offcore_rsp=0x3fbc000001/", "type=4 config=0x1b7 config1=0x3fbc000001 user"},
      {"OFFCORE_RESPONSE_0:DMND_DATA_RD:ANY_RESPONSE", "type=4 config=0x1b7 config1=0x10001 user"},
      {"cpu/ldlat=30,mem-loads/", "type=4 config=0x1cd config1=0x1e precise=1+ user"},
      {"uncore_imc/cas_count_read/", "type=13 config=0x304 + type=14 config=0x304"},
      {"uncore_imc_1/event=4,umask=0xc/", "type=14 config=0xc04"},
      {"energy-pkg", "type=9 config=0x2"},
      {"sched:sched_switch", "type=2 config=0x13c"},
  };
  for (const auto& [name, encoding] : expected) CHECK(host.encoding(name) == encoding);
}

TEST_CASE("an uncore event is read once on each socket, and has its unit") {
  const Event event = DescribedHost("skylake_server").resolver.resolve("cas_count_read");
  CHECK(event.unit == "MiB");
  CHECK(event.scale == 64.0 / (1 << 20));
  REQUIRE(event.encodings.size() == 2);
  CHECK(event.encodings[1].per_cpu_only);
  CHECK(event.encodings[1].cpus == std::vector{0, 2});
}

TEST_CASE("a hybrid CPU has an encoding for each kind of core") {
  DescribedHost host("alder_lake");
  CHECK(host.encoding("instructions") == "type=0 config=0x800000001 user + type=0 config=0x400000001 user");
  CHECK(host.encoding("rc0") == "type=8 config=0xc0 user + type=4 config=0xc0 user");
  CHECK(host.encoding("ticks") == "type=4 config=0x5111c4 user + type=8 config=0x517ec4 user");
  CHECK(host.resolver.resolve("cpu_atom/event=0xc0/").encodings.at(0).cpus == std::vector{2, 3});
}

TEST_CASE("AMD's event numbers are split, and its memory samples come from IBS") {
  DescribedHost host("zen4");
  CHECK(host.encoding("cpu/event=0x1c2/") == "type=4 config=0x1000000c2 user");
  CHECK(host.encoding("mem-samples") == "type=11 config=0x80000");
  CHECK(host.resolver.resolve("mem-samples").encodings.at(0).samples_memory);
  CHECK(host.resolver.resolve("mem-loads").why_no_encoding.c_str() == Contains("mem-samples"));
}

TEST_CASE("no event stands in for another") {
  DescribedHost host("zen4");
  CHECK(host.resolver.resolve("skl::BR_INST_RETIRED:NEAR_CALL").encodings.empty());
  CHECK(host.resolver.resolve("calls").encodings.empty());
  // The software engines see nothing of the kernel.
  CHECK(host.resolver.resolve("instructions:u").portable);
  CHECK_FALSE(host.resolver.resolve("instructions:uk").portable);
}

TEST_CASE("groups are numbered across lists, and pass on their modifiers") {
  DescribedHost host("skylake_server");
  const std::vector<std::string> lists = {"{cycles,instructions}:kD, cs", "{cpu/event=1,name=Mine/,r2},cs"};
  std::vector<std::string> seen;
  for (const Event& event : host.resolver.resolve_lists(lists)) {
    seen.push_back(fmt::format("{} {} {}", event.name, event.group, event.pinned));
  }
  CHECK(join(seen, "|") == "cycles:kD 1 true|instructions:kD 1 true|cs 0 false|Mine 2 false|r2 2 false");
}

TEST_CASE("a bad name is refused with its cause") {
  DescribedHost host("skylake_server");
  const std::map<std::string, const char*> expected = {
      {"cpu/event=0x100/", "must fit in config:0-7"},
      {"cpu/umsak=1/", "did you mean 'umask'"},
      {"cpu/event=x/", "cannot be 'x'"},
      {"cpu/event=1,period=5/", "with -c"},
      {"cpu/event=1", "malformed"},
      {"powre/energy-pkg/", "did you mean 'power'"},
      {"power/energy-pkg/u", "cannot tell user mode"},
      {"sched:sched_swich", "did you mean 'sched:sched_switch'"},
      {"cs:u", "would count nothing"},
      {"cal:main", "did you mean 'call:main'"},
      {"call:", "needs a name"},
      {"{cycles,{cs}}", "group inside a group"},
      {"{cycles", "no '}'"},
      {"cycles}", "stray"},
      {"cycles,{cycles}", "two different counters"},
      {std::string(5000, 'x'), "over 4096 bytes"},
  };
  for (const auto& [list, message] : expected) CHECK(host.refusal(list).c_str() == Contains(message));
}

TEST_CASE("any list of names splits back into them") {
  const std::vector<std::string> names = {"cycles:u",          "cpu/event=1,umask=2/k",        "call:f(int, char)",
                                          "mem:0x10/8:w",      "call:map<a, b<c>>::operator<", "call:operator,(A, B)",
                                          "line:a/b.c:12",     "call:f()::{lambda(a, b)#1}",   "write:0x1000/4",
                                          "call:A::operator->"};
  std::mt19937 random(1);
  for (int round = 0; round < 300; ++round) {
    std::vector<std::string> items;
    std::vector<ListedEvent> expected;
    for (int groups = 0; items.size() < 4;) {
      const int group = random() % 2 == 0 ? 0 : ++groups;
      std::vector<std::string> members(group == 0 ? 1 : 1 + random() % 3);
      for (std::string& member : members) expected.push_back({member = names[random() % names.size()], group});
      items.push_back(group == 0 ? members.front() : "{" + join(members, ",") + "}");
    }
    CHECK(split_event_list(join(items, round % 2 == 0 ? "," : " , ")) == expected);
  }
}

TEST_CASE("any text gives events or an Error") {
  const std::vector<std::string> pieces = {"cpu/", "event", "=", "1",  "/",    ",", "{",
                                           "}",    ":",     "u", "cs", "mem:", "r", " "};
  DescribedHost host("alder_lake");
  std::mt19937 random(2);
  int accepted = 0;
  for (int round = 0; round < 600; ++round) {
    std::string text;
    for (size_t left = 1 + random() % 5; left > 0; --left) text += pieces[random() % pieces.size()];
    if (!host.refusal(text).empty()) continue;
    ++accepted;
    for (const Event& event : host.resolve(text)) CHECK_FALSE(event.encodings.empty());
  }
  CHECK(accepted > 0);
}

}  // namespace tally::events
