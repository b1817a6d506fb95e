#include "core/terminal.h"

#include <fmt/core.h>

#include <array>
#include <cstdio>

#include "core/clock.h"
#include "core/files.h"
#include "core/text.h"

namespace tally {
namespace {

constexpr uint64_t progress_delay = 1'000'000'000;
constexpr uint64_t progress_interval = 100'000'000;

bool understands_escapes(int fd) { return ::isatty(fd) != 0 && environment_value("TERM") != "dumb"; }

}  // namespace

Palette Palette::for_descriptor(int fd) {
  Palette palette;
  palette.enabled_ = understands_escapes(fd) && !environment_value("NO_COLOR");
  return palette;
}

std::string Palette::operator()(Style style, std::string_view text) const {
  constexpr std::array<int, 6> codes = {1, 2, 31, 32, 33, 36};
  if (!enabled_) return std::string(text);
  return fmt::format("\x1b[{}m{}\x1b[0m", codes.at(static_cast<size_t>(style)), text);
}

Progress::Progress(std::string activity)
    : activity_(std::move(activity)),
      enabled_(understands_escapes(STDERR_FILENO)),
      next_time_(monotonic_now() + progress_delay) {}

Progress::~Progress() {
  if (shown_) std::fputs("\r\x1b[K", stderr);
}

void Progress::update(uint64_t done, uint64_t total) {
  if (!enabled_ || monotonic_now() < next_time_) return;
  next_time_ = monotonic_now() + progress_interval;
  shown_ = true;
  const std::string amount = total == 0 ? group_digits(done) : fmt::format("{}%", done * 100 / total);
  std::fputs(fmt::format("\r{}: {}\x1b[K\r", activity_, amount).c_str(), stderr);
}

}  // namespace tally
