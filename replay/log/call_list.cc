#include "replay/log/call_list.h"

#include <unistd.h>

#include <cstring>

namespace tally::replay {
namespace {

template <typename T>
T header_of(std::string_view bytes) {
  T header{};
  std::memcpy(&header, bytes.data(), sizeof header);
  return header;
}

// The size of the first record, if it is well formed.
std::optional<size_t> measure_record(std::string_view records) {
  if (records.size() < sizeof(CallRecord)) return std::nullopt;
  const auto record = header_of<CallRecord>(records);
  if (record.size < sizeof record || record.size > records.size() || record.stream > STDERR_FILENO) return std::nullopt;
  for (std::string_view rest = records.substr(sizeof record, record.size - sizeof record); !rest.empty();) {
    if (rest.size() < sizeof(CallPiece)) return std::nullopt;
    const auto piece = header_of<CallPiece>(rest);
    if (piece.size > rest.size() || piece.stored_size() > rest.size()) return std::nullopt;
    rest.remove_prefix(piece.stored_size());
  }
  return record.size;
}

}  // namespace

bool CallList::append(std::string_view records, uint64_t count) {
  const size_t known = starts_.size();
  size_t used = 0;
  for (uint64_t i = 0; i < count; ++i) {
    const std::optional<size_t> size = measure_record(records.substr(used));
    if (!size) {
      starts_.resize(known);
      return false;
    }
    starts_.push_back(bytes_.size() + used);
    used += *size;
  }
  bytes_ += records.substr(0, used);
  return true;
}

CallRecord CallList::operator[](size_t index) const {
  return header_of<CallRecord>(std::string_view(bytes_).substr(starts_.at(index)));
}

std::vector<CallList::Piece> CallList::pieces(size_t index) const {
  std::vector<Piece> found;
  for (size_t at = starts_.at(index) + sizeof(CallRecord); at < start_of(index + 1);) {
    const std::string_view rest = std::string_view(bytes_).substr(at);
    const auto piece = header_of<CallPiece>(rest);
    found.push_back({{piece.address}, rest.substr(sizeof piece, piece.size)});
    at += piece.stored_size();
  }
  return found;
}

}  // namespace tally::replay
