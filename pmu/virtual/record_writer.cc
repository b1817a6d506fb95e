#include "pmu/virtual/record_writer.h"

#include <sys/mman.h>
#include <sys/sysmacros.h>

#include <cstring>
#include <ctime>

#include "core/process/status.h"
#include "core/text.h"
#include "pmu/virtual/sample_registers.h"

namespace tally::pmu::vpmu {

class RecordWriter::Record {
 public:
  explicit Record(uint32_t type, uint16_t misc = 0) : header_{type, misc, 0}, words_(1) {}

  void add(uint64_t word) { words_.push_back(word); }
  void add(std::span<const uint64_t> words) { words_.insert(words_.end(), words.begin(), words.end()); }
  void add_pair(uint32_t low, uint32_t high) { add(uint64_t{high} << 32 | low); }
  void add_ids(ThreadDirectory::Ids ids) { add_pair(ids.pid, ids.tid); }
  // Adds zeroes, to be filled in.
  std::span<uint8_t> add_room(size_t bytes) {
    const size_t start = words_.size();
    words_.resize(start + align_up(bytes, sizeof(uint64_t)) / sizeof(uint64_t));
    return {reinterpret_cast<uint8_t*>(words_.data() + start), bytes};
  }
  void add_text(std::string_view text) { std::memcpy(add_room(text.size() + 1).data(), text.data(), text.size()); }

  bool is_sample() const { return header_.type == PERF_RECORD_SAMPLE; }
  size_t size() const { return words_.size() * sizeof(uint64_t); }
  Bytes finish() {
    header_.size = static_cast<uint16_t>(size());
    std::memcpy(words_.data(), &header_, sizeof header_);
    return {reinterpret_cast<const uint8_t*>(words_.data()), size()};
  }

 private:
  perf_event_header header_;
  std::vector<uint64_t> words_;
};

uint64_t RecordWriter::now() const {
  timespec time{};
  ::clock_gettime(event_.attr.use_clockid ? event_.attr.clockid : CLOCK_MONOTONIC, &time);
  return static_cast<uint64_t>(time.tv_sec) * 1'000'000'000 + time.tv_nsec;
}

void RecordWriter::add_if(Record& record, uint64_t field, uint64_t value) const {
  if ((event_.attr.sample_type & field) != 0) record.add(value);
}

// What ends every record but a sample.
void RecordWriter::add_origin(Record& record) const {
  if (!event_.attr.sample_id_all) return;
  if ((event_.attr.sample_type & PERF_SAMPLE_TID) != 0) record.add_ids(ids());
  add_if(record, PERF_SAMPLE_TIME, now());
  add_if(record, PERF_SAMPLE_ID, event_.id);
  add_if(record, PERF_SAMPLE_STREAM_ID, counter_.stream_id);
  add_if(record, PERF_SAMPLE_CPU, cpu_);
  add_if(record, PERF_SAMPLE_IDENTIFIER, event_.id);
}

bool RecordWriter::put(Record& record) {
  if (!event_.ring || !event_.ring->holds_records()) return false;
  RingWriter& ring = *event_.ring;
  if (!record.is_sample()) add_origin(record);
  std::optional<Record> loss;
  if (ring.lost != 0) {
    loss.emplace(PERF_RECORD_LOST).add(std::array{event_.id, ring.lost});
    add_origin(*loss);
  }
  if (!ring.has_room(record.size() + (loss ? loss->size() : 0))) {
    ++ring.lost;
    ++event_.lost;
    return false;
  }
  if (loss) ring.write(loss->finish());
  ring.lost = 0;
  ring.write(record.finish());
  return true;
}

void RecordWriter::add_registers(Record& record, uint64_t field, uint64_t mask) const {
  if ((event_.attr.sample_type & field) == 0) return;
  record.add(PERF_SAMPLE_REGS_ABI_64);
  record.add(sampled_registers(counter_.thread.task().registers(), mask));
}

void RecordWriter::add_call_chain(Record& record) const {
  if (event_.attr.exclude_callchain_user) return record.add(0);
  process::Task& task = counter_.thread.task();
  const size_t asked = event_.attr.sample_max_stack;
  const std::vector<uint64_t> chain =
      walk_frames(task.registers(), task.memory(), asked == 0 ? PERF_MAX_STACK_DEPTH : std::min<size_t>(asked, 1024));
  record.add(chain.size() + 1);
  record.add(PERF_CONTEXT_USER);
  record.add(chain);
}

// A record's size has 16 bits, and the stack gives way to the other fields.
void RecordWriter::add_stack(Record& record) const {
  constexpr size_t room_for_later_fields = 512;
  const size_t size = std::min<size_t>(event_.attr.sample_stack_user,
                                       align_down(UINT16_MAX - room_for_later_fields - record.size(), 8));
  record.add(size);
  if (size == 0) return;
  process::Task& task = counter_.thread.task();
  record.add(task.memory().read(task.registers().sp(), record.add_room(size)));
}

void RecordWriter::sample() {
  if (!event_.ring) return;
  const perf_event_attr& attr = event_.attr;
  const auto has = [&](uint64_t field) { return (attr.sample_type & field) != 0; };
  Record record(PERF_RECORD_SAMPLE, PERF_RECORD_MISC_USER | (attr.precise_ip != 0 ? PERF_RECORD_MISC_EXACT_IP : 0));
  add_if(record, PERF_SAMPLE_IDENTIFIER, event_.id);
  add_if(record, PERF_SAMPLE_IP, counter_.thread.task().registers().pc().value);
  if (has(PERF_SAMPLE_TID)) record.add_ids(ids());
  add_if(record, PERF_SAMPLE_TIME, now());
  add_if(record, PERF_SAMPLE_ADDR, 0);
  add_if(record, PERF_SAMPLE_ID, event_.id);
  add_if(record, PERF_SAMPLE_STREAM_ID, counter_.stream_id);
  add_if(record, PERF_SAMPLE_CPU, cpu_);
  add_if(record, PERF_SAMPLE_PERIOD, event_.period);
  if (has(PERF_SAMPLE_READ)) record.add(event_.read(&counter_.thread));
  if (has(PERF_SAMPLE_CALLCHAIN)) add_call_chain(record);
  add_if(record, PERF_SAMPLE_RAW, sizeof(uint32_t));  // a size, and that many zeroes
  add_registers(record, PERF_SAMPLE_REGS_USER, attr.sample_regs_user);
  if (has(PERF_SAMPLE_STACK_USER)) add_stack(record);
  add_if(record, PERF_SAMPLE_WEIGHT_TYPE, 0);
  add_if(record, PERF_SAMPLE_DATA_SRC,
         PERF_MEM_S(OP, NA) | PERF_MEM_S(LVL, NA) | PERF_MEM_S(SNOOP, NA) | PERF_MEM_S(LOCK, NA) | PERF_MEM_S(TLB, NA));
  add_if(record, PERF_SAMPLE_TRANSACTION, 0);
  add_registers(record, PERF_SAMPLE_REGS_INTR, attr.sample_regs_intr);
  for (const uint64_t unknown : {PERF_SAMPLE_PHYS_ADDR, PERF_SAMPLE_CGROUP, PERF_SAMPLE_DATA_PAGE_SIZE,
                                 PERF_SAMPLE_CODE_PAGE_SIZE, PERF_SAMPLE_AUX}) {
    add_if(record, unknown, 0);
  }
  if (put(record) && !attr.watermark) event_.ring->count_sample(attr.wakeup_events);
}

void RecordWriter::name(bool by_exec) {
  if (!event_.attr.comm) return;
  Record record(PERF_RECORD_COMM, by_exec ? PERF_RECORD_MISC_COMM_EXEC : 0);
  record.add_ids(ids());
  record.add_text(counter_.thread.task().name());
  put(record);
}

void RecordWriter::mapping(const process::MapEntry& entry) {
  const perf_event_attr& attr = event_.attr;
  if (!(entry.executable ? attr.mmap || attr.mmap2 : attr.mmap_data)) return;
  Record record(attr.mmap2 ? PERF_RECORD_MMAP2 : PERF_RECORD_MMAP,
                PERF_RECORD_MISC_USER | (entry.executable ? 0 : PERF_RECORD_MISC_MMAP_DATA));
  record.add_ids(ids());
  record.add(std::array{entry.range.begin.value, entry.range.size(), entry.file_offset});
  if (attr.mmap2) {
    record.add_pair(major(entry.device), minor(entry.device));
    record.add(std::array{entry.inode, uint64_t{0}});
    record.add_pair(
        (entry.readable ? PROT_READ : 0) | (entry.writable ? PROT_WRITE : 0) | (entry.executable ? PROT_EXEC : 0),
        entry.shared ? MAP_SHARED : MAP_PRIVATE);
  }
  record.add_text(entry.path.empty() ? "//anon" : entry.path + (entry.deleted ? " (deleted)" : ""));
  put(record);
}

bool RecordWriter::follows_tasks() const {
  const perf_event_attr& attr = event_.attr;
  return attr.task || attr.comm || attr.mmap || attr.mmap2 || attr.mmap_data;
}

void RecordWriter::fork(GuestThread& child) {
  if (!follows_tasks()) return;
  const ThreadDirectory::Ids theirs = threads_.ids_of(child, event_.id_depth);
  Record record(PERF_RECORD_FORK);
  record.add_pair(theirs.pid, ids().pid);
  record.add_pair(theirs.tid, ids().tid);
  record.add(now());
  put(record);
}

void RecordWriter::exit() {
  if (!follows_tasks()) return;
  const std::string parent_field = process::Status(counter_.thread.task().tid()).field("PPid").value_or("");
  const auto parent = static_cast<uint32_t>(parse_unsigned(parent_field).value_or(0));
  Record record(PERF_RECORD_EXIT);
  record.add_pair(ids().pid, parent);
  record.add_pair(ids().tid, parent);
  record.add(now());
  put(record);
}

void RecordWriter::final_count() {
  if (!event_.attr.inherit_stat || !counter_.is_inherited) return;
  Record record(PERF_RECORD_READ);
  record.add_ids(ids());
  record.add(event_.read(&counter_.thread));
  put(record);
}

}  // namespace tally::pmu::vpmu
