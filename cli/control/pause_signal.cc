#include "cli/control/pause_signal.h"

#include <semaphore.h>

#include <csignal>

#include "core/error.h"
#include "core/log.h"

namespace tally::cli {
namespace {

sem_t pause_requests;

void on_pause_signal(int /*signal*/) { ::sem_post(&pause_requests); }

}  // namespace

PauseSignal::PauseSignal(pmu::Recorder& recorder) {
  ::sem_init(&pause_requests, 0, 0);
  // The handler stays, so that a late signal cannot kill us before the trace is complete.
  struct sigaction action{};
  action.sa_handler = on_pause_signal;
  action.sa_flags = SA_RESTART;
  ::sigaction(SIGUSR2, &action, nullptr);
  thread_ = std::thread([this, &recorder] {
    while (retry_interrupted([] { return ::sem_wait(&pause_requests); }) == 0 && !ending_) {
      recorder.paused() ? recorder.resume() : recorder.pause();
      log_line(recorder.paused() ? "recording is paused" : "recording");
    }
  });
}

PauseSignal::~PauseSignal() {
  ending_ = true;
  ::sem_post(&pause_requests);
  thread_.join();
}

}  // namespace tally::cli
