// Decoding what the kernel writes to a ring buffer, and perf to perf.data. No I/O. Malformed bytes throw an Error.
// Views into a record last only as long as its bytes.
#pragma once

#include <linux/perf_event.h>

#include <cstring>
#include <optional>
#include <variant>
#include <vector>

#include "core/types.h"

namespace tally::pmu::perf {

// PERF_FORMAT_LOST, which is newer than some of the kernel headers that we build with.
inline constexpr uint64_t format_lost = 1U << 4;

// One counter's value. Fields that read_format left out are 0.
struct Reading {
  uint64_t value = 0;
  uint64_t time_enabled = 0;
  uint64_t time_running = 0;
  uint64_t id = 0;
  uint64_t lost = 0;

  bool multiplexed() const { return time_running < time_enabled; }
  // The estimate for the whole enabled time. Nothing if it never ran, which is not the same as a count of 0.
  std::optional<uint64_t> scaled() const;
};

std::vector<Reading> parse_readings(Bytes bytes, uint64_t read_format);

// The parts of an event's attributes that decide the shape of its records.
struct Layout {
  uint64_t sample_type = 0;
  uint64_t read_format = 0;
  uint64_t branch_sample_type = 0;
  uint64_t user_registers = 0;
  uint64_t interrupt_registers = 0;
  bool sample_id_all = false;

  static Layout of(const perf_event_attr& attr);
};

// 64-bit values that may not be aligned.
struct Words {
  Bytes bytes;

  size_t size() const { return bytes.size() / 8; }
  bool empty() const { return bytes.empty(); }
  uint64_t operator[](size_t index) const {
    uint64_t word = 0;
    std::memcpy(&word, bytes.subspan(index * 8, 8).data(), 8);
    return word;
  }
};

// When, where and for which event a record was written, as far as the layout says.
struct Origin {
  Pid pid{};
  Tid tid{};
  uint64_t time = 0;
  uint64_t id = 0;
  uint64_t stream_id = 0;  // differs from `id` in an inherited copy of an event
  std::optional<uint32_t> cpu;
};

struct SampleRecord {
  Address ip;
  bool in_kernel = false;
  bool exact_ip = false;  // no skid
  Address data_address;
  uint64_t period = 0;
  std::vector<Reading> readings;
  Words callchain;  // leaf first, with PERF_CONTEXT_* markers
  Bytes raw;
  Words branches;             // from, to and flags of each
  uint64_t register_abi = 0;  // PERF_SAMPLE_REGS_ABI_NONE in a kernel thread
  Words user_registers;       // one for each bit of Layout::user_registers, lowest first
  Bytes user_stack;           // the part that the kernel could copy, from the stack pointer up
  uint64_t weight = 0;        // the latency of a memory access, in cycles
  uint64_t data_source = 0;   // a perf_mem_data_src
  uint64_t physical_address = 0;
};

// PERF_RECORD_MMAP or MMAP2. The latter has either a device and inode, or a build id.
struct MapRecord {
  Pid pid{};
  Tid tid{};
  AddressRange range;
  uint64_t file_offset = 0;
  uint64_t device = 0;  // as in st_dev
  uint64_t inode = 0;
  uint64_t inode_generation = 0;
  Bytes build_id;
  uint32_t protection = 0;  // PROT_*
  bool shared = false;
  bool in_kernel = false;
  std::string_view path;  // "//anon" for anonymous memory
};

struct NameRecord {
  Pid pid{};
  Tid tid{};
  std::string_view name;
  bool exec = false;
};

// The start or the end of a thread.
struct TaskRecord {
  bool exit = false;
  Pid pid{};
  Tid tid{};
  Pid parent_pid{};
  Tid parent_tid{};
};

// The final count of a thread that inherited an event with inherit_stat.
struct ReadRecord {
  Pid pid{};
  Tid tid{};
  std::vector<Reading> readings;
};

// PERF_RECORD_LOST or LOST_SAMPLES.
struct LostRecord {
  uint64_t count = 0;
};

// The kernel has stopped a counter that interrupted too often, or has started it again.
struct ThrottleRecord {
  bool stopped = false;
};

struct SwitchRecord {
  bool out = false;
  bool preempted = false;  // it could have run on
};

struct Record {
  uint32_t type = 0;  // PERF_RECORD_*
  Origin origin;
  // std::monostate for the types that we have no use for.
  std::variant<std::monostate, SampleRecord, MapRecord, NameRecord, TaskRecord, ReadRecord, LostRecord, ThrottleRecord,
               SwitchRecord>
      body;
};

// `bytes` is one record, from its header on.
Record parse_record(Bytes bytes, const Layout& layout);
// The event id of a record whose layout has PERF_SAMPLE_IDENTIFIER, and sample_id_all unless it is a sample. This
// tells which layout to parse it with when events share a ring.
uint64_t record_identifier(Bytes bytes);

// The value of register `number` (PERF_REG_*), if `mask` had it sampled.
std::optional<uint64_t> sampled_register(const Words& registers, uint64_t mask, unsigned number);

}  // namespace tally::pmu::perf
