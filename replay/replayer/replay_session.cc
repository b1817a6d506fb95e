#include "replay/replayer/replay_session.h"

#include <sys/stat.h>

#include <algorithm>

#include "core/error.h"
#include "core/escape.h"
#include "core/files.h"
#include "core/text.h"
#include "pmu/sampler/module_map.h"
#include "pmu/sampler/recorder.h"
#include "replay/replayer/processes.h"

namespace tally::replay {
namespace {

std::string source_text(const std::string& path, size_t line) {
  // A path from debug information may name a FIFO or a device.
  struct stat status{};
  if (line == 0 || ::stat(path.c_str(), &status) != 0 || !S_ISREG(status.st_mode)) return {};
  const std::string text = try_read_file(path).value_or("");
  const std::vector<std::string_view> lines = split(text, '\n');
  return line <= lines.size() ? fmt::format("  {:>5} | {}\n", line, printable(trim(lines[line - 1]))) : "";
}

std::string describe_registers(const process::Registers& registers) {
  constexpr size_t columns = 3;
  const std::vector<NamedRegister> shown = displayed_registers();
  std::string text;
  for (size_t i = 0; i < shown.size(); ++i) {
    text +=
        fmt::format("  {:<3} {:#018x}{}", shown[i].name, shown[i].in(registers), (i + 1) % columns == 0 ? "\n" : "");
  }
  return text;
}

}  // namespace

ReplaySession::ReplaySession(Recording& recording, const Timeline& timeline, ReplayOptions options)
    : recording_(recording), timeline_(timeline), replayer_(recording, std::move(options)) {
  pmu::translate::SupervisorOptions settings;
  settings.codegen.decode_rare = pmu::translate::decode_by_zydis;
  settings.codegen.find_accesses = pmu::translate::accesses_by_zydis;
  process::Command command;
  replayer_.prepare(settings, command);
  supervisor_.emplace(settings, nobody_).launch(std::move(command));
  replayer_.start(*supervisor_);
}

ReplayThread& ReplaySession::go_to(const Place& place) {
  replayer_.run(place.goal);
  if (place.tick) step(place.goal.thread);
  ReplayThread* replayed = replayer_.find(place.thread);
  if (place.process && (replayed == nullptr || replayed->pid != place.process)) {
    const auto& living = replayer_.state().threads;
    const auto found = std::ranges::find(living, place.process, [](const auto& entry) { return entry.second.pid; });
    replayed = found != living.end() ? replayer_.find(found->first) : nullptr;
  }
  if (replayed == nullptr) recording_.fail_invalid("a thread has ended before its events");
  return *replayed;
}

ReplayThread* ReplaySession::step(uint32_t thread) {
  if (const ReplayThread* replayed = replayer_.find(thread))
    replayer_.run({std::nullopt, thread, replayed->completed() + 1});
  return replayer_.find(thread);
}

uint64_t ticks_so_far(const ReplayState& state, const Timeline& timeline) {
  const uint64_t event = std::min(state.next_event, timeline.size() - 1);
  const auto running = state.threads.find(timeline[event].thread);
  return timeline.all_ticks(event, running != state.threads.end() ? running->second.ticks : timeline[event].last_ticks);
}

std::string describe_moment(Replayer& replayer, Recording& recording, const Timeline& timeline,
                            const ReplayThread& replayed) {
  return fmt::format("Tick {}, before event {} ({}), in thread {} ({})", ticks_so_far(replayer.state(), timeline),
                     replayer.event_number(), describe(recording.numbered_event(replayer.event_number())), replayed.tid,
                     printable(replayed.task().name()));
}

std::string describe_source(pmu::Thread& thread) {
  pmu::ModuleCache modules;
  pmu::ModuleMap space(modules);
  space.read(thread.task().tid());
  const Address pc = thread.registers().pc();
  const auto [module, bias] = space.code_at(pc).value_or(symbols::LoadedModule{});
  if (module == nullptr) return fmt::format("  {}, in no file\n", hex(pc));
  const symbols::Frame frame = module->frames_at(pc.value - bias).front();
  const std::string place = frame.file.empty() ? module->path() : fmt::format("{}:{}", frame.file, frame.line);
  return printable(fmt::format("  {} in {} at {}", hex(pc), frame.function, place)) + "\n" +
         source_text(std::string(frame.file), frame.line);
}

void replay_silently(const std::string& path) {
  Recording recording(path);
  const Timeline timeline(recording);
  ReplaySession(recording, timeline, {.runs_straight = true}).replayer().run();
}

std::string describe_destination(const std::string& path, const Destination& destination) {
  Recording recording(path);
  const Timeline timeline(recording);
  const Place place = find_place(recording, timeline, destination);
  ReplaySession session(recording, timeline, {.stops_at_ticks = true});
  ReplayThread& replayed = session.go_to(place);
  return fmt::format("{}\nThe thread has run {} ticks and {} instructions.\n\n{}\nRegisters:\n{}\nStack:\n{}{}",
                     describe_moment(session.replayer(), recording, timeline, replayed), group_digits(replayed.ticks),
                     group_digits(replayed.instructions), describe_source(*replayed.thread),
                     describe_registers(replayed.thread->registers()), pmu::describe_stack(*replayed.thread),
                     format_warning(recording));
}

}  // namespace tally::replay
