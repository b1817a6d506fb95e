// The records of perf.data: framing, decompression and ordering.
#include <zstd.h>

#include <algorithm>
#include <memory>

#include "core/error.h"
#include "core/terminal.h"
#include "pmu/perf_import/perf_data.h"
#include "pmu/perf_import/record_types.h"

namespace tally::pmu::perf_import {
namespace {

using VisitBytes = std::function<void(const perf_event_header&, Bytes)>;

Error corrupt_recording(std::string_view path, std::string_view fault) {
  return Error(fmt::format("{} is corrupt: {}", path, fault), "copy or record it again");
}

// Returns the bytes after the last whole record.
Bytes split_records(Bytes bytes, std::string_view path, const VisitBytes& visit) {
  while (bytes.size() >= sizeof(perf_event_header)) {
    Cursor cursor(bytes, path);
    const auto header = cursor.read<perf_event_header>();
    if (header.size < sizeof header) throw corrupt_recording(path, "a record is shorter than its header");
    if (header.size > bytes.size()) break;
    uint64_t attached = 0;
    if (header.type == tracing_data_record) attached = align_up(cursor.read<uint32_t>(), 8);
    if (header.type == hardware_trace_record) attached = cursor.read<uint64_t>();
    if (attached > bytes.size() - header.size) break;
    visit(header, bytes.first(header.size));
    bytes = bytes.subspan(header.size + attached);
  }
  return bytes;
}

// All the compressed records of a file are one zstd stream, and a record within may span two of them.
class Decompressor {
 public:
  explicit Decompressor(std::string_view path) : path_(path), context_(::ZSTD_createDCtx(), ::ZSTD_freeDCtx) {}

  void feed(Bytes compressed, const VisitBytes& visit) {
    ZSTD_inBuffer input{compressed.data(), compressed.size(), 0};
    for (bool filled = true; filled || input.pos < input.size;) {
      ZSTD_outBuffer output{buffer_.data(), buffer_.size(), waiting_};
      if (waiting_ == buffer_.size() || ::ZSTD_isError(::ZSTD_decompressStream(context_.get(), &output, &input)) != 0) {
        throw corrupt_recording(path_, "a record does not decompress");
      }
      filled = output.pos == output.size;
      const Bytes rest = split_records(Bytes(buffer_).first(output.pos), path_, visit);
      waiting_ = rest.size();
      std::memmove(buffer_.data(), rest.data(), waiting_);
    }
  }

  bool is_between_records() const { return waiting_ == 0; }

 private:
  std::string_view path_;
  std::unique_ptr<ZSTD_DCtx, size_t (*)(ZSTD_DCtx*)> context_;
  std::vector<uint8_t> buffer_ = std::vector<uint8_t>(size_t{1} << 20);
  size_t waiting_ = 0;
};

struct WaitingRecord {
  uint64_t time = 0;
  Bytes bytes;
  std::vector<uint8_t> copy;  // holds the bytes of a record that was compressed
};

}  // namespace

bool PerfData::for_each_record(const VisitBytes& visit) const {
  Decompressor decompressor(path_);
  Progress progress("reading " + path_);
  const Bytes rest = split_records(data_, path_, [&](const perf_event_header& header, Bytes record) {
    progress.update(record.data() - data_.data(), data_.size());
    if (header.type != compressed_record && header.type != sized_compressed_record) return visit(header, record);
    Cursor body(record.subspan(sizeof header), path_);
    const uint64_t size = header.type == compressed_record ? body.remaining() : body.read<uint64_t>();
    decompressor.feed(body.take(size), visit);
  });
  return rest.empty() && decompressor.is_between_records();
}

std::pair<size_t, perf::Record> PerfData::parse(Bytes record) const {
  // perf gives events one layout, unless their records carry an identifier at a fixed place.
  size_t event = 0;
  const bool has_identifier = (events_[0].attr.sample_type & PERF_SAMPLE_IDENTIFIER) != 0;
  if (has_identifier) event = event_with_id(perf::record_identifier(record)).value_or(0);
  try {
    perf::Record parsed = perf::parse_record(record, perf::Layout::of(events_[event].attr));
    const std::optional<size_t> owner = event_with_id(parsed.origin.id);
    if (!owner && parsed.type == PERF_RECORD_SAMPLE && events_.size() > 1) throw Error("a sample is of no known event");
    return {owner.value_or(0), std::move(parsed)};
  } catch (const Error& error) {
    throw corrupt_recording(path_, error.what());
  }
}

void PerfData::read_in_file_order(const Visit& visit) const {
  for_each_record([&](const perf_event_header& header, Bytes bytes) {
    if (header.type >= first_tool_record) return;
    const auto [event, record] = parse(bytes);
    visit(event, record);
  });
}

void PerfData::read_in_time_order(const Visit& visit) const {
  const perf_event_attr& first = events_[0].attr;
  if ((first.sample_type & PERF_SAMPLE_TIME) == 0 || first.sample_id_all == 0) return read_in_file_order(visit);

  std::vector<WaitingRecord> waiting;
  const auto release_until = [&](uint64_t time) {
    std::ranges::stable_sort(waiting, {}, &WaitingRecord::time);
    const auto end = std::ranges::upper_bound(waiting, time, {}, &WaitingRecord::time);
    for (auto next = waiting.begin(); next != end; ++next) {
      const auto [event, record] = parse(next->bytes);
      visit(event, record);
    }
    waiting.erase(waiting.begin(), end);
  };
  uint64_t latest = 0;
  uint64_t latest_of_last_round = 0;
  for_each_record([&](const perf_event_header& header, Bytes bytes) {
    if (header.type == finished_round_record) release_until(std::exchange(latest_of_last_round, latest));
    if (header.type >= first_tool_record) return;
    WaitingRecord& added = waiting.emplace_back(WaitingRecord{parse(bytes).second.origin.time, bytes});
    latest = std::max(latest, added.time);
    if (std::less_equal()(data_.data(), bytes.data()) && std::less()(bytes.data(), data_.data() + data_.size())) return;
    added.copy.assign(bytes.begin(), bytes.end());
    added.bytes = added.copy;
  });
  release_until(UINT64_MAX);
}

}  // namespace tally::pmu::perf_import
