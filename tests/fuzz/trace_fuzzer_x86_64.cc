// Traces and recordings: they are read and reported on, and nothing is replayed.
//
// An input that starts as a .tally file does is taken as one. No mutation gets past its checksums, so any other input
// is put into a sound container first. It has three bytes that choose a report, and then the messages: each is its kind
// and its size, of 16 bits each, and its bytes.
#include "core/cursor.h"
#include "replay/log/recording.h"
#include "replay/replaying.h"
#include "report/render.h"
#include "tests/fuzz/target.h"

namespace tally::fuzz {
namespace {

constexpr std::string_view magic = "\x89TALLY\r\n";
// A message of a few bytes can have a million rows of zeros. A report on those is slow, and shows nothing new.
constexpr size_t most_reported_rows = 20'000;

using Choice = std::array<uint8_t, 3>;

std::string numbers(std::initializer_list<size_t> values) {
  std::string bytes;
  for (const size_t value : values) bytes.append(reinterpret_cast<const char*>(&value), sizeof(uint32_t));
  return bytes;
}

std::string with_checksum(const std::string& fields) { return fields + numbers({trace::checksum_of(fields)}); }

// The message is a zstd frame with one block, which is not compressed.
std::string frame_of(uint16_t kind, std::string_view message) {
  const std::string stored = "\x28\xb5\x2f\xfd\xa0" + numbers({message.size()}) +
                             numbers({message.size() << 3 | 1}).substr(0, 3) + std::string(message);
  return with_checksum(numbers({kind, stored.size(), message.size(), trace::checksum_of(stored)})) + stored;
}

std::string container_of(Cursor messages) {
  std::string file = with_checksum(std::string(magic) + numbers({trace::format_version}));
  while (messages.remaining() >= 2 * sizeof(uint16_t)) {
    const auto [kind, size] = messages.read<std::array<uint16_t, 2>>();
    file += frame_of(kind, as_text(messages.take(std::min<size_t>(size, messages.remaining()))));
  }
  return file;
}

// Only those that `tally report` allows. HTML is left out, since it reads the programs and sources that a trace names.
report::Request request_of(const Choice& choice) {
  using namespace report;
  const auto [kind, key, options] = choice;
  const auto has_option = [bits = options](int bit) { return (bits >> bit & 1) != 0; };
  Request request{.format = static_cast<Format>((kind >> 2) % static_cast<int>(Format::html))};
  if (request.format <= Format::csv) request.view.kind = static_cast<ViewKind>(kind & 3);
  const bool has_keys = request.view.kind != ViewKind::events && request.format <= Format::pprof;
  const std::vector<std::string> keys = key_names();
  if (const size_t index = key & 15; has_keys && index < keys.size()) request.grouping = parse_grouping(keys[index]);
  if (const int filter = key >> 4; filter <= static_cast<int>(Filter::Kind::flatten_system_libraries))
    request.shaping.filters.push_back({static_cast<Filter::Kind>(filter), "*a*"});
  request.view.invert = has_option(0) && request.view.kind == ViewKind::tree && request.format <= Format::svg;
  request.shaping.inline_frames = !has_option(1);
  if (has_option(2)) request.selection.where = "arg1 != 1";
  if (has_option(3)) request.selection.weight = "ret";
  if (has_option(4)) request.selection.threads = {"*"};
  if (has_option(5)) request.selection.from = 1;
  if (has_option(6)) request.selection.region = "outer";
  return request;
}

struct RowCounter final : trace::Visitor {
  void samples(std::span<const trace::Sample> batch) override { rows += batch.size(); }
  void path_costs(std::span<const trace::PathCost> batch) override { rows += batch.size(); }
  void instruction_costs(std::span<const trace::InstructionCost> batch) override { rows += batch.size(); }
  void call_edges(std::span<const trace::CallEdge> batch) override { rows += batch.size(); }

  size_t rows = 0;
};

void read_trace(const std::string& path, const Choice& choice) {
  trace::Reader reader(path);
  RowCounter counter;
  reader.read(counter);
  explain("read {} rows", counter.rows);
  if (counter.rows + reader.catalog().frames.size() > most_reported_rows) return;
  report::Output nowhere([](std::string_view) {});
  report::render(reader, request_of(choice), nowhere);
}

void read_recording(const std::string& path) {
  replay::Recording recording(path);
  const uint64_t last = recording.numbers().number_of({recording.end().events - 1});
  for (uint64_t number = 0; number <= last; ++number) {
    const replay::RecordedEvent event = recording.numbered_event(number);
    replay::describe(event);
    replay::describe_outcome(event);
  }
  explain("read {} events", last + 1);
  for (uint32_t id = 1; id <= recording.files(); ++id) {
    const uint64_t size = recording.file(replay::FileId{id}).size;
    recording.read_file(replay::FileId{id}, [&](uint64_t offset, Bytes part) {
      require(offset <= size && part.size() <= size - offset, "each part lies within its file");
    });
  }
  replay::list_processes(path);
  accepts([&] { replay::program_at(path, replay::find_failure(path)); });
  accepts([&] { replay::program_at(path, {.tick = recording.end().ticks}); });
  accepts([&] { replay::program_at(path, {.event = last / 2}); });
}

void read_both_ways(std::string_view contents, const Choice& choice) {
  const MemoryFile file(contents);
  accepts([&] { read_trace(file.path(), choice); });
  accepts([&] { read_recording(file.path()); });
}

}  // namespace
}  // namespace tally::fuzz

extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  using namespace tally;
  const Bytes input(data, size);
  if (size < sizeof(fuzz::Choice) || as_text(input).starts_with(fuzz::magic)) {
    fuzz::read_both_ways(as_text(input), {0, UINT8_MAX, 0});
    return 0;
  }
  Cursor cursor(input, "the input");
  const auto choice = cursor.read<fuzz::Choice>();
  fuzz::read_both_ways(fuzz::container_of(cursor), choice);
  return 0;
}
