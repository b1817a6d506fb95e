#include "pmu/translate/code/source.h"

#include <algorithm>
#include <cstring>

#include "pmu/translate/code/graph.h"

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

void Source::supply(Bytes code) {
  std::ranges::copy(code, copy_.data());
  std::fill_n(pages_.begin(), code.size() / page_bytes, Page{PageKind::stable, true});
}

bool Source::is_also_at(Address begin, const process::Memory& memory) const {
  constexpr size_t longest_run = 16;
  const size_t own_pages = range_.size() / page_bytes - 1;
  const auto own = std::span(pages_).first(own_pages);
  if (std::ranges::count(own, PageKind::stable, &Page::kind) != std::ssize(own)) return false;
  if (pages_[own_pages].kind != PageKind::no_code) return false;
  std::vector<uint8_t> there(longest_run * page_bytes);
  for (size_t first = 0, count = 0; first < own_pages; first += std::max<size_t>(count, 1)) {
    count = 0;
    while (count < longest_run && pages_[first + count].fetched) ++count;
    const size_t offset = first * page_bytes, size = count * page_bytes;
    if (count != 0 && (memory.read(begin + offset, std::span(there).first(size)) != size ||
                       std::memcmp(there.data(), copy_.data() + offset, size) != 0)) {
      return false;
    }
  }
  return true;
}

void Source::forget() {
  for (const uint32_t page : fetched_) pages_[page].fetched = false;
  fetched_.clear();
}

bool Source::fetch_run(uint32_t first, uint32_t count) {
  const auto run = std::span(pages_).subspan(first, count);
  if (std::ranges::count(run, PageKind::no_code, &Page::kind) != 0) return false;
  const std::span copy(copy_.data() + size_t{first} * page_bytes, size_t{count} * page_bytes);
  if (count > 1) populate(copy);
  if (memory_->read(range_.begin + size_t{first} * page_bytes, copy) != copy.size()) return false;
  for (uint32_t i = 0; i < count; ++i) {
    run[i].fetched = true;
    fetched_.push_back(first + i);
  }
  return true;
}

bool Source::fetch(std::span<const uint32_t> pages) {
  while (!pages.empty()) {
    uint32_t count = 1;
    while (count < pages.size() && pages[count] == pages.front() + count) ++count;
    if (!fetch_run(pages.front(), count)) return false;
    pages = pages.subspan(count);
  }
  return true;
}

Bytes Source::fetch_around(uint32_t offset) {
  const uint32_t page = offset / page_bytes;
  if (!fetch(page)) return {};
  const uint32_t left = page_bytes - offset % page_bytes;
  return seen(offset, left < page_margin && fetch(page + 1) ? left + page_bytes : left);
}

}  // namespace tally::pmu::translate
