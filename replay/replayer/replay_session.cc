#include "replay/replayer/replay_session.h"

#include <sys/stat.h>

#include "core/error.h"
#include "core/escape.h"
#include "core/files.h"
#include "core/text.h"
#include "pmu/sampler/module_map.h"
#include "pmu/sampler/recorder.h"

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
  process::Command command;
  replayer_.prepare(settings, command);
  supervisor_.emplace(settings, nobody_).launch(std::move(command));
  replayer_.start(*supervisor_);
}

ReplayThread& ReplaySession::go_to(const Destination& destination) {
  const RecordingEnd& end = recording_.end();
  if (destination.tick > end.ticks) {
    throw Error(fmt::format("there is no tick {}: {} ends at tick {}", *destination.tick, recording_.path(), end.ticks),
                "give one from 0 to that");
  }
  if (destination.event >= end.events) {
    throw Error(fmt::format("there is no event {}: the last of {} is {}", *destination.event, recording_.path(),
                            end.events - 1),
                "see them with --list");
  }
  ReplayThread* replayed = replayer_.find(0);
  if (destination.tick.value_or(0) != 0)
    replayed = step(replayer_.run(timeline_.before_tick(*destination.tick)).thread);
  if (destination.event.value_or(0) != 0) {
    replayed = replayer_.find(replayer_.run(timeline_.goal_at(timeline_.end_of(*destination.event))).thread);
  }
  if (replayed == nullptr) recording_.fail_invalid("a thread has ended before its events");
  return *replayed;
}

ReplayThread* ReplaySession::step(uint32_t thread) {
  if (const ReplayThread* replayed = replayer_.find(thread))
    replayer_.run({std::nullopt, thread, replayed->completed() + 1});
  return replayer_.find(thread);
}

uint64_t ticks_so_far(Replayer& replayer, const Timeline& timeline) {
  const uint64_t event = std::min(replayer.now().event, timeline.size() - 1);
  const ReplayThread* replayed = replayer.find(timeline[event].thread);
  return timeline.all_ticks(event, replayed != nullptr ? replayed->ticks : timeline[event].last_ticks);
}

std::string describe_moment(Replayer& replayer, Recording& recording, const Timeline& timeline,
                            const ReplayThread& replayed) {
  const uint64_t event = replayer.now().event;
  return fmt::format("Tick {}, before event {} ({}), in thread {} ({})", ticks_so_far(replayer, timeline), event,
                     describe(recording.event(event)), replayed.tid, printable(replayed.task().name()));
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
  ReplaySession(recording, timeline, {}).replayer().run();
}

std::string describe_destination(const std::string& path, const Destination& destination) {
  Recording recording(path);
  const Timeline timeline(recording);
  ReplaySession session(recording, timeline, {.stops_at_ticks = true});
  ReplayThread& replayed = session.go_to(destination);
  return fmt::format("{}\nThe thread has run {} ticks and {} instructions.\n\n{}\nRegisters:\n{}\nStack:\n{}",
                     describe_moment(session.replayer(), recording, timeline, replayed), group_digits(replayed.ticks),
                     group_digits(replayed.instructions), describe_source(*replayed.thread),
                     describe_registers(replayed.thread->registers()), pmu::describe_stack(*replayed.thread));
}

void list_events(const std::string& path, const std::function<void(std::string_view)>& print) {
  Recording recording(path);
  const Timeline timeline(recording);
  const auto line = [&](const auto& event, const auto& tick, const auto& thread, std::string_view what) {
    print(fmt::format("{:>8} {:>14} {:>8}  {}\n", event, tick, thread, what));
  };
  line("event", "tick", "thread", "what");
  for (uint64_t number = 0; number < timeline.size(); ++number) {
    const RecordedEvent& event = recording.event(number);
    const std::string file = event.file == FileId::none ? "" : " of " + printable(recording.file(event.file).path);
    line(number, timeline.all_ticks(number, event.ticks), raw(timeline.threads().at(event.thread).tid),
         describe(event) + file + describe_outcome(event));
  }
}

}  // namespace tally::replay
