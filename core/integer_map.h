#pragma once

#include <cstddef>
#include <cstdint>
#include <vector>

namespace tally {

// A hash table from 64-bit keys to 32-bit ids, for interning millions of rows: std::unordered_map would spend an
// allocation on each. The value 0 means absent.
class IntegerMap {
 public:
  uint32_t find(uint64_t key) const { return slots_[position(key)].value; }

  // The value of a key, to be set if it is 0. The reference lasts until the next call.
  uint32_t& operator[](uint64_t key) {
    if (used_ * 4 >= slots_.size() * 3) grow();
    Slot& slot = slots_[position(key)];
    if (slot.value == 0) {
      slot.low = static_cast<uint32_t>(key);
      slot.high = static_cast<uint32_t>(key >> 32);
      ++used_;
    }
    return slot.value;
  }

  static constexpr uint64_t pair(uint32_t high, uint32_t low) { return uint64_t{high} << 32 | low; }

 private:
  struct Slot {
    uint32_t low = 0;
    uint32_t high = 0;
    uint32_t value = 0;

    uint64_t key() const { return pair(high, low); }
  };

  size_t position(uint64_t key) const {
    constexpr uint64_t golden_ratio = 0x9e3779b97f4a7c15;
    const uint64_t mixed = key * golden_ratio;
    size_t index = ((mixed ^ mixed >> 32) * golden_ratio) >> shift_;
    while (slots_[index].value != 0 && slots_[index].key() != key) index = (index + 1) & (slots_.size() - 1);
    return index;
  }

  void grow() {
    std::vector<Slot> old(slots_.size() * 2);
    old.swap(slots_);
    --shift_;
    for (const Slot& slot : old) {
      if (slot.value != 0) slots_[position(slot.key())] = slot;
    }
  }

  std::vector<Slot> slots_ = std::vector<Slot>(8);
  unsigned shift_ = 61;
  size_t used_ = 0;
};

}  // namespace tally
