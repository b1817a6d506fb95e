#include "replay/guest/robust_futexes.h"

#include <linux/futex.h>
#include <sys/syscall.h>
#include <unistd.h>

namespace tally::replay {

std::vector<Address> robust_futexes(Tid tid, const process::Memory& memory) {
  struct Head {
    uint64_t first, word_offset, pending;
  };
  Address head_at;
  size_t size = 0;
  if (::syscall(SYS_get_robust_list, raw(tid), &head_at.value, &size) != 0 || !head_at) return {};
  const std::optional<Head> head = memory.read_value<Head>(head_at);
  if (!head) return {};

  // The low bit of a link marks priority inheritance.
  const auto entry_of = [](uint64_t link) { return Address{link & ~uint64_t{1}}; };
  std::vector<Address> words;
  Address entry = entry_of(head->first);
  while (entry && entry != head_at && words.size() < ROBUST_LIST_LIMIT) {
    words.push_back(entry + head->word_offset);
    entry = entry_of(memory.read_value<uint64_t>(entry).value_or(0));
  }
  if (head->pending != 0) words.push_back(entry_of(head->pending) + head->word_offset);
  return words;
}

void abandon_futex(const process::Memory& memory, Address word, uint32_t owner) {
  const uint32_t value = memory.read_value<uint32_t>(word).value_or(0);
  if ((value & FUTEX_TID_MASK) == owner) memory.write_value<uint32_t>(word, (value & FUTEX_WAITERS) | FUTEX_OWNER_DIED);
}

}  // namespace tally::replay
