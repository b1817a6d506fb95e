#include "core/log.h"

#include <atomic>
#include <cerrno>
#include <cstdio>
#include <mutex>
#include <utility>

#include "core/escape.h"

namespace tally {
namespace {

constexpr size_t kept_explanation_limit = 40;

std::atomic<bool> verbose_wanted;
std::atomic<bool> has_room_to_keep = true;
std::mutex kept_mutex;
std::vector<std::string> kept_explanations;

}  // namespace

void set_verbose(bool verbose) { verbose_wanted = verbose; }
bool is_verbose() { return verbose_wanted; }

void log_line(std::string_view text) {
  std::fputs(fmt::format("{}: {}\n", program_invocation_short_name, printable(text)).c_str(), stderr);
}

bool wants_explanations() { return verbose_wanted || has_room_to_keep; }

void add_explanation(std::string text) {
  if (verbose_wanted) log_line(text);
  const std::scoped_lock lock(kept_mutex);
  if (!has_room_to_keep) return;
  kept_explanations.push_back(std::move(text));
  has_room_to_keep = kept_explanations.size() < kept_explanation_limit;
}

std::vector<std::string> take_explanations() {
  const std::scoped_lock lock(kept_mutex);
  has_room_to_keep = true;
  return std::exchange(kept_explanations, {});
}

}  // namespace tally
