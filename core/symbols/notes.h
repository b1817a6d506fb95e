#pragma once

#include <algorithm>
#include <string>
#include <vector>

#include "core/error.h"

namespace tally::symbols {

// What went wrong while reading one module. Names are a help to a measurement, and their loss must not end it.
class Notes {
 public:
  void add(std::string text) {
    if (texts_.size() < limit && std::find(texts_.begin(), texts_.end(), text) == texts_.end()) {
      texts_.push_back(std::move(text));
    }
  }

  // Runs `read`, and turns an Error into a note about `path`, unless it is no fault of the file's.
  template <typename Read>
  void attempt(std::string_view path, const Read& read) {
    try {
      read();
    } catch (const Error& error) {
      const int number = error.error_number();
      if (number == EMFILE || number == ENFILE || number == ENOMEM || number == EIO) throw;
      add(fmt::format("{}: {}", path, error.what()));
    }
  }

  const std::vector<std::string>& all() const { return texts_; }

 private:
  static constexpr size_t limit = 8;

  std::vector<std::string> texts_;
};

}  // namespace tally::symbols
