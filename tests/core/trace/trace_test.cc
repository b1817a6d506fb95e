#include <doctest/doctest.h>
#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include <random>

#include "core/error.h"
#include "core/files.h"
#include "core/output_file.h"
#include "core/scratch.h"
#include "core/trace/naming.h"
#include "core/trace/reader.h"
#include "core/trace/writer.h"

namespace tally::trace {
namespace {

using Line = std::vector<uint64_t>;

// Rows as plain numbers, to compare what was written with what is read.
struct Rows final : Visitor {
  std::vector<Line> of_samples, of_paths, of_instructions, of_edges;
  std::vector<std::string> foreign;

  static void add_line(std::vector<Line>& lines, Line line, std::span<const uint64_t> costs) {
    line.insert(line.end(), costs.begin(), costs.end());
    lines.push_back(std::move(line));
  }

  void samples(std::span<const Sample> batch) override {
    for (const Sample& s : batch) {
      Line& line = of_samples.emplace_back(Line{s.event, row(s.thread), s.time, row(s.stack), s.weight,
                                                static_cast<uint64_t>(s.cpu), static_cast<uint64_t>(s.state),
                                                s.data_address.has_value(), s.data_address.value_or(0), row(s.data),
                                                s.latency, s.data_source});
      for (const CounterValue& counter : s.counters) line.insert(line.end(), {counter.event, counter.value});
      line.insert(line.end(), {s.tick.has_value(), s.tick.value_or(0)});
      if (s.values == nullptr) continue;
      line.insert(line.end(), {row(s.values->signature), s.values->present, s.values->unreadable});
      line.insert(line.end(), s.values->numbers.begin(), s.values->numbers.end());
      for (const StringId text : s.values->texts) line.push_back(row(text));
    }
  }
  void path_costs(std::span<const PathCost> batch) override {
    for (const PathCost& c : batch) add_line(of_paths, {row(c.thread), row(c.stack), c.calls, c.scope}, c.costs);
  }
  void instruction_costs(std::span<const InstructionCost> batch) override {
    for (const InstructionCost& c : batch) {
      add_line(of_instructions,
               {row(c.thread), row(c.frame), c.executions, c.taken.has_value(), c.taken.value_or(0), c.scope}, c.costs);
    }
  }
  void call_edges(std::span<const CallEdge> batch) override {
    for (const CallEdge& e : batch) of_edges.push_back({row(e.thread), row(e.site), row(e.callee), e.count});
  }
  void message(MessageKind /*kind*/, Bytes bytes) override { foreign.emplace_back(as_text(bytes)); }
};

Header two_events() { return {.command = {"a\xff", ""}, .events = {{.name = "first"}, {.name = "second"}}}; }

// Writes random tables and rows, and remembers them.
class RandomTrace {
 public:
  RandomTrace(const std::string& path, unsigned seed, size_t rounds, size_t rounds_per_flush) : random_(seed) {
    Writer writer(path, two_events());
    for (size_t round = 1; round <= rounds; ++round) {
      if (round < 100 || round % 100 == 0) add_to_tables(writer);
      add_sample(writer);
      if (round < 100) add_costs(writer);
      if (round % rounds_per_flush == 0) writer.flush();
    }
    writer.finish(
        {.totals = {{"perf"}, {"translate", Quality::modelled}}, .regions = {{.scopes = {3, 5}, .has_lines = false}}});
  }

  Rows rows;
  std::vector<Signature> signatures{1};
  std::vector<Frame> frames{1};
  std::vector<std::string> functions{1};
  std::map<StackId, Stack> stacks;

 private:
  // Of any width, and often 0.
  uint64_t number(unsigned bits = 64) { return random_() % 4 == 0 ? 0 : random_() >> (63 - random_() % bits); }

  template <typename Id>
  Id any_up_to(Id last) {
    return static_cast<Id>(random_() % (row(last) + 1));
  }

  void add_to_tables(Writer& writer) {
    std::string name(random_() % 6, 0);
    for (char& c : name) c = static_cast<char>(random_());
    thread_ = writer.add_thread({Pid{1}, Tid{2}, name});
    data_ = std::max(data_, writer.intern_data({.symbol = name}));
    text_ = std::max(text_, writer.intern_string(name));
    const Signature signature{1, call_slots, true, {{Slot::ret, Form::syscall_address, name, "long"}, {}}};
    if (row(writer.intern_signature(signature)) == signatures.size()) signatures.push_back(signature);
    frames.push_back({writer.intern_module({.path = name}), number(), number(), {number() == 0, number() == 0, true}});
    functions.push_back(name);
    frame_ = writer.add_frame(frames.back(), std::vector<SourceLocation>{{"inlined", "a.h", 1}, {name, "a.c", 2}});
    const Stack stack{any_up_to(frame_), any_up_to(stack_)};
    const StackId id = writer.intern_stack(stack.parent, stack.frame);
    stacks[id] = stack;
    stack_ = std::max(stack_, id);
  }

  Values any_values() {
    Values values{.signature = static_cast<SignatureId>(random_() % signatures.size()),
                  .unreadable = static_cast<SlotSet>(number(slot_count))};
    for (size_t slot = 0; slot < slot_count; ++slot) {
      if (random_() % 2 == 0) continue;
      values.set(static_cast<Slot>(slot), number());
      if (slot < argument_count) values.texts[slot] = any_up_to(text_);
    }
    return values;
  }

  void add_sample(Writer& writer) {
    const Values values = any_values();
    const std::vector<CounterValue> counters(random_() % 3, {1, number(40)});
    const Sample sample{static_cast<uint16_t>(random_() % 2),
                        any_up_to(thread_),
                        number(),
                        any_up_to(stack_),
                        number(40),
                        static_cast<int>(number(20)) - 1,
                        static_cast<ThreadState>(random_() % 3),
                        random_() % 2 == 0 ? std::optional(number()) : std::nullopt,
                        any_up_to(data_),
                        number(),
                        number(),
                        counters,
                        random_() % 2 == 0 ? std::optional(number()) : std::nullopt,
                        random_() % 2 == 0 ? &values : nullptr};
    writer.add(sample);
    rows.samples({&sample, 1});
  }

  void add_costs(Writer& writer) {
    const Line costs = {number(40), number(40)};
    const PathCost path{any_up_to(thread_), any_up_to(stack_), number(), costs, static_cast<uint32_t>(number(32))};
    const InstructionCost instruction{any_up_to(thread_),
                                      any_up_to(frame_),
                                      number(),
                                      random_() % 2 == 0 ? std::optional(number()) : std::nullopt,
                                      costs,
                                      path.scope / 2};
    const CallEdge edge{any_up_to(thread_), any_up_to(frame_), any_up_to(frame_), number()};
    writer.add(path);
    writer.add(instruction);
    writer.add(edge);
    rows.path_costs({&path, 1});
    rows.instruction_costs({&instruction, 1});
    rows.call_edges({&edge, 1});
  }

  std::mt19937_64 random_;
  ThreadId thread_{};
  DataId data_{};
  StringId text_{};
  FrameId frame_{};
  StackId stack_ = StackId::truncated;
};

struct Contents {
  Rows rows;
  Catalog catalog;
};

Contents read_whole(const std::string& path) {
  Reader reader(path);
  Rows rows;
  reader.read(rows);
  return {std::move(rows), std::move(reader).take_catalog()};
}

// The error's text, or nothing if the file reads.
std::string fault_of(const std::string& path) {
  try {
    read_whole(path);
    return {};
  } catch (const Error& error) {
    return error.what();
  }
}

bool ids_are_sound(const Contents& contents) {
  const Catalog& catalog = contents.catalog;
  bool sound = catalog.location_starts.size() == catalog.frames.size() + 1 &&
               catalog.location_starts.back() == catalog.all_locations.size();
  for (const Frame& frame : catalog.frames) sound &= row(frame.module) < catalog.modules.size();
  for (const Location& at : catalog.all_locations)
    sound &= std::max(row(at.function), row(at.file)) < catalog.strings.size();
  for (size_t i = 2; i < catalog.stacks.size(); ++i) {
    sound &= row(catalog.stacks[i].parent) < i && row(catalog.stacks[i].frame) < catalog.frames.size();
  }
  for (const Line& line : contents.rows.of_samples) {
    sound &= line[0] < catalog.header.events.size() && line[1] < catalog.threads.size() &&
             line[3] < catalog.stacks.size() && line[9] < catalog.data.size();
  }
  for (const Line& line : contents.rows.of_paths) sound &= line[1] < catalog.stacks.size();
  for (const Line& line : contents.rows.of_instructions) sound &= line[1] < catalog.frames.size();
  for (const Line& line : contents.rows.of_edges) sound &= std::max(line[1], line[2]) < catalog.frames.size();
  return sound;
}

struct TraceFolder {
  ScratchDirectory folder;
  std::string path = folder.file("a.tally");
};

}  // namespace

TEST_CASE_FIXTURE(TraceFolder, "random rows and tables read back as they were written") {
  for (unsigned seed = 0; seed < 12; ++seed) {
    CAPTURE(seed);
    // One row a message leaves columns out; the last trace fills several batches.
    const RandomTrace written(path, seed, seed == 11 ? 40'000 : 50, seed == 11 ? SIZE_MAX : 1 + seed * seed);
    const auto [rows, catalog] = read_whole(path);
    CHECK(catalog.complete);
    CHECK(catalog.header.command == two_events().command);
    CHECK(rows.of_samples == written.rows.of_samples);
    CHECK(rows.of_paths == written.rows.of_paths);
    CHECK(rows.of_instructions == written.rows.of_instructions);
    CHECK(rows.of_edges == written.rows.of_edges);
    CHECK(catalog.signatures == written.signatures);
    CHECK(catalog.summary.totals[1].quality == Quality::modelled);
    CHECK(catalog.summary.regions.at(0).scopes == std::vector<uint32_t>{3, 5});
    CHECK_FALSE(catalog.summary.regions.at(0).has_lines);
    REQUIRE(catalog.frames.size() == written.frames.size());
    const auto fields = [](const Frame& f) {
      return std::tuple(f.module, f.address, f.function_address, f.marks.kernel, f.marks.jit, f.marks.no_debug_info);
    };
    for (uint32_t i = 1; i < catalog.frames.size(); ++i) {
      CHECK(fields(catalog.frames[i]) == fields(written.frames[i]));
      CHECK(catalog[catalog.locations(FrameId{i}).back().function] == written.functions[i]);
      CHECK(catalog[catalog.frames[i].module].path == written.functions[i]);
    }
    for (const auto& [id, stack] : written.stacks) {
      CHECK(std::pair(catalog[id].frame, catalog[id].parent) == std::pair(stack.frame, stack.parent));
    }
  }
}

TEST_CASE_FIXTURE(TraceFolder, "every prefix of a trace is refused as cut short, or reads as an incomplete prefix") {
  const RandomTrace written(path, 1, 6, 2);
  size_t most = 0;
  for (auto size = static_cast<off_t>(read_file(path).size()); size-- > 1;) {
    CAPTURE(size);
    REQUIRE(::truncate(path.c_str(), size) == 0);
    if (const std::string fault = fault_of(path); !fault.empty()) {
      CHECK(fault.ends_with("is truncated: it ends within its header"));
      continue;
    }
    const auto [rows, catalog] = read_whole(path);
    CHECK(!catalog.complete);
    CHECK(catalog.summary.totals[0].quality == Quality::incomplete);
    CHECK(std::equal(rows.of_samples.begin(), rows.of_samples.end(), written.rows.of_samples.begin()));
    most = std::max(most, rows.of_samples.size());
  }
  CHECK(most == 6);
}

TEST_CASE_FIXTURE(TraceFolder, "a flipped bit in any byte is an error") {
  const RandomTrace written(path, 2, 3, 3);
  const std::string bytes = read_file(path);
  const Fd file = open_file(path, O_WRONLY);
  for (size_t i = 0; i < bytes.size(); ++i) {
    CAPTURE(i);
    const auto flipped = static_cast<char>(bytes[i] ^ 1 << i % 8);
    REQUIRE(::pwrite(file.get(), &flipped, 1, static_cast<off_t>(i)) == 1);
    CHECK(!fault_of(path).empty());
    REQUIRE(::pwrite(file.get(), &bytes[i], 1, static_cast<off_t>(i)) == 1);
  }
  CHECK(fault_of(path).empty());
}

TEST_CASE_FIXTURE(TraceFolder, "damaged messages with good checksums are refused, or have only sound ids") {
  const RandomTrace written(path, 3, 5, 5);
  std::vector<std::pair<MessageKind, std::string>> messages;
  ContainerReader original(path);
  while (const auto message = original.next()) messages.emplace_back(message->kind, as_text(message->bytes));

  std::mt19937 random(3);  // NOLINT(bugprone-random-generator-seed): a failure must repeat
  size_t refused = 0;
  constexpr size_t trials = 1000;
  for (size_t trial = 0; trial < trials; ++trial) {
    CAPTURE(trial);
    auto damaged = messages;
    std::string& victim = damaged[trial % damaged.size()].second;
    victim[random() % victim.size()] = static_cast<char>(random() >> random() % 32);
    ::unlink(path.c_str());
    ContainerWriter file(path);
    for (const auto& [kind, bytes] : damaged) file.write(kind, as_bytes(bytes));
    if (const std::string fault = fault_of(path); !fault.empty()) {
      CHECK(fault.find("is corrupt at byte") != std::string::npos);
      ++refused;
    } else {
      CHECK(ids_are_sound(read_whole(path)));
    }
  }
  CHECK(refused > trials / 4);
  CHECK(refused < trials);
}

TEST_CASE_FIXTURE(TraceFolder, "the summary, later names and other layers' messages are kept") {
  Header header = two_events();
  header.host = {{"cpu", "early"}, {"kernel", "6.1"}};
  header.notes = {"first"};
  Writer writer(path, header);
  const ThreadId thread = writer.add_thread({Pid{7}, Tid{8}, "sh"});
  const ModuleId module = writer.intern_module({.path = "/bin/sh", .build_id = "ab"});
  writer.flush();
  writer.rename_thread(thread, "worker");
  writer.set_symbol_hint(module, "install dash-dbgsym");
  writer.add_message(first_foreign_kind, as_bytes("log"));
  writer.finish({.exit_status = 3,
                 .totals = {{"step", Quality::exact, UINT64_MAX}, {"perf", Quality::estimated, 5, 2, "why"}},
                 .regions = {{"parse", 4, {{1, 9}}}},
                 .host = {{"cpu", "late"}},
                 .notes = {"first", "second"}});

  const auto [rows, catalog] = read_whole(path);
  CHECK(rows.foreign == std::vector<std::string>{"log"});
  CHECK(catalog[thread].name == "worker");
  CHECK(catalog[module].symbol_hint == "install dash-dbgsym");
  const Summary& summary = catalog.summary;
  CHECK(summary.exit_status == 3);
  CHECK(summary.totals[0].total == UINT64_MAX);
  CHECK(summary.totals[1].quality == Quality::estimated);
  CHECK(summary.totals[1].lost == 2);
  CHECK(summary.regions.at(0).counts.at(1) == 9);
  CHECK(summary.host == Facts{{"cpu", "late"}, {"kernel", "6.1"}});
  CHECK(summary.notes == std::vector<std::string>{"first", "second"});
}

TEST_CASE_FIXTURE(TraceFolder, "a writer that is not finished leaves its rows, marked incomplete") {
  {
    Writer writer(path, two_events());
    for (int i = 0; i < 3; ++i) writer.add(Sample{.event = 1, .weight = 7});
  }
  const Catalog catalog = read_whole(path).catalog;
  CHECK(!catalog.complete);
  CHECK(catalog.summary.totals[1].total == 21);
}

TEST_CASE_FIXTURE(TraceFolder, "long names, deep inlining and many events meet their limits") {
  Writer writer(path, two_events());
  const std::string name(string_limit + 1, 'x');
  std::vector<SourceLocation> locations(inline_limit + 5, {"inlined"});
  locations.back().function = name;
  const FrameId frame = writer.add_frame({}, locations);
  writer.finish({.totals = {{}, {}}});
  const Catalog catalog = read_whole(path).catalog;
  CHECK(catalog.locations(frame).size() == inline_limit);
  CHECK(catalog[catalog.locations(frame).back().function].size() == string_limit);
  CHECK_THROWS_WITH(Writer(path, {.events = std::vector<EventType>(event_limit + 1)}),
                    "a trace cannot hold 257 events");
}

TEST_CASE_FIXTURE(TraceFolder, "an earlier file is kept as .old, and comes back if the new one is discarded") {
  write_file(path, "earlier");
  Writer writer(path, two_events());
  CHECK(read_file(path + ".old") == "earlier");
  writer.discard();
  CHECK(read_file(path) == "earlier");
  CHECK(!path_exists(path + ".old"));
}

TEST_CASE_FIXTURE(TraceFolder, "a trace is shared only on request, once it is whole, and if it holds no secret") {
  const mode_t mask = ::umask(022);
  Writer writer(path, two_events());
  unsigned expected = 0600;
  SUBCASE("with no request") {}
  SUBCASE("on request") {
    writer.allow_sharing();
    expected = 0644;
  }
  SUBCASE("with a kernel frame") {
    writer.allow_sharing();
    writer.add_frame({.marks = {.kernel = true}}, {});
  }
  SUBCASE("with a kernel data address") {
    writer.allow_sharing();
    writer.add(Sample{.data_address = 0xffff888000001000});
  }
  SUBCASE("with a replay's log") {
    writer.allow_sharing();
    writer.add_message(first_foreign_kind, {});
  }
  CHECK(permissions_of(path) == 0600);
  writer.finish({.totals = {{}, {}}});
  CHECK(permissions_of(path) == expected);
  ::umask(mask);
}

TEST_CASE_FIXTURE(TraceFolder, "traces are numbered after the highest") {
  CHECK(next_trace_name(folder.file(".")) == "profile_0001.tally");
  for (const char* name : {"profile_0002.tally", "profile_9999.tally", "profile_x.tally", "profile_20000.tally.old"}) {
    write_file(folder.file(name), "");
  }
  CHECK(next_trace_name(folder.file(".")) == "profile_10000.tally");
}

TEST_CASE("a full disk is an error") {
  CHECK_THROWS_WITH(Writer("/dev/full", two_events()), doctest::Contains("No space left"));
}

}  // namespace tally::trace
