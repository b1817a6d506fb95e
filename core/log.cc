#include "core/log.h"

#include <atomic>
#include <cerrno>
#include <cstdio>

#include "core/escape.h"

namespace tally {
namespace {

std::atomic<bool> verbose_wanted;

}  // namespace

void set_verbose(bool verbose) { verbose_wanted = verbose; }
bool is_verbose() { return verbose_wanted; }

void log_line(std::string_view text) {
  std::fputs(fmt::format("{}: {}\n", program_invocation_short_name, printable(text)).c_str(), stderr);
}

}  // namespace tally
