#include "replay/schedule/futexes.h"

#include <linux/futex.h>

#include <algorithm>
#include <cerrno>
#include <climits>

namespace tally::replay {
namespace {

int futex_operation(const Call& call) { return call.integer(1) & FUTEX_CMD_MASK; }

}  // namespace

bool Futexes::takes_lock(const Call& call) {
  return futex_operation(call) == FUTEX_LOCK_PI || futex_operation(call) == FUTEX_LOCK_PI2;
}

Futexes::Key Futexes::key_of(process::Task& task, const Call& call, size_t argument) {
  const Address word = call.pointer(argument);
  if ((call[1] & FUTEX_PRIVATE_FLAG) != 0) return private_key(task.memory(), word);
  // The C library joins threads by a shared futex in private memory, and reading the maps for each would be slow.
  const auto known = shared_memory_.find(&task.memory());
  if (known != shared_memory_.end() && process::entry_at(known->second, word) == nullptr) {
    return private_key(task.memory(), word);
  }
  std::vector<process::MapEntry>& shared = shared_memory_[&task.memory()] = process::read_maps(task.tid());
  std::erase_if(shared, [](const process::MapEntry& entry) { return !entry.shared; });
  const process::MapEntry* entry = process::entry_at(shared, word);
  if (entry == nullptr) return private_key(task.memory(), word);
  return {true, entry->inode ^ entry->device << 40, entry->file_offset + (word - entry->range.begin)};
}

Futexes::Key Futexes::private_key(const process::Memory& memory, Address word) {
  return {false, reinterpret_cast<uint64_t>(&memory), word.value};
}

Futexes::Outcome Futexes::perform(size_t thread, process::Task& task, uint32_t id, const Call& call) {
  const auto finished = [](int64_t result) { return Outcome{Outcome::finished, result}; };
  const int operation = futex_operation(call);
  const bool has_bits = operation == FUTEX_WAIT_BITSET || operation == FUTEX_WAKE_BITSET;
  const uint32_t bits = has_bits ? static_cast<uint32_t>(call[5]) : FUTEX_BITSET_MATCH_ANY;
  if (call[0] % sizeof(uint32_t) != 0 || bits == 0) return finished(-EINVAL);
  const Key key = key_of(task, call, 0);
  if (operation == FUTEX_WAKE || operation == FUTEX_WAKE_BITSET) {
    const int woken = wake(key, std::max(call.integer(2), 1), bits);
    return woken == 0 && key.shared ? Outcome{Outcome::for_kernel} : finished(woken);
  }

  const std::optional<uint32_t> value = task.memory().read_value<uint32_t>(call.pointer(0));
  if (!value) return finished(-EFAULT);
  const Waiter waiter{thread, key, bits, &task.memory(), call.pointer(0), *value};
  switch (operation) {
    case FUTEX_WAIT:
    case FUTEX_WAIT_BITSET:
      if (*value != static_cast<uint32_t>(call[2])) return finished(-EAGAIN);
      enqueue(waiter);
      return {Outcome::waits};
    case FUTEX_CMP_REQUEUE: return finished(*value == static_cast<uint32_t>(call[5]) ? requeue(task, call) : -EAGAIN);
    case FUTEX_REQUEUE: return finished(requeue(task, call));
    case FUTEX_WAKE_OP: return finished(wake_with_operation(task, call));
    case FUTEX_LOCK_PI:
    case FUTEX_LOCK_PI2:
    case FUTEX_TRYLOCK_PI: return lock(waiter, id, operation == FUTEX_TRYLOCK_PI);
    case FUTEX_UNLOCK_PI:
      if ((*value & FUTEX_TID_MASK) != id) return finished(-EPERM);
      task.memory().write_value<uint32_t>(waiter.word, 0);
      wake(key, INT_MAX, bits);
      return finished(0);
    default: return finished(-ENOSYS);
  }
}

// Unlocking wakes every waiter, and those that lose set FUTEX_WAITERS again.
Futexes::Outcome Futexes::lock(Waiter waiter, uint32_t id, bool only_try) {
  const uint32_t owner = waiter.value & FUTEX_TID_MASK;
  if (owner == id) return {Outcome::finished, -EDEADLK};
  if (owner != 0 && only_try) return {Outcome::finished, -EAGAIN};
  waiter.value |= owner == 0 ? id : FUTEX_WAITERS;
  waiter.memory->write_value(waiter.word, waiter.value);
  if (owner == 0) return {};
  enqueue(waiter);
  return {Outcome::waits};
}

void Futexes::enqueue(const Waiter& waiter) {
  Waiters& waiters = by_key_[waiter.key];
  by_thread_[waiter.thread] = waiters.insert(waiters.end(), waiter);
  count_waiter(waiter.key, 1);
}

void Futexes::count_waiter(const Key& key, int change) {
  if (key.shared) return;
  const unsigned bucket = buffer::FutexSet::bucket_of(key.offset);
  awaited_.set(bucket, (waiters_by_bucket_.at(bucket) += change) != 0);
}

int Futexes::wake(const Key& key, int most, uint32_t bits) {
  const auto found = by_key_.find(key);
  if (found == by_key_.end()) return 0;
  std::vector<size_t> chosen;
  for (const Waiter& waiter : found->second) {
    if (std::ssize(chosen) >= most) break;
    if ((waiter.bits & bits) != 0) chosen.push_back(waiter.thread);
  }
  wake_threads(chosen);
  return static_cast<int>(chosen.size());
}

void Futexes::wake_threads(std::span<const size_t> threads) {
  for (const size_t thread : threads) {
    cancel(thread);
    queue_.wake(thread);
  }
}

int Futexes::requeue(process::Task& task, const Call& call) {
  const Key from = key_of(task, call, 0);
  const Key to = key_of(task, call, 4);
  const int woken = wake(from, call.integer(2), FUTEX_BITSET_MATCH_ANY);
  const auto found = by_key_.find(from);
  const int moved = found == by_key_.end() ? 0 : std::clamp(call.integer(3), 0, static_cast<int>(found->second.size()));
  for (int i = 0; i < moved && from != to; ++i) {
    Waiter waiter = by_key_.at(from).front();
    cancel(waiter.thread);
    waiter.key = to;
    enqueue(waiter);
  }
  return woken + moved;
}

int64_t Futexes::wake_with_operation(process::Task& task, const Call& call) {
  const std::optional<int32_t> found = task.memory().read_value<int32_t>(call.pointer(4));
  if (!found) return -EFAULT;
  const auto code = static_cast<uint32_t>(call[5]);
  const auto signed_field = [&](int shift) { return static_cast<int32_t>(code << (20 - shift)) >> 20; };
  const auto old = static_cast<uint32_t>(*found);
  const uint32_t operand = (code >> 28 & FUTEX_OP_OPARG_SHIFT) != 0 ? 1U << (signed_field(12) & 31) : signed_field(12);
  const int32_t reference = signed_field(0);
  // In the order of FUTEX_OP_SET and on, and of FUTEX_OP_CMP_EQ and on.
  const std::array updates = {operand, old + operand, old | operand, old & ~operand, old ^ operand};
  const std::array tests = {*found == reference, *found != reference,  (*found < reference),
                            *found <= reference, (*found > reference), *found >= reference};
  const size_t update = code >> 28 & 7;
  const size_t test = code >> 24 & 15;
  if (update >= updates.size() || test >= tests.size()) return -ENOSYS;
  task.memory().write_value(call.pointer(4), updates[update]);
  const int woken = wake(key_of(task, call, 0), call.integer(2), FUTEX_BITSET_MATCH_ANY);
  return woken + (tests[test] ? wake(key_of(task, call, 4), call.integer(3), FUTEX_BITSET_MATCH_ANY) : 0);
}

void Futexes::cancel(size_t thread) {
  const auto entry = by_thread_.extract(thread);
  if (!entry) return;
  const auto waiters = by_key_.find(entry.mapped()->key);
  count_waiter(waiters->first, -1);
  waiters->second.erase(entry.mapped());
  if (waiters->second.empty()) by_key_.erase(waiters);
}

bool Futexes::wake_if_changed(Index::const_iterator first, Index::const_iterator last) {
  std::vector<size_t> chosen;
  for (; first != last; ++first) {
    // After a requeue, the waiters of one key have different words.
    const Waiter* checked = nullptr;
    std::optional<uint32_t> value;
    for (const Waiter& waiter : first->second) {
      if (checked == nullptr || checked->word != waiter.word) value = waiter.memory->read_value<uint32_t>(waiter.word);
      checked = &waiter;
      if (value != waiter.value) chosen.push_back(waiter.thread);
    }
  }
  wake_threads(chosen);
  return !chosen.empty();
}

bool Futexes::notice_outside_changes() { return wake_if_changed(by_key_.lower_bound({true}), by_key_.end()); }

void Futexes::expect_change(const process::Memory& memory, Address word) {
  expected_.push_back(private_key(memory, word));
}

void Futexes::after_deaths() {
  if (by_thread_.size() <= few_threads) wake_if_changed(by_key_.begin(), by_key_.end());
  notice_outside_changes();
  for (const Key& key : std::exchange(expected_, {})) {
    wake_if_changed(by_key_.lower_bound(key), by_key_.upper_bound(key));
  }
}

}  // namespace tally::replay
