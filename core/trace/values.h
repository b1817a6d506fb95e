// What an event says beyond where it happened: the arguments and result of a call, or the contents around a write.
#pragma once

#include <array>
#include <cstdint>
#include <string>
#include <vector>

namespace tally::trace {

enum class StringId : uint32_t { empty };
enum class SignatureId : uint32_t { none };

// The numbers of this enumeration and the next are part of the format.
enum class Slot : uint8_t { arg1, arg2, arg3, arg4, arg5, arg6, ret, old_value, new_value, none };

// How a number is shown.
enum class Form : uint8_t {
  unknown,  // nothing is known of its type
  signed_integer,
  unsigned_integer,
  hexadecimal,
  octal,
  boolean,
  path,
  descriptor,
  syscall_result,   // a number or an error
  syscall_address,  // an address or an error
  float32,          // the number is its bits
  float64,
};

inline constexpr size_t argument_count = 6;
inline constexpr size_t slot_count = static_cast<size_t>(Slot::none);
inline constexpr std::array<std::string_view, slot_count> slot_names = {"arg1", "arg2", "arg3", "arg4", "arg5",
                                                                        "arg6", "ret",  "old",  "new"};

using SlotSet = uint16_t;

constexpr size_t index_of(Slot slot) { return static_cast<size_t>(slot); }
constexpr SlotSet set_of(Slot slot) { return static_cast<SlotSet>(1U << index_of(slot)); }

inline constexpr SlotSet all_slots = (1U << slot_count) - 1;
inline constexpr SlotSet argument_slots = (1U << argument_count) - 1;
inline constexpr SlotSet call_slots = argument_slots | set_of(Slot::ret);
inline constexpr SlotSet content_slots = set_of(Slot::old_value) | set_of(Slot::new_value);

// A parameter, a result, or a variable's contents.
struct Field {
  Slot slot = Slot::none;  // none if its value is not kept, as for a floating-point number
  Form form = Form::unknown;
  std::string name;  // empty if it goes by the name of its slot
  std::string type;  // as the source spells it; may be empty

  auto operator<=>(const Field&) const = default;
};

// The meaning of the values at one place where an event happens.
struct Signature {
  uint16_t event = 0;
  SlotSet slots = 0;          // those that events of its kind have
  bool is_declared = false;   // the fields are all that there is, so any other slot holds a leftover
  std::vector<Field> fields;  // in the order of the source

  auto operator<=>(const Signature&) const = default;
};

struct Values {
  SignatureId signature{};
  SlotSet present = 0;
  // Those that exist but could not be read. A slot in neither set does not exist, like the result of exit().
  SlotSet unreadable = 0;
  std::array<uint64_t, slot_count> numbers{};    // each extended to 64 bits as its type says
  std::array<StringId, argument_count> texts{};  // the path that an argument points to, or that its descriptor has

  bool has(Slot slot) const { return (present & set_of(slot)) != 0; }
  uint64_t operator[](Slot slot) const { return numbers[index_of(slot)]; }
  void set(Slot slot, uint64_t number) {
    present |= set_of(slot);
    numbers[index_of(slot)] = number;
  }
};

}  // namespace tally::trace
