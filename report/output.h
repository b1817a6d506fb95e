#pragma once

#include <fmt/core.h>

#include <functional>
#include <iterator>
#include <string>

namespace tally::report {

// Where a report goes, a piece at a time, so that a long one is never whole in memory.
class Output {
 public:
  using Sink = std::function<void(std::string_view)>;

  explicit Output(Sink sink) : sink_(std::move(sink)) {}

  Output& operator<<(std::string_view text) {
    buffer_ += text;
    if (buffer_.size() >= piece_size) flush();
    return *this;
  }
  template <typename... Args>
  void print(fmt::format_string<Args...> format, Args&&... args) {
    fmt::format_to(std::back_inserter(buffer_), format, std::forward<Args>(args)...);
    if (buffer_.size() >= piece_size) flush();
  }

  // To be called at the end. It reaches the sink even if there is nothing to write.
  void flush() {
    sink_(buffer_);
    buffer_.clear();
  }

 private:
  static constexpr size_t piece_size = size_t{256} << 10;

  Sink sink_;
  std::string buffer_;
};

}  // namespace tally::report
