// `tally replay --debug`: becoming a debugger that is connected to a replay.
#pragma once

#include <string>
#include <vector>

namespace tally::cli {

struct DebuggerLaunch {
  std::string debugger;                // gdb, lldb, or a program that takes the options of one of them
  std::vector<std::string> arguments;  // the user's, which come after ours
  std::vector<std::string> server;     // the command that serves on its standard input and output
  std::string program;                 // the path of the program that is debugged
};

// Replaces this process.
[[noreturn]] void launch_debugger(const DebuggerLaunch& launch);

}  // namespace tally::cli
