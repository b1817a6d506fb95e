// Linking and the conservation of flow, on code whose counters are set by hand.
#include <doctest/doctest.h>

#include "pmu/translate/code/verifier.h"
#include "tests/pmu/translate/sample_unit.h"

namespace tally::pmu::translate {
namespace {

using events::Portable;

//  0: mov $5, %ecx
//  5: nop
//  6: dec %ecx
//  8: jnz 5
// 10: ret
const std::vector<uint8_t> counted_loop = {0xb9, 5, 0, 0, 0, 0x90, 0xff, 0xc9, 0x75, 0xfb, 0xc3};

// One run of that loop, as its counters would have it: five rounds, of which four come by the jump back.
FlowCorrections run_counted_loop(SampleUnit& sample) {
  const NodeId start = sample.translate(0);
  sample.counter_of(sample.graph().find(5, NodeKind::entry, BranchKind::jump)) = 5;
  sample.counter_of(sample.body_at(5) + 1) = 1;
  return {{{start, 0}, 1}};
}

struct Executions final : FlowSink {
  void executed(const Unit& /*unit*/, const Node& body, unsigned first, uint64_t times) override {
    if (first == 0) by_source[body.source] += times;
  }
  void fell_through(const Unit& /*unit*/, const Node& /*body*/, uint64_t times) override { falls += times; }
  void called(const Unit& /*unit*/, uint32_t /*source*/, uint64_t /*times*/) override {}

  std::map<uint32_t, uint64_t> by_source;
  uint64_t falls = 0;
};

TEST_CASE("a loop's counts follow from two counters, and every sink hears of them") {
  SampleUnit sample(counted_loop);
  const FlowCorrections corrections = run_counted_loop(sample);
  CHECK(sample.graph().counter_nodes().size() == 2);
  std::array<Executions, 2> sinks;
  const SoftwareCounts counts =
      drain_flow(sample.unit, sample.area, corrections, std::array<FlowSink*, 2>{&sinks[0], &sinks[1]});
  CHECK(counts[Portable::instructions] == 1 + 5 * 3 + 1);
  CHECK(counts[Portable::cond_branches] == 5);
  CHECK(counts[Portable::taken_branches] == 4 + 1);
  CHECK(counts[Portable::returns] == 1);
  for (const Executions& sink : sinks) {
    CHECK(sink.by_source == std::map<uint32_t, uint64_t>{{0, 1}, {5, 5}, {10, 1}});
    CHECK(sink.falls == 1);
  }
  CHECK(drain_flow(sample.unit, sample.area, {}, {}) == SoftwareCounts{});
}

TEST_CASE("a thread that is taken out of a block is counted up to there") {
  for (const auto& [offset, run] : {std::pair{0U, 0U}, {1U, 1U}, {3U, 2U}}) {
    SampleUnit sample(counted_loop);
    FlowCorrections corrections = {{{sample.translate(0), 0}, 1}};
    sample.counter_of(sample.graph().find(5, NodeKind::entry, BranchKind::jump)) = 3;
    const Position position{&sample.unit, sample.body_at(5), offset};
    REQUIRE(is_boundary(position));
    CHECK(depart(position, corrections).pc == sample.unit.address_of(5 + offset));
    const SoftwareCounts counts = drain_flow(sample.unit, sample.area, corrections, {});
    CHECK(counts[Portable::instructions] == 1 + 2 * 3 + run);
    CHECK(counts[Portable::cond_branches] == 2);
  }
}

//  0: jz 4
//  2: nop
//  3: ret
//  4: ret
const std::vector<uint8_t> rare_exit = {0x74, 0x02, 0x90, 0xc3, 0xc3};

TEST_CASE("a jump that is rarely taken has its counter on that edge") {
  SampleUnit sample(rare_exit);
  sample.unit.jumps().expect({2});
  FlowCorrections corrections = {{{sample.translate(0), 0}, 10}};
  REQUIRE(find_graph_fault(sample.unit) == std::nullopt);
  REQUIRE(sample.graph().counter_nodes().size() == 1);
  const NodeId counter = sample.graph().counter_nodes().front();
  REQUIRE(sample.graph()[counter].kind == NodeKind::taken);
  uint64_t last_returns = 3;
  SUBCASE("and the thread has left") { sample.counter_of(counter) = 3; }
  SUBCASE("and the thread is killed before it adds to the counter") {
    sample.counter_of(counter) = 2;
    depart({&sample.unit, counter, 0}, corrections);
    last_returns = 2;
  }
  Executions sink;
  const SoftwareCounts counts = drain_flow(sample.unit, sample.area, corrections, std::array<FlowSink*, 1>{&sink});
  CHECK(sink.by_source == std::map<uint32_t, uint64_t>{{0, 10}, {2, 7}, {4, last_returns}});
  CHECK(sink.falls == 7);
  CHECK(counts[Portable::instructions] == 10 + 7 * 2 + last_returns);
  CHECK(counts[Portable::taken_branches] == 3 + 7 + last_returns);
}

TEST_CASE("a run tells the next which jumps it rarely took") {
  for (const auto& [falls, expected] : {std::pair{990U, std::vector<uint32_t>{2, 77}}, {500U, {77}}}) {
    SampleUnit sample(rare_exit);
    sample.unit.jumps().expect({77});
    sample.unit.jumps().start_measuring();
    const NodeId jump = sample.translate(0);
    sample.counter_of(jump + 1) = falls;
    drain_flow(sample.unit, sample.area, {{{jump, 0}, 1000}}, {});
    CHECK(sample.unit.jumps().rarely_taken() == expected);
  }
}

TEST_CASE("a cycle of jumps gets a counter, and a jump forwards gets none") {
  SampleUnit forwards({0xeb, 0x01, 0xcc, 0xc3});
  forwards.translate(0);
  CHECK(forwards.graph().counter_nodes().empty());
  CHECK(forwards.graph()[forwards.body_at(0)].successor() == forwards.body_at(3));

  SampleUnit cycle({0xeb, 0x01, 0xcc, 0xeb, 0xfb});
  cycle.translate(0);
  CHECK(cycle.graph().counter_nodes().size() == 1);
  CHECK(find_graph_fault(cycle.unit) == std::nullopt);
}

TEST_CASE("a call waits at a stub, and becomes a free edge once its target is translated") {
  SampleUnit sample({0xe8, 0x01, 0, 0, 0, 0xc3, 0x90, 0xc3});
  sample.translate(0);
  const NodeId stub = sample.graph().find(6, NodeKind::stub, BranchKind::call);
  REQUIRE(stub != no_node);
  CHECK(sample.graph()[sample.body_at(0)].successor() == no_node);

  sample.translate(6, Request::link, BranchKind::call);
  REQUIRE(sample.graph()[stub].is_dead());
  CHECK(sample.graph()[sample.graph()[stub].replacement()].kind == NodeKind::landing);
  CHECK(sample.graph().flows_to(sample.body_at(0), sample.body_at(6)));
  CHECK(find_graph_fault(sample.unit) == std::nullopt);
}

TEST_CASE("a call that closes a cycle passes a counter") {
  SampleUnit sample({0x90, 0xe8, 0xfa, 0xff, 0xff, 0xff, 0xc3});
  sample.translate(0);
  CHECK(sample.graph().find(0, NodeKind::entry, BranchKind::call) != no_node);
  CHECK(find_graph_fault(sample.unit) == std::nullopt);
}

TEST_CASE("a stale block leaves the index, and each version has a guard and a counter") {
  SampleUnit sample({0x90, 0xc3}, {}, true);
  for (int version = 0; version < 3; ++version) sample.unit.invalidate(sample.translate(0));
  CHECK(sample.graph().find_block(0) == no_node);
  CHECK(sample.graph().blocks_overlapping(0, 2).empty());
  CHECK(sample.count_nodes(NodeKind::smc_guard) == 3);
  CHECK(sample.count_nodes(NodeKind::own_counter) == 3);
  CHECK(find_graph_fault(sample.unit) == std::nullopt);
}

TEST_CASE("the verifier finds graphs that would miscount") {
  SampleUnit sample(counted_loop);
  sample.translate(0);
  REQUIRE(find_graph_fault(sample.unit) == std::nullopt);
  Graph& graph = sample.unit.graph();
  std::string expected;
  SUBCASE("a cycle with no counter") {
    graph[sample.body_at(5)].set_successor(sample.body_at(5));
    expected = "cycle";
  }
  SUBCASE("an edge to another address") {
    graph[sample.body_at(0)].set_successor(sample.body_at(10));
    expected = "leads elsewhere";
  }
  SUBCASE("a second counter") {
    graph.add_counter(sample.body_at(5) + 1);
    expected = "number of counters";
  }
  SUBCASE("a body of another size") {
    graph[sample.body_at(5)].set_plain_cache_size(4);
    expected = "do not add up";
  }
  CHECK(find_graph_fault(sample.unit).value_or("").find(expected) != std::string::npos);
}

}  // namespace
}  // namespace tally::pmu::translate
