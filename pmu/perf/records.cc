#include "pmu/perf/records.h"

#include <sys/mman.h>
#include <sys/sysmacros.h>

#include <bit>

#include "core/cursor.h"
#include "core/error.h"

namespace tally::pmu::perf {
namespace {

constexpr std::string_view record_subject = "a perf record";
// Newer than some of the kernel headers that we build with.
constexpr uint64_t branch_counters = 1U << 19;

uint64_t word_if(Cursor& cursor, uint64_t present) { return present != 0 ? cursor.read<uint64_t>() : 0; }

Words take_words(Cursor& cursor, uint64_t count, uint64_t words_each = 1) {
  // A count too large to multiply is too large for any record.
  return {cursor.take(count > UINT32_MAX ? UINT64_MAX : count * words_each * 8)};
}

std::vector<Reading> take_readings(Cursor& cursor, uint64_t format) {
  const bool group = (format & PERF_FORMAT_GROUP) != 0;
  const auto first = cursor.read<uint64_t>();
  Reading reading;
  reading.time_enabled = word_if(cursor, format & PERF_FORMAT_TOTAL_TIME_ENABLED);
  reading.time_running = word_if(cursor, format & PERF_FORMAT_TOTAL_TIME_RUNNING);
  std::vector<Reading> readings;
  for (uint64_t left = group ? first : 1; left > 0; --left) {
    reading.value = group ? cursor.read<uint64_t>() : first;
    reading.id = word_if(cursor, format & PERF_FORMAT_ID);
    reading.lost = word_if(cursor, format & format_lost);
    readings.push_back(reading);
  }
  return readings;
}

template <typename Body>
void take_thread(Cursor& cursor, Body& body) {
  body.pid = cursor.read<Pid>();
  body.tid = cursor.read<Tid>();
}

void take_ids_and_cpu(Cursor& cursor, uint64_t type, Origin& origin) {
  if (type & PERF_SAMPLE_ID) origin.id = cursor.read<uint64_t>();
  origin.stream_id = word_if(cursor, type & PERF_SAMPLE_STREAM_ID);
  if (type & PERF_SAMPLE_CPU) {
    origin.cpu = cursor.read<uint32_t>();
    cursor.skip(4);
  }
}

void take_branches(Cursor& cursor, uint64_t branch_type, SampleRecord& sample) {
  const auto count = cursor.read<uint64_t>();
  word_if(cursor, branch_type & PERF_SAMPLE_BRANCH_HW_INDEX);
  sample.branches = take_words(cursor, count, 3);
  if (branch_type & branch_counters) take_words(cursor, count);
}

void take_user_state(Cursor& cursor, const Layout& layout, SampleRecord& sample) {
  sample.register_abi = word_if(cursor, layout.sample_type & PERF_SAMPLE_REGS_USER);
  if (sample.register_abi != 0) sample.user_registers = take_words(cursor, std::popcount(layout.user_registers));
  const Bytes stack = cursor.take(word_if(cursor, layout.sample_type & PERF_SAMPLE_STACK_USER));
  if (!stack.empty()) sample.user_stack = Cursor(stack, record_subject).take(cursor.read<uint64_t>());
}

SampleRecord take_sample(Cursor& cursor, uint16_t misc, const Layout& layout, Origin& origin) {
  const uint64_t type = layout.sample_type;
  SampleRecord sample;
  sample.in_kernel = (misc & PERF_RECORD_MISC_CPUMODE_MASK) == PERF_RECORD_MISC_KERNEL;
  sample.exact_ip = (misc & PERF_RECORD_MISC_EXACT_IP) != 0;
  origin.id = word_if(cursor, type & PERF_SAMPLE_IDENTIFIER);
  sample.ip = {word_if(cursor, type & PERF_SAMPLE_IP)};
  if (type & PERF_SAMPLE_TID) take_thread(cursor, origin);
  origin.time = word_if(cursor, type & PERF_SAMPLE_TIME);
  sample.data_address = {word_if(cursor, type & PERF_SAMPLE_ADDR)};
  take_ids_and_cpu(cursor, type, origin);
  sample.period = word_if(cursor, type & PERF_SAMPLE_PERIOD);
  if (type & PERF_SAMPLE_READ) sample.readings = take_readings(cursor, layout.read_format);
  sample.callchain = take_words(cursor, word_if(cursor, type & PERF_SAMPLE_CALLCHAIN));
  if (type & PERF_SAMPLE_RAW) sample.raw = cursor.take(cursor.read<uint32_t>());
  if (type & PERF_SAMPLE_BRANCH_STACK) take_branches(cursor, layout.branch_sample_type, sample);
  take_user_state(cursor, layout, sample);
  sample.weight = word_if(cursor, type & (PERF_SAMPLE_WEIGHT | PERF_SAMPLE_WEIGHT_STRUCT));
  if (type & PERF_SAMPLE_WEIGHT_STRUCT) sample.weight &= UINT32_MAX;
  sample.data_source = word_if(cursor, type & PERF_SAMPLE_DATA_SRC);
  word_if(cursor, type & PERF_SAMPLE_TRANSACTION);
  if (word_if(cursor, type & PERF_SAMPLE_REGS_INTR) != 0) take_words(cursor, std::popcount(layout.interrupt_registers));
  sample.physical_address = word_if(cursor, type & PERF_SAMPLE_PHYS_ADDR);
  return sample;
}

// Other records end with their origin. Leaves `cursor` over what comes before that.
Origin take_trailer(Cursor& cursor, uint64_t type) {
  constexpr uint64_t fields = PERF_SAMPLE_TID | PERF_SAMPLE_TIME | PERF_SAMPLE_ID | PERF_SAMPLE_STREAM_ID |
                              PERF_SAMPLE_CPU | PERF_SAMPLE_IDENTIFIER;
  const size_t size = size_t{8} * std::popcount(type & fields);
  const Cursor body = cursor.split(cursor.remaining() - std::min(size, cursor.remaining()));
  Origin origin;
  if (type & PERF_SAMPLE_TID) take_thread(cursor, origin);
  origin.time = word_if(cursor, type & PERF_SAMPLE_TIME);
  take_ids_and_cpu(cursor, type, origin);
  if (type & PERF_SAMPLE_IDENTIFIER) origin.id = cursor.read<uint64_t>();
  cursor = body;
  return origin;
}

void take_file_identity(Cursor identity, uint16_t misc, MapRecord& map) {
  if (misc & PERF_RECORD_MISC_MMAP_BUILD_ID) {
    const auto size = identity.read<uint8_t>();
    identity.skip(3);
    map.build_id = identity.take(size);
    return;
  }
  const auto major_number = identity.read<uint32_t>();
  map.device = makedev(major_number, identity.read<uint32_t>());
  map.inode = identity.read<uint64_t>();
  map.inode_generation = identity.read<uint64_t>();
}

MapRecord take_map(Cursor& cursor, const perf_event_header& header) {
  MapRecord map;
  take_thread(cursor, map);
  map.range.begin = cursor.read<Address>();
  map.range.end = map.range.begin + std::min(cursor.read<uint64_t>(), UINT64_MAX - map.range.begin.value);
  map.file_offset = cursor.read<uint64_t>();
  map.in_kernel = (header.misc & PERF_RECORD_MISC_CPUMODE_MASK) == PERF_RECORD_MISC_KERNEL;
  map.protection = (header.misc & PERF_RECORD_MISC_MMAP_DATA) != 0 ? PROT_READ : PROT_READ | PROT_EXEC;
  if (header.type == PERF_RECORD_MMAP2) {
    take_file_identity(cursor.split(24), header.misc, map);
    map.protection = cursor.read<uint32_t>();
    map.shared = (cursor.read<uint32_t>() & MAP_SHARED) != 0;
  }
  map.path = cursor.read_c_string();
  return map;
}

NameRecord take_name(Cursor& cursor, uint16_t misc) {
  NameRecord name{.exec = (misc & PERF_RECORD_MISC_COMM_EXEC) != 0};
  take_thread(cursor, name);
  name.name = cursor.read_c_string();
  return name;
}

TaskRecord take_task(Cursor& cursor, bool exit, Origin& origin) {
  TaskRecord task{.exit = exit};
  task.pid = cursor.read<Pid>();
  task.parent_pid = cursor.read<Pid>();
  task.tid = cursor.read<Tid>();
  task.parent_tid = cursor.read<Tid>();
  const auto time = cursor.read<uint64_t>();
  if (origin.time == 0) origin.time = time;
  return task;
}

ReadRecord take_read(Cursor& cursor, uint64_t format) {
  ReadRecord read;
  take_thread(cursor, read);
  read.readings = take_readings(cursor, format);
  return read;
}

}  // namespace

std::optional<uint64_t> Reading::scaled() const {
  if (!multiplexed()) return value;
  if (time_running == 0) return std::nullopt;
  const __uint128_t estimate = (static_cast<__uint128_t>(value) * time_enabled + time_running / 2) / time_running;
  return estimate > UINT64_MAX ? UINT64_MAX : static_cast<uint64_t>(estimate);
}

std::vector<Reading> parse_readings(Bytes bytes, uint64_t read_format) {
  Cursor cursor(bytes, "the reading of a perf event");
  return take_readings(cursor, read_format);
}

Layout Layout::of(const perf_event_attr& attr) {
  return {.sample_type = attr.sample_type,
          .read_format = attr.read_format,
          .branch_sample_type = attr.branch_sample_type,
          .user_registers = attr.sample_regs_user,
          .interrupt_registers = attr.sample_regs_intr,
          .sample_id_all = attr.sample_id_all != 0};
}

Record parse_record(Bytes bytes, const Layout& layout) {
  Cursor cursor(bytes, record_subject);
  const auto header = cursor.read<perf_event_header>();
  Record record{.type = header.type};
  if (header.type == PERF_RECORD_SAMPLE) {
    record.body = take_sample(cursor, header.misc, layout, record.origin);
    return record;
  }
  constexpr uint32_t first_type_of_the_perf_tool = 64;  // these have no trailer
  if (header.type >= first_type_of_the_perf_tool) return record;
  if (layout.sample_id_all) record.origin = take_trailer(cursor, layout.sample_type);
  switch (header.type) {
    case PERF_RECORD_MMAP:
    case PERF_RECORD_MMAP2: record.body = take_map(cursor, header); break;
    case PERF_RECORD_COMM: record.body = take_name(cursor, header.misc); break;
    case PERF_RECORD_FORK:
    case PERF_RECORD_EXIT: record.body = take_task(cursor, header.type == PERF_RECORD_EXIT, record.origin); break;
    case PERF_RECORD_READ: record.body = take_read(cursor, layout.read_format); break;
    case PERF_RECORD_LOST: record.origin.id = cursor.read<uint64_t>(); [[fallthrough]];
    case PERF_RECORD_LOST_SAMPLES: record.body = LostRecord{cursor.read<uint64_t>()}; break;
    case PERF_RECORD_THROTTLE:
    case PERF_RECORD_UNTHROTTLE: record.body = ThrottleRecord{header.type == PERF_RECORD_THROTTLE}; break;
    case PERF_RECORD_SWITCH:
    case PERF_RECORD_SWITCH_CPU_WIDE:
      record.body = SwitchRecord{.out = (header.misc & PERF_RECORD_MISC_SWITCH_OUT) != 0,
                                 .preempted = (header.misc & PERF_RECORD_MISC_SWITCH_OUT_PREEMPT) != 0};
      break;
    default: break;
  }
  return record;
}

uint64_t record_identifier(Bytes bytes) {
  Cursor cursor(bytes, record_subject);
  if (cursor.read<perf_event_header>().type != PERF_RECORD_SAMPLE && cursor.remaining() > 8) {
    cursor.skip(cursor.remaining() - 8);
  }
  return cursor.read<uint64_t>();
}

std::optional<uint64_t> sampled_register(const Words& registers, uint64_t mask, unsigned number) {
  if (number >= 64 || (mask >> number & 1) == 0) return std::nullopt;
  const size_t index = std::popcount(mask & ((uint64_t{1} << number) - 1));
  if (index >= registers.size()) return std::nullopt;
  return registers[index];
}

}  // namespace tally::pmu::perf
