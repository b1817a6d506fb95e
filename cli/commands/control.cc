#include "api/tally/control.h"

#include <sys/wait.h>

#include "cli/command.h"
#include "cli/control/control_server.h"
#include "core/error.h"
#include "core/process/launch.h"
#include "core/process/stop_request.h"

namespace tally::cli {
namespace {

void check_control(int result) {
  if (result == TALLY_CONTROL_OK) return;
  const auto fail = [&](std::string_view cause, std::string remedy) {
    throw Error(fmt::format("{}: {} {}", tally_control_error_name(result), cause, control_socket_path()),
                std::move(remedy));
  };
  switch (result) {
    case TALLY_CONTROL_NO_CONNECTION:
      return fail("no recorder is listening on", "start one with 'tally record --allow-control'");
    case TALLY_CONTROL_UNAVAILABLE: return fail("the request was refused by", "run this as the recorder's user");
    case TALLY_CONTROL_BUSY:
      return fail("sampling is on already, or there is no answer, at", "see 'tally control status'");
    default: return fail("cannot talk to", "check TALLY_CONTROL_SOCKET, and the limit on open files");
  }
}

// Sampling is stopped again however the command ends.
int run_while_sampling(const std::vector<std::string>& words) {
  process::Child child({words});
  const process::StopSignals signals(child.pid());
  check_control(tally_control_start());
  int wait_status = 0;
  try {
    child.release();
    child.check_exec();
    check_os(retry_interrupted([&] { return ::waitpid(raw(child.pid()), &wait_status, 0); }), "wait for {}", words[0]);
  } catch (const Error&) {
    tally_control_stop();
    throw;
  }
  // The recording may have ended meanwhile, which is no failure of the command.
  if (const int result = tally_control_stop(); result != TALLY_CONTROL_NO_CONNECTION) check_control(result);
  return process::shell_status(wait_status);
}

class ControlCommand final : public Command {
 public:
  Description describe() const override {
    return {.name = "control",
            .summary = "Start and stop the sampling of a recorder that is running",
            .details =
                "Talks to this user's 'tally record --allow-control', which starts with sampling off. 'exec' samples\n"
                "for as long as COMMAND runs, such as a load generator for the server that is being recorded. The\n"
                "other actions print the state that results: 'sampling' or 'stopped'. TALLY_CONTROL_SOCKET chooses\n"
                "among several recorders.\n\n"
                "Exit status: 0, or for exec the command's own; 2 on an error.",
            .examples = {"tally control toggle", "tally control exec -- ./send-requests 1000"}};
  }

  void declare(Options& options) override {
    options.choice("ACTION", "ACTION", action_, {"start", "stop", "toggle", "status", "exec"}, "What to do").required =
        true;
    options.program(command_, "For exec: the program to run, and its arguments");
  }

  int run() override {
    if (action_ != "exec" && !command_.empty()) {
      throw Error(fmt::format("unexpected argument '{}'", command_.front()), "only 'exec' takes a command");
    }
    if (action_ == "exec" && command_.empty()) throw Error("there is no command to run", "put one after exec");
    check_control(tally_control_connect());
    if (action_ == "exec") return run_while_sampling(command_);
    int sampling = action_ == "start" ? 1 : 0;
    check_control(action_ == "start"    ? tally_control_start()
                  : action_ == "stop"   ? tally_control_stop()
                  : action_ == "toggle" ? tally_control_toggle(&sampling)
                                        : tally_control_is_sampling(&sampling));
    fmt::print("{}\n", sampling != 0 ? "sampling" : "stopped");
    return 0;
  }

 private:
  std::string action_;
  std::vector<std::string> command_;
};

}  // namespace

std::unique_ptr<Command> control_command() { return std::make_unique<ControlCommand>(); }

}  // namespace tally::cli
