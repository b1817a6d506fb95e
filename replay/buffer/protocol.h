// What the supervisor and the handler in the program's process tell each other. docs/syscall-buffer.md has the design.
// The handler is freestanding, so all of this is plain data.
#pragma once

#include <array>
#include <cstdint>

namespace tally::replay::buffer {

// How the handler makes a call. The arguments are where Linux has them for the calls that are named.
enum class Method : uint8_t {
  plain,
  opens,     // open, openat
  closes,    // close
  replaces,  // dup2, dup3
  reads,     // the descriptor, the memory and its size come first
  writes,    // likewise
  polls,     // `subject` is the timeout, in milliseconds
  wakes,     // FUTEX_WAKE_PRIVATE
  // The rest differ from `plain` only in a pinned run.
  browses,     // getdents64, lseek
  gives_stat,  // `subject` is the output, in this and the next two
  gives_statx,
  gives_link,
  gives_random_bytes,
  gives_id,    // getpid, gettid
  gives_time,  // clock_gettime, gettimeofday, time
};

// Memory that a call writes if it succeeds.
struct Output {
  enum Extent : uint8_t { none, fixed, by_argument, by_result, iovecs };
  Extent extent : 4;
  uint8_t count : 4;  // the argument that says how many elements there is room for
  uint8_t argument;
  uint16_t size;  // of an element
};

// A test of the low half of one argument.
struct Condition {
  uint32_t first;
  uint32_t second;
};

struct Rule {
  uint16_t number;
  Method method;
  uint8_t subject;  // the index of an argument
  // Sets of arguments, with a bit for each.
  uint8_t paths;
  uint8_t nulls;  // the rule holds only if these are 0
  // The rule holds only if this argument, masked by the first of `operation`, equals the second.
  uint8_t operation_argument : 3;
  // The call must stop if this one has any of the first bits of `stop`, and none of the second.
  uint8_t stop_argument : 3;
  bool writes_on_failure : 1;
  bool has_vectors : 1;  // a transfer's memory is an array of struct iovec
  Condition operation;
  Condition stop;
  std::array<Output, 2> outputs;
};

// The calls that may go without a stop. It lies at the end of the handler's memory.
struct Rules {
  std::array<uint8_t, 448> first;  // by number: the index of its first rule, which the others follow, or 0
  std::array<Rule, 112> rules;
  // A call stops if it names a path that starts with one of these. A NUL ends each, and another the list.
  std::array<char, 128> special_paths;
};

// How the bytes of a descriptor can be moved.
enum class Way : uint8_t {
  stopping,
  directly,  // it never waits, or the scheduler lets it
  if_ready,  // it is a pipe or a socket
  randomly,  // the bytes that are read are to be pinned
};

// What is known of a descriptor, for as long as State::generation stays the same.
struct Descriptor {
  uint64_t generation;
  int32_t number;
  Way reading;
  Way writing;
  uint8_t stream;    // 1 or 2 if writing to it is writing to that stream of Tally's
  bool is_sink;      // the kernel may not read what is written to it
  bool is_ordinary;  // a file or directory, and neither in /proc nor one of those streams
};

struct FileIdentity {
  uint64_t device;
  uint64_t inode;

  bool operator==(const FileIdentity&) const = default;
};

// A set of futex words that may hold too many.
struct FutexSet {
  static constexpr unsigned buckets = 512;
  static constexpr unsigned bucket_of(uint64_t word) {
    return static_cast<unsigned>(word * 0x9e37'79b9'7f4a'7c15 >> 55);
  }

  constexpr bool may_hold(uint64_t word) const { return (bits[bucket_of(word) / 64] >> bucket_of(word) % 64 & 1) != 0; }
  constexpr void set(unsigned bucket, bool is_used) {
    const uint64_t bit = uint64_t{1} << bucket % 64;
    bits[bucket / 64] = is_used ? bits[bucket / 64] | bit : bits[bucket / 64] & ~bit;
  }

  std::array<uint64_t, buckets / 64> bits;
};

// What a deterministic run shows in place of the kernel's answers.
struct Pins {
  struct Id {
    int32_t real;
    int32_t shown;
  };
  Id process;
  Id thread;

  // The time, by clock id, at which the thread was resumed. `branches_left` points to a word that has counted down
  // from `branches_at_start` since then. If it is 0, the time is not known here.
  std::array<uint64_t, 12> times;
  uint64_t branches_left;
  uint64_t branches_at_start;
  uint64_t time_per_branch;
  uint64_t time_per_call;

  uint64_t changed_since;  // the supervisor must see the status of a file that has changed since this date

  uint64_t random_words_used;
  std::array<uint64_t, 128> random_words;
};

// What the handler has done about a call that goes on to a stop.
struct Attempt {
  enum Kind : uint8_t {
    none,
    made,        // `value` is its result, which the supervisor must pin or record
    unfinished,  // `value` bytes have been written
    would_wait,  // likewise, and no more can be done now
  };
  Kind kind = none;
  int64_t value = 0;
};

enum class Mode : uint8_t { pinning, recording, replaying };

// One thread's. Its records follow it.
struct State {
  Mode mode;
  bool allows_pipes;
  uint64_t calls;  // finished since the thread was resumed
  uint64_t most_calls;
  Attempt attempt;
  // Offsets among the records.
  uint64_t position;
  uint64_t capacity;

  std::array<uint64_t, 2> readable_pages;  // the last that were found so, since the thread was resumed
  uint64_t generation;
  std::array<FileIdentity, 3> our_streams;
  uint64_t proc_device;
  FutexSet awaited;
  Pins pins;
  std::array<Descriptor, 64> descriptors;

  Descriptor& place_of(int descriptor) { return descriptors[static_cast<unsigned>(descriptor) % descriptors.size()]; }
  uint8_t* records() { return reinterpret_cast<uint8_t*>(this + 1); }
};

}  // namespace tally::replay::buffer
