// Costs on traces that are made by hand. Their module does not exist, so each listing has one row for each frame.
#include <doctest/doctest.h>

#include <cmath>

#include "core/scratch.h"
#include "core/trace/writer.h"
#include "report/annotate/annotate.h"
#include "report/annotate/documents.h"

using namespace tally;
using namespace tally::annotate;
using trace::FrameId;

namespace {

// main calls walk, which calls itself and leaf. `step` is inlined into walk.
void write_recursive_trace(const std::string& path) {
  trace::Writer writer(path, {.events = {{.name = "cycles", .period = 10}, {.name = "misses", .period = 0}}});
  const trace::ModuleId module = writer.intern_module({.path = "/gone/app", .build_id = "ab12"});
  const auto frame = [&](uint64_t address, std::vector<trace::SourceLocation> locations) {
    return writer.add_frame({module, address, address & ~uint64_t{0xff}}, locations);
  };
  const FrameId in_main = frame(0x110, {{"main", "a.c", 30}});
  const FrameId body = frame(0x210, {{"step(int)", "a.c", 5}, {"walk(int)", "a.c", 20}});
  const FrameId calls_walk = frame(0x220, {{"walk(int)", "a.c", 21}});
  const FrameId calls_leaf = frame(0x230, {{"walk(int)", "a.c", 21}});
  const FrameId in_leaf = frame(0x310, {{"leaf", "a.c", 10}});
  const trace::CounterValue misses{1, 3};
  const auto add = [&](int count, std::vector<FrameId> stack) {
    for (int i = 0; i < count; ++i)
      writer.add(trace::Sample{.stack = writer.intern_stack(stack, false), .weight = 10, .counters = {&misses, 1}});
  };
  add(40, {in_main});
  add(20, {body, in_main});
  add(10, {body, calls_walk, calls_walk, in_main});
  add(25, {in_leaf, calls_leaf, calls_walk, in_main});
  add(5, {in_leaf, calls_leaf, in_main});
  writer.finish({.totals = {{"perf", Quality::sampled, 1000}, {"perf", Quality::sampled, 300}}});
}

}  // namespace

TEST_CASE("recursion counts once in a function, a line, an instruction and a neighbour") {
  const ScratchDirectory scratch;
  write_recursive_trace(scratch.file("trace"));
  const Annotation annotation = Annotator(scratch.file("trace")).annotation("step");
  REQUIRE(annotation.functions.size() == 1);
  const Listing& walk = annotation.functions[0];
  CHECK(walk.name == "walk(int)");
  CHECK(annotation.events[0].total == 1000);
  CHECK(walk.self == Costs{300, 90});
  CHECK(walk.total == Costs{600, 180});
  CHECK(walk.self_error[0] == doctest::Approx(196 * std::sqrt(0.3 * 0.7 / 100)).epsilon(0.05));

  REQUIRE(walk.instructions.size() == 3);
  CHECK(walk.instructions[1].called[0] == 350);
  CHECK(walk.instructions[2].called[0] == 300);

  const std::vector<SourceLine>& lines = walk.sources.at(0).lines;
  REQUIRE(lines.size() == 3);
  CHECK(lines[0].self[0] == 300);
  CHECK(lines[1].self[0] == 300);
  CHECK(lines[2].called[0] == 400);

  REQUIRE(walk.callers.size() == 2);
  CHECK(walk.callers[0].name == "main");
  CHECK(walk.callers[0].costs == Costs{600, 180});
  CHECK(walk.callers[1].costs == Costs{350, 105});
  CHECK(walk.callees.at(1).name == "leaf");
  CHECK(walk.callees.at(1).costs == Costs{300, 90});
}
