#include "replay/recorded_run.h"

#include <fmt/ranges.h>

#include <algorithm>
#include <ranges>

#include "core/escape.h"
#include "core/log.h"
#include "pmu/sampler/recorder.h"

namespace tally::replay {
namespace {

// The translator's refusals point to other engines, none of which can record.
Error without_other_engines(const Error& error) {
  const std::string& remedy = error.remedy();
  if (remedy.find("--engine") == std::string::npos) return error;
  const size_t alternative = std::min(remedy.find(", or use --engine"), remedy.find("; --engine"));
  if (alternative != std::string::npos) return Error(error.what(), remedy.substr(0, alternative), error.error_number());
  const bool is_debugger = std::string_view(error.what()).find("ptrace") != std::string_view::npos;
  return Error(fmt::format("cannot record: {}", error.what()),
               is_debugger ? "record the program that it traces by itself, and debug the replay with --debug"
                           : "record a command that does not run that part");
}

}  // namespace

RecordedRun::RecordedRun(const std::string& path, const trace::Header& header, const RecordingOptions& options)
    : writer_(path, header) {
  try {
    controller_ = make_recording_controller(writer_, options, doubts_);
  } catch (...) {
    writer_.discard();
    throw;
  }
}

RecordedRun::~RecordedRun() {
  // Its thread writes to the file.
  controller_.reset();
  if (!kept_) writer_.discard();
}

std::optional<std::string> RecordedRun::keep(const pmu::Measurement& measurement) {
  try {
    pmu::Recorder(writer_).finish(measurement);
  } catch (const Error& error) {
    throw salvage(error);
  }
  kept_ = true;
  return doubts_.empty() ? std::nullopt : verify();
}

Error RecordedRun::salvage(const Error& error) {
  constexpr std::array no_room = {ENOSPC, EDQUOT, EFBIG};
  controller_.reset();
  if (std::ranges::count(no_room, error.error_number()) == 0 || !can_be_replayed(writer_.path())) {
    return without_other_engines(error);
  }
  kept_ = true;
  return Error(fmt::format("{}, so the recording is incomplete", error.what()),
               fmt::format("'tally replay {}' replays it as far as it got; make room to record the rest",
                           quote_shell(writer_.path())),
               error.error_number());
}

std::optional<std::string> RecordedRun::verify() {
  constexpr size_t most_named = 5;
  std::string doubts = fmt::format("{}", fmt::join(doubts_ | std::views::take(most_named), ", or "));
  if (doubts_.size() > most_named) doubts += ", or the like";
  explain("replaying once, in case {}", doubts);
  try {
    replay_silently(writer_.path());
  } catch (const Divergence& divergence) {
    kept_ = false;
    explain("{}", divergence.what());
    throw Error(fmt::format("cannot record: the run does not repeat, so it seems that {}", doubts),
                "start every process that shares its memory under one recorded command, and have it do without devices "
                "such as a GPU; if that is so already, use 'tally bug-report'");
  } catch (const Error& error) {
    return fmt::format("if {}, replays will diverge. That was not checked: {}", doubts, error.what());
  }
  return std::nullopt;
}

}  // namespace tally::replay
