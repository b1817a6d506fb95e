// What debug information says of the parameters of functions and of the parts of variables.
#pragma once

#include <array>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "core/symbols/types.h"

namespace tally::symbols {

struct ValueType {
  enum Kind : uint8_t { none, signed_integer, unsigned_integer, boolean, pointer, floating, other };

  Kind kind = none;  // that of void
  uint64_t size = 0;
  std::string name;

  bool is_integer() const { return kind >= signed_integer && kind <= pointer; }
};

// A value as the contents of a register plus `offset`, or as that number alone.
struct Location {
  std::optional<unsigned> base;  // by DWARF number
  uint64_t offset = 0;

  bool operator==(const Location&) const = default;
};

// Of the first six integer arguments. One that has no location cannot be read.
using ArgumentLocations = std::array<std::optional<Location>, 6>;

// Where the C calling convention has them at the entry to a function.
ArgumentLocations conventional_arguments(Architecture architecture);

struct Parameter {
  std::string name;
  ValueType type;
  // Which integer argument the calling convention makes of it, from 0. The compiler may have put it elsewhere.
  std::optional<size_t> position;
};

// A function, or one inlined copy, as it is entered.
struct Prototype {
  Vaddr entry = 0;
  ArgumentLocations arguments;
  bool result_is_readable = false;  // in the usual register, at a return that can be matched with the call

  bool is_declared = false;  // if not, the rest is unknown
  std::vector<Parameter> parameters;
  std::optional<size_t> first_variadic;  // a position
  ValueType result;
};

// A variable, or a member or element of one.
struct DataPart {
  uint64_t offset = 0;  // within the variable
  uint64_t size = 0;    // 0 for an array of unknown length
  ValueType type;       // of its elements, if it is an array
  unsigned first_bit = 0;
  unsigned bits = 0;  // not 0 for a bit-field
};

// The PT_TLS header.
struct TlsSegment {
  Vaddr address = 0;
  uint64_t size = 0;
  uint64_t alignment = 1;
};

}  // namespace tally::symbols
