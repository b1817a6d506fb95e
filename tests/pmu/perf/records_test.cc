#include <doctest/doctest.h>
#include <sys/mman.h>
#include <sys/sysmacros.h>

#include <random>

#include "core/scratch.h"
#include "core/trace/reader.h"
#include "tests/pmu/perf/synthetic.h"

namespace tally::pmu::perf {
namespace {

constexpr uint64_t sampler_id = 77;
constexpr uint64_t remote_ram = PERF_MEM_S(OP, LOAD) | PERF_MEM_S(LVL, HIT) | PERF_MEM_S(LVL, REM_RAM1);

RecordBytes load_sample(uint32_t pid, uint64_t time, uint32_t cpu, uint64_t address, uint64_t latency) {
  return RecordBytes(PERF_RECORD_SAMPLE, PERF_RECORD_MISC_USER | PERF_RECORD_MISC_EXACT_IP)
      .words({sampler_id, 0x401000})
      .pair(pid, pid)
      .words({time, address, cpu, 2, PERF_CONTEXT_USER, 0x401000, latency, remote_ram});
}

RecordBytes shared_mapping(uint32_t pid, uint64_t start, uint64_t file_offset) {
  return RecordBytes(PERF_RECORD_MMAP2, PERF_RECORD_MISC_USER | PERF_RECORD_MISC_MMAP_DATA)
      .pair(pid, pid)
      .words({start, 0x4000, file_offset})
      .pair(0, 23)
      .words({4242, 0})
      .pair(PROT_READ | PROT_WRITE, MAP_SHARED)
      .text("/dev/shm/queue")
      .trailer(pid, 1, 1);
}

// Passes records through a SampleSink into a trace, and reads that back.
struct Replayed : trace::Visitor {
  Replayed(DescribedJob& described, const std::vector<RecordBytes>& records) {
    const Plan plan = described.samplers({1600});
    const ScratchDirectory directory;
    trace::Writer writer(directory.file("t.tally"), {.events = {{.name = "memory", .period = 1600}}});
    Recorder recorder(writer, {.live = false});
    described.job.recorder = &recorder;
    SampleSink sink(described.job, Layout::of(plan.back().attr), 0);
    sink.introduce(sampler_id, plan.back());
    for (const RecordBytes& record : records) sink.take(parse_record(record.bytes(), Layout::of(plan.back().attr)));
    books = sink.books(0);
    writer.finish({.totals = {{.quality = Quality::sampled}}});
    trace::Reader reader(writer.path());
    reader.read(*this);
    catalog = std::move(reader).take_catalog();
  }

  void samples(std::span<const trace::Sample> batch) override { rows.insert(rows.end(), batch.begin(), batch.end()); }

  std::vector<trace::Sample> rows;
  trace::Catalog catalog;
  SampleSink::Books books{Thinner(0)};
};

// A clock with a period of 100, which sums its samples by the first byte of their stack.
struct Waits {
  explicit Waits(bool whole_system)
      : clock(
            100, whole_system,
            [this](Pid, Tid, uint64_t, trace::ThreadState state, const CapturedStack& stack) {
              ++(state == trace::ThreadState::blocked ? blocked
                                                      : preempted)[stack.memory.empty() ? 0 : stack.memory[0]];
            },
            [](Tid) { return CapturedStack{.memory = {9}}; }) {}

  void away(uint64_t from, uint64_t to, bool was_preempted, uint8_t stack) {
    clock.leaving({.tid = Tid{5}}, {.memory = {stack}});
    clock.switched({.tid = Tid{5}, .time = from}, {.out = true, .preempted = was_preempted});
    clock.switched({.tid = Tid{5}, .time = to}, {});
  }

  std::map<int, int> blocked;
  std::map<int, int> preempted;
  OffCpuClock clock;
};

}  // namespace

TEST_CASE("memory samples keep their address, latency and source, and shared memory matches across processes") {
  for (const char* machine : {"skylake_server", "alder_lake", "zen4"}) {
    DescribedJob described(machine, "mem-samples");
    const Replayed trace(described,
                         {shared_mapping(10, 0x7000'0000, 0), shared_mapping(20, 0x9000'0000, 0x1000),
                          load_sample(10, 100, 0, 0x7000'1040, 35), load_sample(20, 200, 1, 0x9000'0040, 410)});
    REQUIRE(trace.rows.size() == 2);
    CHECK(std::tuple(trace.rows[1].latency, trace.rows[1].cpu, trace.rows[1].weight) == std::tuple(410U, 1, 1600U));
    for (const trace::Sample& row : trace.rows) {
      const trace::DataObject& data = trace.catalog[row.data];
      CHECK(row.data_source == remote_ram);
      CHECK(std::tuple(data.device, data.inode, data.shared) == std::tuple(makedev(0, 23), 4242U, true));
      CHECK(row.data_address.value_or(0) - data.start + data.file_offset == 0x1040);
      CHECK(trace.catalog[trace.catalog[row.stack].frame].address == 0x401000);
    }
  }
}

TEST_CASE("losses in the ring and in the hardware, and throttling, are all on the books") {
  DescribedJob described("skylake_server", "mem-loads");
  const Replayed trace(described,
                       {RecordBytes(PERF_RECORD_LOST, 0).words({sampler_id, 12}).trailer(10, 1, sampler_id),
                        RecordBytes(PERF_RECORD_LOST_SAMPLES, 0).words({3}).trailer(10, 2, sampler_id),
                        RecordBytes(PERF_RECORD_THROTTLE, 0).words({3, sampler_id, 0}).trailer(10, 3, sampler_id),
                        RecordBytes(PERF_RECORD_UNTHROTTLE, 0).words({4, sampler_id, 0}).trailer(10, 4, sampler_id)});
  CHECK(std::tuple(trace.books.lost_in_ring, trace.books.lost_in_hardware, trace.books.throttles) ==
        std::tuple(12U, 3U, 1U));
}

TEST_CASE("a record that is cut short or damaged gives an Error or a record, and is never read past its end") {
  const Layout layout = Layout::of(DescribedJob("zen4", "mem-samples").samplers({1600}).back().attr);
  const std::vector<uint8_t> sample = load_sample(1, 2, 3, 4, 5).bytes();
  for (size_t size = 0; size < sample.size(); ++size)
    CHECK_THROWS_AS(parse_record({sample.data(), size}, layout), Error);
  std::mt19937 random(3);
  for (int round = 0; round < 2000; ++round) {
    std::vector<uint8_t> bytes = round % 2 == 0 ? sample : shared_mapping(1, 0x1000, 0).bytes();
    bytes[random() % bytes.size()] = static_cast<uint8_t>(random());
    try {
      const Record record = parse_record(bytes, layout);
      if (const auto* map = std::get_if<MapRecord>(&record.body)) CHECK(map->range.begin <= map->range.end);
      if (const auto* taken = std::get_if<SampleRecord>(&record.body)) CHECK(taken->callchain.size() <= 4);
    } catch (const Error&) {
      continue;
    }
  }
}

TEST_CASE("compacting a sample keeps the stack that was copied, and what follows it") {
  const Layout layout{.sample_type = PERF_SAMPLE_STACK_USER | PERF_SAMPLE_WEIGHT};
  const std::vector<uint8_t> bytes = RecordBytes(PERF_RECORD_SAMPLE, 0).words({40, 1, 2, 0, 0, 0, 16, 99}).bytes();
  const std::vector<uint8_t> compact = compact_record(bytes, parse_record(bytes, layout));
  const auto sample = std::get<SampleRecord>(parse_record(compact, layout).body);
  CHECK(compact.size() < bytes.size());
  CHECK(std::tuple(sample.user_stack.size(), Words{sample.user_stack}[1], sample.weight) == std::tuple(16U, 2U, 99U));
}

TEST_CASE("records that wrap around the end of the ring come out whole") {
  Mapping memory(2 * page_size(), PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0, "a ring");
  auto& control = *reinterpret_cast<perf_event_mmap_page*>(memory.data());
  uint8_t* data = memory.data() + page_size();
  Ring ring(std::move(memory));
  for (uint64_t round = 1; round <= 200; ++round) {
    const std::vector<uint8_t> bytes =
        RecordBytes(PERF_RECORD_LOST, 0).words({0, round}).text(std::string(round * 7, 'x')).bytes();
    for (const uint8_t byte : bytes) data[control.data_head++ % page_size()] = byte;
    CHECK(std::ranges::equal(ring.peek().value_or(Bytes{}), bytes));
    ring.pop();
    CHECK(control.data_tail == control.data_head);
  }
  CHECK(ring.lost() == 200 * 201 / 2);
  CHECK_FALSE(ring.peek());
}

TEST_CASE("thinning holds a long run to its budget, and keeps totals and shares") {
  constexpr uint64_t budget = 200'000;
  constexpr uint64_t samples = 3'000'000;
  Thinner thinner(budget);
  uint64_t size = 0;
  std::array<uint64_t, 4> by_thread{};
  for (uint64_t i = 0; i < samples; ++i) {
    const uint64_t weight = thinner.admit(size);
    size += weight != 0 ? 10 : 0;
    by_thread[i % 4] += weight;
  }
  CHECK(size < budget * 11 / 10);
  CHECK(samples - std::accumulate(by_thread.begin(), by_thread.end(), uint64_t{0}) < samples / 100);
  for (const uint64_t share : by_thread)
    CHECK(static_cast<double>(share) / samples == doctest::Approx(0.25).epsilon(0.05));
  CHECK(Thinner(0).admit(UINT64_MAX) == 1);
}

TEST_CASE("time off the CPU is sampled with the stack that left") {
  Waits waits(false);
  waits.away(1000, 1600, false, 1);
  waits.away(2000, 2200, true, 2);
  for (uint64_t start = 3000; start < 5000; start += 20) waits.away(start, start + 10, false, 3);
  CHECK(waits.blocked == std::map<int, int>{{1, 6}, {3, 10}});
  CHECK(waits.preempted == std::map<int, int>{{2, 2}});
  CHECK(waits.clock.total() == 1800);
}

TEST_CASE("in the whole system, a thread waits from when it is found until it exits") {
  Waits waits(true);
  waits.away(0, 500, false, 1);
  waits.clock.found(Pid{5}, Tid{5}, 1000);
  waits.clock.forget(Tid{5}, 1400);
  waits.clock.switched({.tid = Tid{5}, .time = 1401}, {.out = true});
  waits.clock.finish(9000);
  CHECK(waits.blocked == std::map<int, int>{{9, 4}});
  CHECK(waits.clock.total() == 400);
}

}  // namespace tally::pmu::perf
