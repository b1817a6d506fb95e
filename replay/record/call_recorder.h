#pragma once

#include "replay/record/effects.h"
#include "replay/record/leftovers.h"
#include "replay/record/segments.h"

namespace tally::replay {

// Decides which system calls a recorded program may make, and puts what each has done into its event.
class CallRecorder {
 public:
  // `processes` are those of the recording that are alive.
  CallRecorder(LogWriter& log, const std::set<Pid>& processes)
      : processes_(processes),
        outsiders_(processes),
        files_(log, processes, outsiders_),
        segments_(log, processes, outsiders_) {}

  // At a call's entry: its result, if it is to fail so that the program does without it.
  std::optional<int64_t> admit(process::Task& task, const Call& call);
  // A call that has returned or blocked, with its result in the event. Throws if it did what a replay could not.
  void note(GuestThread& thread, const Call& call, RecordedEvent& event);
  MappedFiles& files() { return files_; }

  // Once the program has ended. Returns what may have happened that the recording lacks, each as a clause. If there is
  // any, only a replay can tell whether the recording is whole.
  std::set<std::string> finish();
  // For the user, if any call was made to fail.
  std::optional<std::string> declined_calls() const;

 private:
  void note_remote_writes(process::Task& task, const Call& call, RecordedEvent& event);

  const std::set<Pid>& processes_;
  Outsiders outsiders_;
  MappedFiles files_;
  Segments segments_;
  Leftovers leftovers_;
  std::set<std::string> declined_;
  std::set<std::string> guessed_;
};

}  // namespace tally::replay
