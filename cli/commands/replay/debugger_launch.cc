#include "cli/commands/replay/debugger_launch.h"

#include <fcntl.h>
#include <spawn.h>
#include <sys/mman.h>
#include <sys/socket.h>

#include <array>

#include "core/error.h"
#include "core/escape.h"
#include "core/files.h"
#include "core/process/launch.h"
#include "core/text.h"

namespace tally::cli {
namespace {

// Each command wraps one of the server's. Those that move then continue, since gdb reads the program's state anew only
// at a stop. Without debug information for the C library, errno has no type; the macro gives it one.
constexpr std::string_view gdb_commands = R"(set confirm off
define when
  monitor when
end
document when
Show the tick and the event at which the replay stands.
end
define goto-tick
  eval "monitor goto-tick %lu quietly", $arg0
  continue
end
document goto-tick
Go forwards or backwards to just after tick N.
Usage: goto-tick N
end
define goto-event
  eval "monitor goto-event %lu quietly", $arg0
  continue
end
document goto-event
Go forwards or backwards to just before event N of 'tally replay --list' or '--mark-output'.
Usage: goto-event N
end
alias seek-ticks = goto-tick
define run
  if $argc == 0
    monitor goto-start quietly
    continue
    continue
  else
    goto-event $arg0
  end
end
document run
Run the replay again from its start, or go to event N.
Usage: run [N]
end
define checkpoint
  monitor checkpoint
end
document checkpoint
Remember this moment, for 'restart'.
end
define restart
  eval "monitor restart %lu quietly", $arg0
  continue
end
document restart
Go forwards or backwards to checkpoint N.
Usage: restart N
end
define info checkpoints
  monitor checkpoints
end
document info checkpoints
List the checkpoints.
end
define delete checkpoint
  eval "monitor delete-checkpoint %lu", $arg0
end
document delete checkpoint
Forget checkpoint N.
Usage: delete checkpoint N
end
macro define errno ((int) errno)
set confirm on
)";

std::vector<char*> as_argv(std::vector<std::string>& words) {
  std::vector<char*> pointers;
  pointers.reserve(words.size() + 1);
  for (std::string& word : words) pointers.push_back(word.data());
  pointers.push_back(nullptr);
  return pointers;
}

// While the server has the pipe that gdb gives it for errors, gdb polls that once for each byte of every answer. So the
// server gets our own stream instead, by the highest number that every shell can name.
std::vector<std::string> gdb_options(const DebuggerLaunch& launch) {
  constexpr int errors = 9;
  check_os(::dup2(STDERR_FILENO, errors), "pass standard error on to the gdb server");
  const int script = check_os(::memfd_create("tally.gdb", 0), "create gdb's script");
  write_all(script, gdb_commands, "gdb's script");
  std::vector<std::string> server = launch.server;
  for (std::string& word : server) word = quote_shell(word);
  return {"-q",
          "-ix",
          fmt::format("/proc/self/fd/{}", script),
          "-ex",
          fmt::format("target remote | exec {} 2>&{}", join(server, " "), errors),
          "-ex",
          "when"};
}

// lldb cannot start a server itself. This one has a session of its own, so that Ctrl-C reaches only lldb.
std::vector<std::string> lldb_options(const DebuggerLaunch& launch) {
  std::array<int, 2> ends{};
  check_os(::socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends.data()), "create a socket");
  posix_spawn_file_actions_t actions;
  ::posix_spawn_file_actions_init(&actions);
  for (const int stream : {STDIN_FILENO, STDOUT_FILENO}) ::posix_spawn_file_actions_adddup2(&actions, ends[1], stream);
  posix_spawnattr_t attributes;
  ::posix_spawnattr_init(&attributes);
  ::posix_spawnattr_setflags(&attributes, POSIX_SPAWN_SETSID);
  std::vector<std::string> server = launch.server;
  const int failure = ::posix_spawn(nullptr, server[0].c_str(), &actions, &attributes, as_argv(server).data(), environ);
  if (failure != 0) throw os_error(failure, "start the gdb server");
  ::fcntl(ends[0], F_SETFD, 0);
  return {"--file", launch.program,
          "-O",     "settings set plugin.process.gdb-remote.packet-timeout 86400",
          "-o",     fmt::format("process connect --plugin gdb-remote fd://{}", ends[0])};
}

}  // namespace

void launch_debugger(const DebuggerLaunch& launch) {
  std::string path;
  try {
    path = process::find_program(launch.debugger);
  } catch (const Error& error) {
    throw Error(error.what(), "install it, or name another with --debugger");
  }
  const bool is_lldb = base_name(launch.debugger).find("lldb") != std::string_view::npos;
  std::vector<std::string> words = is_lldb ? lldb_options(launch) : gdb_options(launch);
  words.insert(words.begin(), launch.debugger);
  words.insert(words.end(), launch.arguments.begin(), launch.arguments.end());
  ::execv(path.c_str(), as_argv(words).data());
  throw os_error(errno, "start " + path);
}

}  // namespace tally::cli
