// Where each instruction of a body is, in the program's code and in the cache. The two sets of offsets are the same
// unless an instruction has been expanded. Lengths are found by decoding the copies, so a plain body costs no memory.
#pragma once

#include "pmu/translate/code/unit.h"

namespace tally::pmu::translate {

class BodyMap {
 public:
  // The start of an instruction, or the end of the body. The offsets count from the start of the body.
  struct Place {
    unsigned index = 0;
    uint32_t source = 0;
    uint32_t cache = 0;
  };

  BodyMap(const Unit& unit, const Node& body)
      : unit_(unit), body_(body), expansions_(unit.graph().expansions_in(body)) {}

  bool is_plain(const Place& place) const { return place.source < body_.plain_size(); }
  // Null if the instruction there is a simple copy, or is not plain.
  const Expansion* expansion_at(const Place& place) const {
    const auto found = std::ranges::find(expansions_, body_.cache + place.cache, &Expansion::cache);
    return found == expansions_.end() ? nullptr : &*found;
  }
  // What follows a plain instruction.
  Place after(const Place& place) const {
    if (const Expansion* expansion = expansion_at(place)) {
      return {place.index + 1, place.source + expansion->source_size, place.cache + expansion->cache_size};
    }
    const uint32_t length = unit_.codegen().decode(unit_.arena().code_at(body_.cache + place.cache)).length;
    return {place.index + 1, place.source + length, place.cache + length};
  }

  // Past a last instruction that is not plain, `cache` is still that of its template.
  Place instruction(unsigned index) const {
    Place place = end_of_plain();
    if (index > place.index) return {index, place.source + body_.last_size(), place.cache};
    if (index == place.index) return place;
    for (place = {}; place.index < index;) place = after(place);
    return place;
  }
  // The instruction whose code has the byte at that offset.
  Place containing(uint32_t cache_offset) const {
    if (cache_offset >= body_.plain_cache_size()) return end_of_plain();
    Place place;
    for (Place next = after(place); next.cache <= cache_offset; next = after(next)) {
      place = next;
    }
    return place;
  }

 private:
  Place end_of_plain() const {
    return {body_.instructions() - (body_.op() == Op::plain ? 0 : 1), body_.plain_size(), body_.plain_cache_size()};
  }

  const Unit& unit_;
  const Node body_;
  std::span<const Expansion> expansions_;
};

}  // namespace tally::pmu::translate
