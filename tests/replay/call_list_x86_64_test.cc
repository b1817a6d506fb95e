#include <doctest/doctest.h>

#include <random>
#include <string>
#include <vector>

#include "replay/log/call_list.h"
#include "replay/log/event_numbers.h"

namespace tally::replay {
namespace {

std::string bytes_of_header(const auto& header) { return {reinterpret_cast<const char*>(&header), sizeof header}; }

// Piece N is at address N.
std::string record_with(int64_t result, const std::vector<std::string>& pieces) {
  std::string rest;
  for (size_t i = 0; i < pieces.size(); ++i) {
    rest += bytes_of_header(CallPiece{i, pieces[i].size()}) + pieces[i] + std::string(-pieces[i].size() % 8, '\0');
  }
  return bytes_of_header(
             CallRecord{.size = static_cast<uint32_t>(sizeof(CallRecord) + rest.size()), .result = result}) +
         rest;
}

TEST_CASE("a list of calls gives back its records, and takes no more than it is told to") {
  CallList calls;
  REQUIRE(calls.append(record_with(7, {}) + record_with(8, {"abc", "12345678"}) + "what an earlier batch has left", 2));
  REQUIRE(calls.append(record_with(9, {"z"}), 1));
  CHECK(calls.size() == 3);
  CHECK(calls.bytes().size() == 3 * 64 + 3 * 24);
  CHECK(calls[2].result == 9);
  CHECK(calls.pieces(0).empty());
  CHECK(calls.pieces(1).at(0).bytes == "abc");
  CHECK(calls.pieces(1).at(1).bytes == "12345678");
  CHECK(calls.pieces(1).at(1).address == Address{1});
}

TEST_CASE("damaged records are refused whole, or lie within the list") {
  const std::string sound = record_with(1, {"abc", std::string(40, 'x')}) + record_with(2, {"defg"});
  for (size_t size = 0; size < sound.size(); ++size) CHECK_FALSE(CallList().append(sound.substr(0, size), 2));
  std::mt19937 random(1);
  for (int round = 0; round < 3000; ++round) {
    std::string damaged = sound;
    damaged[random() % damaged.size()] = static_cast<char>(random());
    CallList calls;
    const bool is_taken = calls.append(damaged, 2);
    REQUIRE(calls.size() == (is_taken ? 2 : 0));
    for (size_t i = 0; i < calls.size(); ++i) {
      size_t size = sizeof(CallRecord);
      for (const CallList::Piece& piece : calls.pieces(i)) size += CallPiece{0, piece.bytes.size()}.stored_size();
      CHECK(size == calls.start_of(i + 1) - calls.start_of(i));
    }
  }
}

TEST_CASE("events and the calls before them are numbered in one sequence") {
  std::mt19937 random(2);
  EventNumbers numbers;
  std::vector<EventPlace> places;
  constexpr uint64_t events = 200;
  for (uint64_t event = 0; event < events; ++event) {
    const uint64_t calls = random() % 2 == 0 ? 0 : random() % 5;
    numbers.add(event, calls);
    for (uint64_t call = 0; call < calls; ++call) places.push_back({event, call});
    places.push_back({event});
  }
  CHECK(numbers.number_of({events}) == places.size());
  for (uint64_t number = 0; number < places.size(); ++number) {
    CHECK(numbers.number_of(places[number]) == number);
    CHECK(numbers.place_of(number).event == places[number].event);
    CHECK(numbers.place_of(number).call == places[number].call);
  }
}

}  // namespace
}  // namespace tally::replay
