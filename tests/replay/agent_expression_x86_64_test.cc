#include <doctest/doctest.h>

#include <algorithm>
#include <random>
#include <vector>

#include "replay/debug/agent_expression.h"

namespace tally::replay {
namespace {

// Register N holds 100 + N, and the bytes under address 256 hold their address.
std::optional<uint64_t> evaluate(const std::vector<uint8_t>& code) {
  const AgentTarget target{
      [](size_t number) { return number < 17 ? std::optional<uint64_t>(100 + number) : std::nullopt; },
      [](Address address, std::span<uint8_t> bytes) {
        std::ranges::generate(bytes, [next = address.value]() mutable { return static_cast<uint8_t>(next++); });
        return address.value < 256;
      }};
  return evaluate_agent_expression(code, target);
}

std::optional<uint64_t> evaluate_binary(uint8_t operation, int64_t left, int64_t right) {
  std::vector<uint8_t> code;
  for (const int64_t value : {left, right}) {
    code.push_back(0x25);
    for (int shift = 56; shift >= 0; shift -= 8) code.push_back(static_cast<uint8_t>(value >> shift));
  }
  code.insert(code.end(), {operation, 0x27});
  return evaluate(code);
}

TEST_CASE("an agent expression's arithmetic is that of C") {
  CHECK(evaluate_binary(0x03, 5, 7) == uint64_t(-2));
  CHECK(evaluate_binary(0x05, -7, 2) == uint64_t(-3));
  CHECK(evaluate_binary(0x06, -8, 2) == uint64_t(-8) / 2);
  CHECK(evaluate_binary(0x07, -7, 2) == uint64_t(-1));
  CHECK(evaluate_binary(0x08, -7, 2) == 1);
  CHECK(evaluate_binary(0x09, 3, 4) == 48);
  CHECK(evaluate_binary(0x0a, -16, 2) == uint64_t(-4));
  CHECK(evaluate_binary(0x0b, -1, 60) == 15);
  CHECK(evaluate_binary(0x14, -1, 0) == 1);
  CHECK(evaluate_binary(0x15, -1, 0) == 0);
}

TEST_CASE("an agent expression reads registers and memory, extends, jumps and shuffles its stack") {
  CHECK(evaluate({0x26, 0, 7, 0x18, 0x27}) == 108 * 256 + 107);
  CHECK(evaluate({0x22, 0xfe, 0x16, 8, 0x27}) == uint64_t(-2));
  CHECK(evaluate({0x23, 0x12, 0x34, 0x2a, 8, 0x27}) == 0x34);
  CHECK(evaluate({0x22, 1, 0x20, 0, 8, 0x22, 5, 0x27, 0x22, 6, 0x27}) == 6);
  CHECK(evaluate({0x22, 0, 0x20, 0, 8, 0x22, 5, 0x27, 0x22, 6, 0x27}) == 5);
  CHECK(evaluate({0x22, 1, 0x22, 9, 0x2b, 0x03, 0x27}) == 8);
  CHECK(evaluate({0x22, 1, 0x22, 2, 0x22, 3, 0x33, 0x32, 2, 0x27}) == 3);
}

TEST_CASE("an agent expression that is undefined or malformed has no value") {
  CHECK(!evaluate_binary(0x06, 1, 0));
  CHECK(!evaluate_binary(0x05, INT64_MIN, -1));
  CHECK(!evaluate_binary(0x09, 1, 64));
  CHECK(!evaluate({0x23, 1, 0, 0x17, 0x27}));
  CHECK(!evaluate({0x26, 0, 99, 0x27}));
  CHECK(!evaluate({0x21, 0, 0}));
  std::mt19937 random(1);
  for (int round = 0; round < 20'000; ++round) {
    // No byte is the operation `end`.
    std::vector<uint8_t> code(random() % 12);
    for (uint8_t& byte : code) byte = static_cast<uint8_t>((0x28 + random() % 0x3f) % 0x40);
    REQUIRE(!evaluate(code));
  }
}

}  // namespace
}  // namespace tally::replay
