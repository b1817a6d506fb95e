// How to read an event's values at one place where it happens.
#pragma once

#include "core/symbols/declarations.h"
#include "core/trace/value_query.h"
#include "pmu/inline_events.h"

namespace tally::pmu::values {

// Widens a value to 64 bits. The bits of a register beyond those of its type may hold anything.
struct Extension {
  unsigned bits = 64;
  bool is_signed = false;
  unsigned first_bit = 0;

  uint64_t operator()(uint64_t raw) const {
    const uint64_t top = raw >> first_bit << (64 - bits);
    return is_signed ? static_cast<uint64_t>(static_cast<int64_t>(top) >> (64 - bits)) : top >> (64 - bits);
  }
};

// Which arguments of a function of the heap say what.
struct Allocator {
  size_t size = 0;
  std::optional<size_t> count;  // of elements of that size
  bool returns_error = false;   // and stores the address through its first argument
};

struct Site {
  enum Kind : uint8_t {
    call,
    allocation,
    syscall,
    access,
    // The rest are no events. They show which calls will never return.
    exception_made,
    exception_thrown,
    exception_caught,
    long_jump,
  };

  Kind kind = call;
  size_t event = 0;
  InlineNeeds needs = 0;

  symbols::ArgumentLocations arguments;
  bool result_is_readable = true;
  bool awaits_result = false;
  bool execs = false;
  Allocator allocator;
  std::array<Extension, trace::slot_count> extensions;
  // Of a variable: the size of the contents that the above describe, and the site for those of any other size.
  uint64_t size = 0;
  const Site* untyped = nullptr;

  trace::Signature signature;
  trace::SignatureId id{};  // if values are kept
  trace::ValueQuery::Binding binding;
};

}  // namespace tally::pmu::values
