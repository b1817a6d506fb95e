// The caches behind the model-* events. docs/models.md describes the model.
#pragma once

#include <cstdint>
#include <string>
#include <string_view>

namespace tally::pmu {

struct CacheGeometry {
  struct Level {
    uint32_t size = 0;
    uint32_t ways = 0;

    bool operator==(const Level&) const = default;
  };
  // What the tags of one level may take up in each thread.
  static constexpr uint32_t first_level_room = 1 << 20, last_level_room = 8 << 20;

  Level l1i{32 << 10, 8};
  Level l1d{32 << 10, 8};
  Level ll{8 << 20, 16};
  uint32_t line = 64;

  uint32_t sets(const Level& level) const { return level.size / level.ways / line; }
  // The bytes from the tags of one set to those of the next. It is a line times 1, 2, 4 or 8, so that an address needs
  // only a mask and a scale to become the place of its set.
  uint32_t set_stride(const Level& level) const;

  bool operator==(const CacheGeometry&) const = default;
};

// Such as "l1d=48K/12,ll=2M,line=64". What is left out has its default. Throws if it is no geometry that can be
// modelled.
CacheGeometry parse_cache_geometry(std::string_view text);
// In the same form, with every part.
std::string to_string(const CacheGeometry& geometry);

}  // namespace tally::pmu
