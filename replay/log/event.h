// What a recording holds: a list of events, in the order in which they happened, and the files that they refer to.
// Between two events only one thread runs, which is that of the second.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "core/process/registers.h"
#include "replay/log/call_list.h"

namespace tally::replay {

inline constexpr uint32_t recording_version = 2;

enum class FileId : uint32_t { none };

struct MemoryWrite {
  Address address;
  std::string bytes;
  bool operator==(const MemoryWrite&) const = default;
};

// A call has written to the memory of this thread, which need not be the caller's.
struct ForeignWrite {
  Tid tid{};
  MemoryWrite write;
};

// A change, by a system call, to a file that is mapped.
struct FileUpdate {
  FileId file{};
  uint64_t size = 0;  // of the whole file, afterwards
  uint64_t offset = 0;
  std::string bytes;
  uint64_t zeros = 0;  // that follow those
};

// A mapping that exec or shmat made, or what a call that failed half way has left of a range.
struct Region {
  AddressRange range;
  int protection = 0;
  FileId file{};
  uint64_t offset = 0;
  bool stack = false;
  bool unmapped = false;
};

// These numbers are part of the format.
enum class EventKind : uint8_t {
  exec,       // `file` is the program and `detail` its name; `result` starts the heap; with `regions`, `after` and ids
  syscall,    // with `result`; `stream` for our own output; for a mapping `file`, `shares_memory` and perhaps `regions`
  blocked,    // other threads run before this system call returns
  spawn,      // inside a system call; `result` is the new thread's number, with its `after`, ids and `shares_memory`
  exit,       // the call exit or exit_group; `writes` are made before it
  varying,    // `detail` is the instruction, with `after`
  preempted,  // its turn ends
  fault,      // an instruction raises the signal in `result`; `detail` is the siginfo_t
  handler,    // a handler starts for the signal in `result`, with `after`, and the frame in `writes`
  killed,     // it has run this far when the signal in `result` ends its process
  death,      // its process ends by the signal in `result`
};

// Whether the event is at a system call.
constexpr bool is_call(EventKind kind) { return kind <= EventKind::exit; }
// Whether an instruction stops the thread there, with no need to count.
constexpr bool is_announced(EventKind kind) { return kind <= EventKind::varying || kind == EventKind::fault; }

struct RecordedEvent {
  EventKind kind{};
  uint32_t thread = 0;  // in order of creation
  // The thread's own counts. They include a system call or varying instruction, and not one that faults.
  uint64_t ticks = 0;
  uint64_t instructions = 0;
  std::optional<process::Registers> before;  // as the thread arrives, where that is known
  std::optional<process::Registers> after;
  int64_t result = 0;
  std::vector<MemoryWrite> writes;
  std::vector<FileUpdate> updates;
  std::vector<Region> regions;
  FileId file{};
  int stream = 0;
  Pid pid{};
  Tid tid{};
  bool shares_memory = false;
  std::string detail;
  uint32_t output_checksum = 0;  // of what went to `stream`; 0 if unknown
  std::vector<ForeignWrite> foreign_writes;
  bool denied = false;       // the program's own sandbox kept the call from the kernel, whatever its result
  bool cut_short = false;    // this death stands for the point at which the recording breaks off; it is not stored
  CallList calls;            // those that the thread made without a stop, on its way here
  bool is_buffered = false;  // it stands for one of those
};

// One of an event's calls, as an event. Its counts are the next event's, and of its registers only the call is known.
RecordedEvent buffered_call(const RecordedEvent& next, size_t index);

// "system call read", "signal SIGALRM" and so on.
std::string describe(const RecordedEvent& event);
// What follows that in a list: " returns 3", for one.
std::string describe_outcome(const RecordedEvent& event);

struct StoredFile {
  std::string path;
  uint64_t size = 0;
  std::string identity;
  bool shared = false;
};

struct RecordingStart {
  std::vector<std::string> command;
  std::vector<std::string> features;
  uint64_t stack_limit = 0;
  uint64_t seed = 0;
};

struct RecordingEnd {
  int exit_status = 0;
  uint64_t events = 0;
  uint64_t ticks = 0;
  uint64_t instructions = 0;
  // If not, the recorder did not get to the end. The last events are then deaths by SIGKILL, of whatever still lived.
  bool complete = true;
};

}  // namespace tally::replay
