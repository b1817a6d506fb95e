// bench_viewer_trace FILE SAMPLES STACKS: writes a trace with the shape of a large program's, from a fixed seed.
// It has 5,000 functions in 8 threads, and its stacks are 8 to 60 frames deep.
#include <fmt/format.h>

#include <cmath>
#include <random>
#include <set>

#include "core/trace/writer.h"

namespace {

using namespace tally;
using namespace tally::trace;

constexpr size_t function_count = 5000;
constexpr size_t sites_per_function = 4;
constexpr size_t thread_count = 8;
constexpr size_t least_depth = 8;
constexpr size_t greatest_depth = 60;
constexpr uint64_t period = 1'000'000;

std::vector<FrameId> add_frames(Writer& writer) {
  std::vector<FrameId> frames;
  for (size_t i = 0; i < function_count; ++i) {
    const ModuleId module = writer.intern_module({i % 5 == 0 ? "/usr/lib/libc.so.6" : "/opt/large/program"});
    const std::string name = fmt::format("large::Stage{}::step_{}(large::Context const&, int)", i / 50, i);
    const std::string file = fmt::format("/opt/large/stage{}.cc", i / 50);
    for (uint32_t site = 0; site < sites_per_function; ++site) {
      const SourceLocation location{name, file, 10 + site};
      frames.push_back(writer.add_frame({module, 0x1000 * (i + 1) + site, 0x1000 * (i + 1)}, {&location, 1}));
    }
  }
  return frames;
}

// Each stack leaves an earlier one somewhere, and goes its own way for a few frames.
std::vector<StackId> add_stacks(Writer& writer, size_t count, std::mt19937_64& random) {
  const std::vector<FrameId> frames = add_frames(writer);
  std::vector<std::vector<StackId>> paths{{StackId::root}};
  std::set<StackId> leaves;
  std::vector<StackId> stacks;
  while (stacks.size() < count) {
    std::vector<StackId> path = paths[random() % paths.size()];
    path.resize(std::min(path.size() - random() % std::min<size_t>(path.size(), 6), greatest_depth - least_depth));
    for (size_t more = 1 + random() % 7; more > 0 || path.size() <= least_depth; more -= more > 0 ? 1 : 0) {
      path.push_back(writer.intern_stack(path.back(), frames[random() % frames.size()]));
    }
    if (!leaves.insert(path.back()).second) continue;
    stacks.push_back(path.back());
    paths.push_back(std::move(path));
  }
  return stacks;
}

}  // namespace

int main(int argc, char** argv) {
  if (argc != 4) return 2;
  const size_t sample_count = std::stoul(argv[2]);
  std::mt19937_64 random(1);  // NOLINT(bugprone-random-generator-seed): every run times the same trace
  Writer writer(argv[1], {.command = {"./program"}, .events = {{"cpu-clock", "", period, Unit::nanoseconds, "perf"}}});
  const std::vector<StackId> stacks = add_stacks(writer, std::stoul(argv[3]), random);
  std::vector<ThreadId> threads;
  threads.reserve(thread_count);
  for (int i = 0; i < static_cast<int>(thread_count); ++i) {
    threads.push_back(writer.add_thread({Pid{100}, Tid{100 + i}, fmt::format("worker-{}", i)}));
  }
  const uint64_t interval = period / thread_count;
  for (size_t i = 0; i < sample_count; ++i) {
    // Every stack is sampled once. After that, a few take most of the samples.
    const double skewed = std::pow(std::generate_canonical<double, 53>(random), 4);
    const size_t stack = i < stacks.size() ? i : static_cast<size_t>(skewed * static_cast<double>(stacks.size() - 1));
    writer.add(Sample{.thread = threads[random() % thread_count],
                      .time = writer.header().start_time + i * interval,
                      .stack = stacks[stack],
                      .weight = period});
  }
  writer.finish({.wall_time = sample_count * interval, .totals = {{"perf", Quality::sampled, sample_count * period}}});
  return 0;
}
