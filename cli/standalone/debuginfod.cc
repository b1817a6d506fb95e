#include "cli/standalone/debuginfod.h"

#include <fcntl.h>
#include <sys/mman.h>

#include <atomic>
#include <cstring>

#include "core/error.h"
#include "core/files.h"
#include "core/log.h"
#include "core/process/subprocess.h"

namespace tally::cli {
namespace {

// Returns a descriptor of the downloaded file and sets `path`, which the caller frees; or returns -1.
int download(std::vector<std::string> command, char** path) {
  static std::atomic<bool> cannot_run = false;
  if (cannot_run) return -1;
  const Fd memory(check_os(::memfd_create("debuginfod", MFD_CLOEXEC), "create a file in memory"));
  const std::string output = fmt::format("/proc/self/fd/{}", memory.get());
  std::optional<process::Subprocess> finder;
  try {
    finder.emplace(process::Launch{.arguments = std::move(command), .output = output});
  } catch (const Error& error) {
    // Distributions set DEBUGINFOD_URLS for all users, so this must not fail a command.
    if (!cannot_run.exchange(true)) {
      log_line(fmt::format("warning: DEBUGINFOD_URLS is set, but nothing is downloaded: {}", error.what()));
    }
    return -1;
  }
  while (!finder->poll()) process::pause_between_polls();

  // It prints the file's name and a newline, or nothing.
  std::string name = read_file(output);
  if (!name.ends_with('\n')) return -1;
  name.pop_back();
  *path = ::strdup(name.c_str());
  return ::open(name.c_str(), O_RDONLY | O_CLOEXEC);
}

void* begin_client() {
  static char client;
  return &client;
}

void end_client(void* /*client*/) {}

int find_debug_info(void* /*client*/, const char* build_id, int /*length*/, char** path) {
  return download({"debuginfod-find", "debuginfo", build_id}, path);
}

int find_source(void* /*client*/, const char* build_id, int /*length*/, const char* source, char** path) {
  return download({"debuginfod-find", "source", build_id, source}, path);
}

}  // namespace

void* debuginfod_function(std::string_view name) {
  if (name == "debuginfod_begin") return reinterpret_cast<void*>(begin_client);
  if (name == "debuginfod_end") return reinterpret_cast<void*>(end_client);
  if (name == "debuginfod_find_debuginfo") return reinterpret_cast<void*>(find_debug_info);
  if (name == "debuginfod_find_source") return reinterpret_cast<void*>(find_source);
  return nullptr;
}

}  // namespace tally::cli
