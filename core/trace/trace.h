// What a trace holds.
//
// A trace is self-contained: it names every address that it mentions, so it reads the same with the binaries gone.
// Strings, modules, threads, frames, stacks, data objects and signatures are tables whose rows have ids. The figures
// are rows of four kinds: a Sample for each recorded event and, in an exact profile, PathCost, InstructionCost and
// CallEdge. Rows with equal keys add up. writer.h and reader.h move all this to and from a file, and
// docs/trace-format.md describes the bytes.
#pragma once

#include <map>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "core/quality.h"
#include "core/trace/values.h"
#include "core/types.h"

namespace tally::trace {

enum class ModuleId : uint32_t { unknown };
enum class ThreadId : uint32_t { unknown };
enum class FrameId : uint32_t { none };
// Every stack grows from one of two roots: `truncated` if its outermost frames could not be found.
enum class StackId : uint32_t { root, truncated };
enum class DataId : uint32_t { none };

// The row of an id in its table.
template <typename Id>
  requires std::is_enum_v<Id>
constexpr uint32_t row(Id id) {
  return static_cast<uint32_t>(id);
}

using Facts = std::map<std::string, std::string>;

inline constexpr size_t event_limit = 256;
inline constexpr size_t string_limit = size_t{1} << 20;  // longer strings are cut
inline constexpr size_t inline_limit = 1024;             // locations in a frame; the innermost beyond this are dropped

enum class Unit : uint8_t { count, nanoseconds };

struct EventType {
  std::string name;
  std::string encoding;  // as text, such as "type=4 config=0x5101c4"; empty if it has none
  uint64_t period = 1;   // at the start; 0 if the event triggers nothing, and is read when another does
  Unit unit = Unit::count;
  std::string engine;     // if known at the start, so that a trace which was cut short can name it
  bool weighted = false;  // a sample's weight is the period times some value of it, such as a number of bytes
};

struct Cpu {
  int cpu = 0;
  int socket = -1;  // -1 where unknown
  int core = -1;
  int node = -1;
};

enum class Content : uint8_t {
  samples,
  exact_paths,  // PathCost, InstructionCost and CallEdge
  exact_flat,   // InstructionCost and CallEdge
};

// What is known before the program runs.
struct Header {
  std::string tool_version;  // the writer fills in this and the two times, if they are left empty
  uint64_t start_time = 0;   // on the clock of Sample::time
  uint64_t start_date = 0;   // nanoseconds since 1970
  Content content = Content::samples;
  std::vector<std::string> command;
  Facts host;  // such as "architecture", "cpu", "kernel" and "hypervisor"
  Facts conditions;
  std::vector<std::string> notes;
  std::vector<EventType> events;  // rows refer to these by index
  std::vector<Cpu> cpus;
};

struct EventTotal {
  std::string engine;
  Quality quality = Quality::exact;
  uint64_t total = 0;  // as the engine counted it, in the event's unit; the recorded weights may sum to less
  uint64_t lost = 0;   // records that never reached the trace
  std::string note;
};

struct Region {
  std::string name;
  uint64_t entries = 0;
  std::map<size_t, uint64_t> counts;  // by event
  // In an exact profile, it owns the rows with these scopes. A scope stands for one set of open regions; 0 is none.
  std::vector<uint32_t> scopes;
  bool has_lines = true;  // if not, some of its functions have PathCost rows and no InstructionCost rows
};

// What is known only at the end.
struct Summary {
  int exit_status = 0;
  uint64_t wall_time = 0;          // nanoseconds
  std::vector<EventTotal> totals;  // one for each event
  std::vector<Region> regions;
  Facts host;  // the reader adds the header's to these three
  Facts conditions;
  std::vector<std::string> notes;
  std::map<std::string, uint64_t> statistics;
};

struct Module {
  std::string path;      // or a name such as "[vdso]" or "[kernel]"
  std::string build_id;  // in hexadecimal
  uint64_t device = 0;
  uint64_t inode = 0;
  uint64_t modified = 0;    // the file's time, in nanoseconds since 1970
  std::string symbol_hint;  // what to do about missing symbols, such as "install libc6-dbg"

  auto operator<=>(const Module&) const = default;
};

struct Thread {
  Pid pid{};
  Tid tid{};
  std::string name;
};

struct FrameMarks {
  bool kernel = false;
  bool jit = false;
  bool no_debug_info = false;
};

// A place in the source, as it is given to the writer. Any part may be empty or 0.
struct SourceLocation {
  std::string_view function;  // demangled
  std::string_view file;
  uint32_t line = 0;
};

// The same, as it is read.
struct Location {
  StringId function{};
  StringId file{};
  uint32_t line = 0;
};

// One code address. In a caller's frame it lies within the call instruction (the return address less one will do).
struct Frame {
  ModuleId module{};
  uint64_t address = 0;           // as the module's own symbols have it; absolute if the module is no ELF file
  uint64_t function_address = 0;  // where the enclosing symbol starts, in the same terms; 0 if unknown
  FrameMarks marks;
};

struct Stack {
  FrameId frame{};   // the innermost; none in the two roots
  StackId parent{};  // always an earlier row
};

// What a data address points into: a variable if `symbol` is set, or else a mapping.
struct DataObject {
  std::string symbol;
  std::string mapping;       // a path, or a name such as "[heap]"
  uint64_t start = 0;        // the address of the variable or mapping, in the process
  uint64_t file_offset = 0;  // of `start`. With device and inode, this matches shared memory across processes
  uint64_t device = 0;
  uint64_t inode = 0;
  bool shared = false;

  auto operator<=>(const DataObject&) const = default;
};

enum class ThreadState : uint8_t { unknown, running, blocked };

// How far a further counter has advanced since it was last read for this thread.
struct CounterValue {
  uint16_t event = 0;
  uint64_t value = 0;
};

// One recorded event. Samples need not be in time order.
struct Sample {
  uint16_t event = 0;
  ThreadId thread{};
  uint64_t time = 0;  // nanoseconds, by monotonic_now()
  StackId stack{};
  uint64_t weight = 1;  // how much of the event this stands for: the period in force
  int cpu = -1;
  ThreadState state = ThreadState::unknown;
  std::optional<uint64_t> data_address;
  DataId data{};
  uint64_t latency = 0;      // cycles; 0 if not measured
  uint64_t data_source = 0;  // perf_mem_data_src; 0 if not measured
  std::span<const CounterValue> counters;
  std::optional<uint64_t> tick;  // the moment in the recording, if the trace is of a replay
  const Values* values = nullptr;
};

// In the three rows of an exact profile, `costs` has one value for each event of the header.

// The cost of a function itself, when reached by one call path. The innermost frame is any address in the function,
// such as its entry; the others are call sites, or likewise any address in their functions.
struct PathCost {
  ThreadId thread{};
  StackId stack{};
  uint64_t calls = 0;
  std::span<const uint64_t> costs;
  uint32_t scope = 0;  // see Region
};

struct InstructionCost {
  ThreadId thread{};
  FrameId frame{};
  uint64_t executions = 0;
  std::optional<uint64_t> taken;  // for branches
  std::span<const uint64_t> costs;
  uint32_t scope = 0;
};

struct CallEdge {
  ThreadId thread{};  // may be unknown
  FrameId site{};     // none where nothing called: a thread's first function, or a signal handler
  FrameId callee{};
  uint64_t count = 0;
};

}  // namespace tally::trace
