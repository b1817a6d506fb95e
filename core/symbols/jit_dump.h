// The jitdump format, in which a JIT logs each function that it compiles or moves, with its source lines.
#pragma once

#include <functional>

#include "core/symbols/runtime_symbols.h"

namespace tally::symbols {

// Whether a file is named as perf expects: jit-PID.dump. A JIT announces it by mapping it as code.
bool is_jit_dump(std::string_view path);

class JitDumpParser {
 public:
  struct Handlers {
    std::function<void(RuntimeSymbol)> loaded;
    std::function<void(Address from, Address to)> moved;
  };

  // For the next bytes of a file that is still growing. Returns how many it has used: a record that is not whole is
  // left for the next call. It passes over a damaged record, and over all of a file that is not a jitdump.
  size_t parse(Bytes bytes, const Handlers& handlers);

 private:
  size_t parse_header(Bytes bytes);
  void parse_record(uint32_t kind, Bytes body, const Handlers& handlers);

  enum class State { at_start, in_records, broken } state_ = State::at_start;
  bool is_from_v8_ = false;
  std::string debug_info_;  // a function's lines come just before it
};

}  // namespace tally::symbols
