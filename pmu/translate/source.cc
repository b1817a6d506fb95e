#include "pmu/translate/source.h"

#include <algorithm>

#include "pmu/translate/graph.h"

namespace tally::pmu::translate {

Source::Source(AddressRange range)
    : range_{range.begin, range.end + page_bytes},
      copy_(sparse_memory(range_.size())),
      pages_(range_.size() / page_bytes + 1) {}

void Source::set_kind(AddressRange pages, PageKind kind) {
  for (Address page = std::max(pages.begin, range_.begin); page < std::min(pages.end, range_.end);
       page = page + page_bytes) {
    pages_[(page - range_.begin) / page_bytes] = {kind};
  }
}

void Source::forget() {
  for (const uint32_t page : fetched_) pages_[page].fetched = false;
  fetched_.clear();
}

bool Source::fetch(uint32_t page) {
  if (pages_[page].fetched) return true;
  if (pages_[page].kind == PageKind::no_code) return false;
  const uint32_t offset = page * page_bytes;
  if (memory_->read(range_.begin + offset, {copy_.data() + offset, page_bytes}) != page_bytes) return false;
  fetched_.push_back(page);
  return pages_[page].fetched = true;
}

Bytes Source::fetch_around(uint32_t offset) {
  const uint32_t page = offset / page_bytes;
  if (!fetch(page)) return {};
  const uint32_t left = page_bytes - offset % page_bytes;
  return seen(offset, left < page_margin && fetch(page + 1) ? left + page_bytes : left);
}

}  // namespace tally::pmu::translate
