#pragma once

#include <vector>

#include "core/mapping.h"
#include "core/process/memory.h"

namespace tally::pmu::translate {

enum class PageKind : uint8_t {
  no_code,
  stable,    // only a system call can change it
  writable,  // it can change unseen: by a store, here or through another mapping, or as exposure.h says
};

// A copy of a unit's code, fetched a page at a time. It runs one page past the unit, for an instruction that
// straddles the end.
class Source {
 public:
  static constexpr uint32_t page_bytes = 4096;

  explicit Source(AddressRange range);

  // `pages` is clipped to the unit.
  void set_kind(AddressRange pages, PageKind kind);
  PageKind kind_at(uint32_t offset) const { return pages_[offset / page_bytes].kind; }
  // For code that is not in the program's memory: all of the unit's bytes.
  void supply(Bytes code);
  // Whether it is all stable code, and what has been fetched of it is at `begin` in that memory too.
  bool is_also_at(Address begin, const process::Memory& memory) const;
  void move_to(Address begin) { range_ = {begin, begin + range_.size()}; }
  // Drops what has been fetched.
  void forget();

  // Any process that maps the unit will do.
  void read_from(const process::Memory& memory) { memory_ = &memory; }
  // The code from `offset` to the end of its page, or of the next if an instruction could reach that.
  Bytes at(uint32_t offset) {
    const uint32_t left = page_bytes - offset % page_bytes;
    if (pages_[offset / page_bytes].fetched && left >= page_margin) return {copy_.data() + offset, left};
    return fetch_around(offset);
  }
  // Bytes that at() has returned since the last forget().
  Bytes seen(uint32_t offset, uint32_t size) const { return {copy_.data() + offset, size}; }

  // By their numbers, which must ascend for fetch().
  const std::vector<uint32_t>& fetched_pages() const { return fetched_; }
  bool fetch(std::span<const uint32_t> pages);

 private:
  static constexpr uint32_t page_margin = 32;
  struct Page {
    PageKind kind = PageKind::no_code;
    bool fetched = false;
  };

  Bytes fetch_around(uint32_t offset);
  bool fetch(uint32_t page) { return pages_[page].fetched || fetch_run(page, 1); }
  bool fetch_run(uint32_t first, uint32_t count);

  AddressRange range_;
  Mapping copy_;
  std::vector<Page> pages_;
  std::vector<uint32_t> fetched_;
  const process::Memory* memory_ = nullptr;
};

}  // namespace tally::pmu::translate
