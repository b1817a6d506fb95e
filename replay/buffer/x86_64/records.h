// The handler's writing and reading of CallRecords.
#pragma once

#include <sys/uio.h>

#include <algorithm>

#include "replay/buffer/protocol.h"
#include "replay/buffer/x86_64/kernel.h"
#include "replay/log/call_record.h"

namespace tally::replay::buffer {

class RecordWriter {
 public:
  explicit RecordWriter(State& state) : state_(state), end_(state.position + sizeof(CallRecord)) {}

  // For a call that has succeeded.
  void add(const Output& output, const RawCall& call, uint64_t result) {
    const uint64_t place = call[output.argument];
    const uint64_t count = call[output.count];
    switch (place != 0 ? output.extent : Output::none) {
      case Output::none: return;
      case Output::fixed: return add(place, output.size);
      case Output::by_argument: return add(place, uint64_t{static_cast<uint32_t>(count)} * output.size);
      case Output::by_result: return add(place, std::min(count, result) * output.size);
      case Output::iovecs:
        for (uint64_t i = 0; i < count && result != 0; ++i) {
          const iovec& vector = call.pointer<iovec>(output.argument)[i];
          const uint64_t size = std::min(vector.iov_len, result);
          add(word_for(vector.iov_base), size);
          result -= size;
        }
    }
  }

  // False if there was no room.
  bool finish(const RawCall& call, int64_t result, uint8_t stream) {
    if (end_ > state_.capacity) return false;
    *reinterpret_cast<CallRecord*>(state_.records() + state_.position) = {static_cast<uint32_t>(end_ - state_.position),
                                                                          static_cast<uint16_t>(call.number), stream,
                                                                          result, call.arguments};
    state_.position = end_;
    return true;
  }

 private:
  void add(uint64_t address, uint64_t size) {
    if (size == 0) return;
    const CallPiece piece{address, size};
    uint8_t* const place = state_.records() + end_;
    end_ += piece.stored_size();
    if (end_ > state_.capacity) return;
    *reinterpret_cast<CallPiece*>(place) = piece;
    *reinterpret_cast<uint64_t*>(state_.records() + end_ - sizeof(uint64_t)) = 0;
    copy_bytes(place + sizeof piece, reinterpret_cast<const void*>(address), size);
  }

  State& state_;
  uint64_t end_;
};

// If the next record is of this call, does what the kernel did and returns it. Otherwise the replay has diverged.
inline const CallRecord* replay_record(State& state, const RawCall& call) {
  const uint8_t* const start = state.records() + state.position;
  const auto* const record = reinterpret_cast<const CallRecord*>(start);
  uint64_t difference = record->number ^ call.number;
  for (size_t i = 0; i < call.arguments.size(); ++i) difference |= record->arguments[i] ^ call[i];
  if (difference != 0) return nullptr;
  for (const uint8_t* at = start + sizeof *record; at != start + record->size;) {
    const CallPiece piece = *reinterpret_cast<const CallPiece*>(at);
    auto* const memory = reinterpret_cast<uint8_t*>(piece.address);
    if (record->stream == 0) {
      copy_bytes(memory, at + sizeof piece, piece.size);
    } else if (!are_equal(memory, at + sizeof piece, piece.size)) {
      return nullptr;
    }
    at += piece.stored_size();
  }
  state.position += record->size;
  return record;
}

}  // namespace tally::replay::buffer
