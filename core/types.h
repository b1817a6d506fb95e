// Small value types that must not be mixed up with each other.
#pragma once

#include <fmt/core.h>

#include <compare>
#include <cstdint>
#include <span>
#include <string>

namespace tally {

using Bytes = std::span<const uint8_t>;

inline Bytes as_bytes(std::string_view text) { return {reinterpret_cast<const uint8_t*>(text.data()), text.size()}; }
inline std::string_view as_text(Bytes bytes) { return {reinterpret_cast<const char*>(bytes.data()), bytes.size()}; }

// An address in the traced program. It cannot be dereferenced here.
struct Address {
  uint64_t value = 0;

  auto operator<=>(const Address&) const = default;
  explicit operator bool() const { return value != 0; }
  constexpr Address operator+(uint64_t offset) const { return {value + offset}; }
  constexpr Address operator-(uint64_t offset) const { return {value - offset}; }
  constexpr uint64_t operator-(Address other) const { return value - other.value; }
};

// Addresses from `begin` up to, and not including, `end`.
struct AddressRange {
  Address begin;
  Address end;

  bool operator==(const AddressRange&) const = default;
  uint64_t size() const { return end - begin; }
  bool contains(Address address) const { return begin <= address && address < end; }
  bool overlaps(const AddressRange& other) const { return begin < other.end && other.begin < end; }
};

enum class Pid : int {};
enum class Tid : int {};

constexpr int raw(Pid pid) { return static_cast<int>(pid); }
constexpr int raw(Tid tid) { return static_cast<int>(tid); }
constexpr Tid main_thread(Pid pid) { return Tid{raw(pid)}; }

// These let fmt print ids as numbers.
constexpr int format_as(Pid pid) { return raw(pid); }
constexpr int format_as(Tid tid) { return raw(tid); }

// "0x401000": the form of every address in text and JSON.
inline std::string hex(Address address) { return fmt::format("{:#x}", address.value); }

constexpr uint64_t align_down(uint64_t value, uint64_t power_of_two) { return value & ~(power_of_two - 1); }
constexpr uint64_t align_up(uint64_t value, uint64_t power_of_two) {
  return align_down(value + power_of_two - 1, power_of_two);
}

}  // namespace tally

template <>
struct std::hash<tally::Address> {
  size_t operator()(tally::Address address) const noexcept { return address.value; }
};
