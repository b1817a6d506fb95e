#include "cli/remote/recorder_process.h"

#include <fcntl.h>

#include "cli/command.h"
#include "cli/remote/catalogues.h"
#include "core/clock.h"
#include "core/error.h"
#include "core/fd.h"
#include "core/json.h"
#include "core/process/subprocess.h"
#include "core/scratch.h"
#include "core/text.h"
#include "core/trace/naming.h"

namespace tally::cli::remote {
namespace {

constexpr size_t kept_output_bytes = size_t{16} << 10;
// After this, a program that ignores SIGTERM is killed with its recorder. The trace is then incomplete.
constexpr uint64_t stop_patience = 30'000'000'000;

// A talkative program must not fill the disk with output that no one will see.
void free_old_output(const std::string& path) {
  const Fd file(::open(path.c_str(), O_WRONLY | O_CLOEXEC));
  const off_t unwanted = ::lseek(file.get(), 0, SEEK_END) - static_cast<off_t>(kept_output_bytes);
  if (unwanted > 0) ::fallocate(file.get(), FALLOC_FL_PUNCH_HOLE | FALLOC_FL_KEEP_SIZE, 0, unwanted);
}

// The rest of the last line of `log` that has `mark`, and the log after it.
std::optional<std::pair<std::string_view, std::string_view>> split_at_line(std::string_view log,
                                                                           std::string_view mark) {
  const size_t start = log.rfind(mark);
  if (start == std::string_view::npos) return std::nullopt;
  log.remove_prefix(start + mark.size());
  const size_t end = std::min(log.find('\n'), log.size());
  return std::pair(log.substr(0, end), log.substr(end));
}

// The recorder's last complaint.
Error complaint_in(std::string_view log, int status) {
  const auto cause = split_at_line(log, ": error: ");
  if (!cause) return Error(fmt::format("the recorder ended with status {}, and left no trace", status));
  const auto remedy = split_at_line(cause->second, ": remedy: ");
  return Error(std::string(cause->first), remedy ? std::string(remedy->first) : "");
}

}  // namespace

RecorderProcess::RecorderProcess(uint64_t id, const std::string& directory, StartRequest request)
    : id_(id),
      directory_(directory),
      request_(std::move(request)),
      trace_name_(trace::next_trace_name(directory)),
      start_(monotonic_now()),
      exit_status_(status_error_beside_program),
      thread_([this] { run(); }) {}

RecorderProcess::~RecorderProcess() {
  stop();
  thread_.join();
}

void RecorderProcess::run() {
  try {
    watch();
    if (!is_result(directory_, trace_name_)) error_ = complaint_in(log_, exit_status_);
  } catch (const Error& error) {
    error_ = error;
  } catch (const std::exception& error) {
    error_ = Error(error.what());
  }
  end_ = monotonic_now();
  running_ = false;
}

void RecorderProcess::watch() {
  const ScratchDirectory scratch;
  process::Launch launch = {.arguments = {process::own_program(), "record", "-o", trace_name_},
                            .directory = directory_,
                            .output = scratch.file("output"),
                            .errors = scratch.file("errors")};
  launch.arguments.insert(launch.arguments.end(), request_.arguments.begin(), request_.arguments.end());
  process::Subprocess recorder(launch);
  std::optional<process::Subprocess::Ending> ending;
  for (bool asked = false; !(ending = recorder.poll());) {
    if (stop_wanted_ && !asked) {
      recorder.shorten_time_limit(stop_patience);
      asked = recorder.ask_to_stop();
    }
    for (const std::string& path : {launch.output, launch.errors}) free_old_output(path);
    std::this_thread::sleep_for(std::chrono::milliseconds(20));
  }
  exit_status_ = ending->status;
  output_ = process::end_of_file(launch.output, kept_output_bytes);
  log_ = process::end_of_file(launch.errors, kept_output_bytes);
}

Json RecorderProcess::to_json() const {
  const bool running = running_;
  const bool has_failed = !running && error_.has_value();
  return {{"id", id_},
          {"target", request_.target},
          {"running", running},
          {"elapsed_ms", ((running ? monotonic_now() : end_) - start_) / 1'000'000},
          {"exit_status", running ? Json() : Json(exit_status_)},
          {"result", running || has_failed ? Json() : Json(trace_name_)},
          {"error", has_failed ? Json(error_->what()) : Json()},
          {"remedy", has_failed ? error_->remedy() : ""},
          {"output", running ? "" : output_},
          {"log", running ? "" : log_}};
}

}  // namespace tally::cli::remote
