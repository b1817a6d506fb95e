// bench_make_trace FILE SAMPLES STACKS: a trace of a made-up program, for sizes that would take hours to record.
//
// The program has 5,000 functions of 16 addresses each, a quarter of them in inlined code, and 8 threads. Its stacks
// are mostly 10 to 25 frames deep. Half the samples fall evenly on all the stacks, and half on a hot few.
#include <fmt/core.h>

#include <random>

#include "core/text.h"
#include "core/trace/writer.h"

namespace tally::trace {
namespace {

constexpr unsigned function_count = 5000;
constexpr unsigned addresses_per_function = 16;
constexpr unsigned thread_count = 8;
constexpr uint64_t period = 1'000'000;

std::vector<FrameId> add_frames(Writer& writer) {
  const ModuleId module = writer.intern_module({.path = "/opt/demo/server"});
  std::vector<FrameId> frames;
  for (unsigned function = 0; function < function_count; ++function) {
    const std::string name = fmt::format("demo::Part{}::step_{}(Request const&)", function / 20, function);
    const std::string file = fmt::format("/src/demo/part_{}.cc", function / 20);
    const std::string helper = fmt::format("demo::helper_{}(int)", function % 200);
    const uint64_t start = 0x1000 + uint64_t{function} * 256;
    for (unsigned i = 0; i < addresses_per_function; ++i) {
      const std::vector<SourceLocation> locations = {{helper, "/src/demo/helpers.h", function % 200 + 1},
                                                     {name, file, function % 20 * 50 + i + 1}};
      frames.push_back(writer.add_frame({module, start + uint64_t{i} * 16, start},
                                        std::span(locations).subspan(i % 4 == 0 ? 0 : 1)));
    }
  }
  return frames;
}

// Each new stack adds a frame to an earlier one, so the trace has exactly `count`.
std::vector<StackId> add_stacks(Writer& writer, size_t count, std::mt19937_64& random) {
  const std::vector<FrameId> frames = add_frames(writer);
  StackId trunk = StackId::root;
  for (size_t i = 0; i < 4; ++i) trunk = writer.intern_stack(trunk, frames[i * addresses_per_function + 1]);
  std::vector<StackId> stacks = {trunk};
  while (stacks.size() < count) {
    const StackId stack = writer.intern_stack(stacks[random() % stacks.size()], frames[random() % frames.size()]);
    if (stack > stacks.back()) stacks.push_back(stack);
  }
  return stacks;
}

void make_trace(const std::string& path, uint64_t samples, uint64_t stack_count) {
  Writer writer(path, {.command = {"server"}, .events = {{"cpu-clock", "", period, Unit::nanoseconds, "perf"}}});
  std::mt19937_64 random(1);  // NOLINT(bugprone-random-generator-seed): every run measures the same trace
  const std::vector<StackId> stacks = add_stacks(writer, stack_count, random);
  std::vector<ThreadId> threads;
  threads.reserve(thread_count);
  for (int i = 0; i < int{thread_count}; ++i) threads.push_back(writer.add_thread({Pid{100}, Tid{100 + i}, "server"}));
  uint64_t time = writer.header().start_time;
  for (uint64_t i = 0; i < samples; ++i) {
    const size_t thread = random() % thread_count;
    time += period / thread_count + random() % 1000;
    writer.add(Sample{.thread = threads[thread],
                      .time = time,
                      .stack = stacks[random() % (i % 2 == 0 ? stacks.size() : stacks.size() / 100 + 1)],
                      .weight = period,
                      .cpu = static_cast<int>(thread)});
  }
  writer.finish(
      {.wall_time = time - writer.header().start_time, .totals = {{"perf", Quality::sampled, samples * period}}});
}

}  // namespace
}  // namespace tally::trace

int main(int argc, char** argv) {
  const auto number = [&](int index) { return argc == 4 ? tally::parse_unsigned(argv[index], 10).value_or(0) : 0; };
  if (number(2) == 0 || number(3) == 0) {
    fmt::print(stderr, "usage: bench_make_trace FILE SAMPLES STACKS\n");
    return 2;
  }
  tally::trace::make_trace(argv[1], number(2), number(3));
}
