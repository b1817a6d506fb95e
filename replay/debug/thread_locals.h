#pragma once

#include <array>

#include "replay/debug/loader_state.h"

namespace tally::replay {

// Finds thread-local variables. Those of the program lie where the ABI says. For those of libraries, glibc exports the
// offsets of its private fields, and gdb looks up those symbols for us.
class ThreadLocals {
 public:
  // `message` is what follows "qSymbol:". Returns the answer, which asks for the next symbol.
  std::string exchange_symbols(std::string_view message);

  // Where the variables of one file begin. Nothing if the thread has none yet, or the C library is not glibc.
  std::optional<Address> find_block(const process::Memory& memory, const LoaderState& loader, Address thread_pointer,
                                    Address link_map) const;

 private:
  enum Symbol : uint8_t { module_id_field, static_offset_field, slots_field, loader_globals, symbol_count };

  std::optional<uint64_t> read_field(const process::Memory& memory, Address object, Symbol field) const;
  std::optional<uint64_t> generation_of(const process::Memory& memory, uint64_t module_id) const;

  std::array<Address, symbol_count> symbols_{};
};

}  // namespace tally::replay
