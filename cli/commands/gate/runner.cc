#include "cli/commands/gate/runner.h"

#include <unistd.h>

#include <cstring>
#include <filesystem>
#include <list>
#include <utility>

#include "cli/command.h"
#include "cli/commands/gate/child_log.h"
#include "core/command_line.h"
#include "core/error.h"
#include "core/log.h"
#include "core/process/stop_request.h"
#include "core/process/subprocess.h"
#include "core/scratch.h"
#include "core/terminal.h"

namespace tally::cli {
namespace {

using report::gate::Benchmark;
using report::gate::Detail;
using report::gate::Run;

constexpr size_t read_log_bytes = 64 << 10;
constexpr size_t kept_log_bytes = 2000;

std::vector<std::string> measuring_command(const Benchmark& benchmark, Detail detail, const std::string& result,
                                           const RunnerOptions& options) {
  std::vector<std::string> arguments = {process::own_program()};
  const auto add = [&](const std::vector<std::string>& words) {
    arguments.insert(arguments.end(), words.begin(), words.end());
  };
  if (detail == Detail::totals) {
    add({"stat", "--json", result});
  } else {
    const bool needs_calls = detail == Detail::lines || !benchmark.regions.empty();
    add({"record", needs_calls ? "--exact=lines" : "--exact=flat", "-o", result});
  }
  add({"--deterministic", "--cpu-profile", benchmark.cpu_profile, "--engine", benchmark.engine});
  add({"--checkout=" + benchmark.checkout});
  if (!benchmark.model.empty()) add({"--model=" + benchmark.model});
  if (benchmark.clock_speed) add({fmt::format("--clock-speed={}", *benchmark.clock_speed)});
  for (const std::string& path : options.unlisted) add({"--unlisted=" + path});
  for (const std::string& event : benchmark.events) add({"--event=" + event});
  for (const std::string& region : benchmark.regions) add({"--region=" + region});
  for (const auto& [name, value] : benchmark.variables) add({"--env=" + name});
  add({"--"});
  add(benchmark.command);
  return arguments;
}

// The shell looks for the program, in the benchmark's directory and with its PATH.
std::vector<std::string> setup_command(const Benchmark& benchmark) {
  std::vector<std::string> arguments = {"/bin/sh", "-c", R"(exec "$@")", "setup"};
  arguments.insert(arguments.end(), benchmark.setup.begin(), benchmark.setup.end());
  return arguments;
}

std::string describe_failure(const process::Subprocess::Ending& ending, int wanted_status, uint64_t time_limit) {
  if (ending.timed_out)
    return fmt::format("was stopped at its timeout of {:g} s", static_cast<double>(time_limit) / 1e9);
  if (ending.status <= 128) return fmt::format("ended with status {}, and not {}", ending.status, wanted_status);
  return fmt::format("crashed or was killed: signal {} ({})", ending.status - 128, ::strsignal(ending.status - 128));
}

std::string last_lines(std::string text) {
  if (text.size() <= kept_log_bytes) return text;
  text.erase(0, text.size() - kept_log_bytes);
  return text.substr(text.find('\n') < text.size() - 1 ? text.find('\n') + 1 : 0);
}

class RunningBenchmark {
 public:
  RunningBenchmark(const Benchmark& benchmark, const RunnerOptions& options, Run& run)
      : benchmark_(benchmark), options_(options), run_(run), is_set_up_(benchmark.setup.empty()) {}

  // Starts it on the first call. True once the Run is filled in.
  bool advance() {
    try {
      if (!process_) start_step();
      const std::optional<process::Subprocess::Ending> ending = process_->poll();
      if (!ending) return false;
      process_.reset();
      run_.wall_time = ending->wall_time;
      run_.timed_out = ending->timed_out;
      check_ending(*ending);
      if (!std::exchange(is_set_up_, true) || warm_runs_++ < benchmark_.warm_up) return false;
      run_.counts = read_counts(scratch_->file("result"), benchmark_);
    } catch (const Error& error) {
      run_.error = error.remedy().empty() ? error.what() : fmt::format("{}: {}", error.what(), error.remedy());
      if (scratch_) run_.log = last_lines(log(true).program);
    }
    return true;
  }

 private:
  void start_step() {
    scratch_.emplace();
    std::error_code ignored;
    if (!std::filesystem::is_directory(benchmark_.directory, ignored)) {
      throw Error("there is no folder " + benchmark_.directory, "mend 'directory'");
    }
    process::Launch launch = {
        .directory = benchmark_.directory, .errors = scratch_->file("errors"), .time_limit = benchmark_.time_limit};
    for (const auto& [name, value] : benchmark_.variables) {
      if (value) launch.variables[name] = *value;
    }
    if (is_set_up_) {
      if (::access(benchmark_.input.c_str(), R_OK) != 0)
        throw os_error(errno, "read " + benchmark_.input, "mend 'input'");
      const Detail detail = warm_runs_ < benchmark_.warm_up ? Detail::totals : benchmark_.detail;
      launch.arguments = measuring_command(benchmark_, detail, scratch_->file("result"), options_);
      launch.input = benchmark_.input;
    } else {
      launch.arguments = setup_command(benchmark_);
      launch.output = launch.errors;
    }
    explain("{}: {}", benchmark_.name, join_command_line(launch.arguments));
    process_.emplace(launch);
  }

  void check_ending(const process::Subprocess::Ending& ending) const {
    const int wanted = is_set_up_ ? benchmark_.exit_status : 0;
    if (!ending.timed_out && ending.status == wanted) return;
    const std::string error = log(ending.status >= status_error_beside_program).error;
    if (!error.empty()) throw Error(fmt::format("it could not be measured (status {}): {}", ending.status, error));
    const char* subject = !is_set_up_ ? "its setup" : warm_runs_ < benchmark_.warm_up ? "its warm_up run" : "it";
    throw Error(fmt::format("{} {}", subject, describe_failure(ending, wanted, benchmark_.time_limit)));
  }

  ChildLog log(bool may_have_error) const {
    std::string text = process::end_of_file(scratch_->file("errors"), read_log_bytes);
    return is_set_up_ ? parse_child_log(std::move(text), may_have_error) : ChildLog{.program = std::move(text)};
  }

  const Benchmark& benchmark_;
  const RunnerOptions& options_;
  Run& run_;
  bool is_set_up_;
  uint64_t warm_runs_ = 0;
  std::optional<ScratchDirectory> scratch_;  // of the present step
  std::optional<process::Subprocess> process_;
};

}  // namespace

std::vector<Run> run_benchmarks(std::span<const Benchmark> benchmarks, const RunnerOptions& options) {
  std::vector<Run> runs(benchmarks.size());
  const process::StopSignals signals(std::nullopt);
  Progress progress("measuring");
  std::list<RunningBenchmark> running;
  for (size_t next = 0; next < benchmarks.size() || !running.empty(); process::pause_between_polls()) {
    for (; next < benchmarks.size() && running.size() < options.jobs; ++next) {
      running.emplace_back(benchmarks[next], options, runs[next]);
    }
    running.remove_if([](RunningBenchmark& benchmark) { return benchmark.advance(); });
    progress.update(next - running.size(), benchmarks.size());
  }
  return runs;
}

}  // namespace tally::cli
