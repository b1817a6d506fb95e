#include "replay/recorded_run.h"

#include <fmt/ranges.h>

#include <ranges>

#include "core/log.h"
#include "pmu/sampler/recorder.h"

namespace tally::replay {

RecordedRun::RecordedRun(const std::string& path, const trace::Header& header, const RecordingOptions& options)
    : writer_(path, header) {
  try {
    controller_ = make_recording_controller(writer_, options, doubtful_files_);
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
  pmu::Recorder(writer_).finish(measurement);
  kept_ = true;
  return doubtful_files_.empty() ? std::nullopt : verify();
}

std::optional<std::string> RecordedRun::verify() {
  constexpr size_t most_named = 5;
  std::string files = fmt::format("{}", fmt::join(doubtful_files_ | std::views::take(most_named), " or "));
  if (doubtful_files_.size() > most_named) files += " or another mapped file";
  explain("replaying once, since a process outside the recording could have changed {}", files);
  try {
    replay_silently(writer_.path());
  } catch (const Divergence& divergence) {
    explain("{}", divergence.what());
    kept_ = false;
    throw Error(fmt::format("cannot record: the run does not repeat, so it seems that a process outside the recording "
                            "changed {} while the program had it mapped",
                            files),
                "end that process, or start both under one recorded command");
  } catch (const Error& error) {
    return fmt::format("if another process changed {}, replays will diverge. That was not checked: {}", files,
                       error.what());
  }
  return std::nullopt;
}

}  // namespace tally::replay
