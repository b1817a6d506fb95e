#pragma once

#include <optional>
#include <vector>

#include "core/types.h"
#include "replay/log/call_record.h"

namespace tally::replay {

// System calls that one thread made in a row, without a stop, as their records.
class CallList {
 public:
  struct Piece {
    Address address;
    std::string_view bytes;
  };

  // Adds the first `count` of these records. False, with nothing added, if there are not as many that are well formed.
  [[nodiscard]] bool append(std::string_view records, uint64_t count);

  size_t size() const { return starts_.size(); }
  bool empty() const { return starts_.empty(); }
  CallRecord operator[](size_t index) const;
  std::vector<Piece> pieces(size_t index) const;

  const std::string& bytes() const { return bytes_; }
  // Where a record starts in those or, for size(), where they end.
  size_t start_of(size_t index) const { return index < size() ? starts_[index] : bytes_.size(); }

 private:
  std::string bytes_;
  std::vector<size_t> starts_;
};

}  // namespace tally::replay
