#include "report/web/profile_document.h"

#include <bit>
#include <cstring>
#include <utility>

#include "core/escape.h"
#include "core/json.h"
#include "core/text.h"
#include "report/annotate/traced_functions.h"
#include "report/model/view.h"
#include "report/web/catalog_part.h"
#include "report/web/series.h"

namespace tally::web {
namespace {

static_assert(std::endian::native == std::endian::little, "browsers read the columns as little-endian");

constexpr size_t column_alignment = 8;

// Lays out columns first and writes them later, so that the document is allocated once and never copied.
class ColumnLayout {
 public:
  // `produce` is given a function that takes each of the `count` values in turn.
  template <typename Value, typename Produce>
  void add(const char* name, size_t count, Produce produce) {
    places_[name] = {size_, count};
    writers_.emplace_back([offset = size_, produce](char* columns) {
      char* next = columns + offset;
      produce([&](auto value) {
        const auto stored = static_cast<Value>(value);
        std::memcpy(next, &stored, sizeof stored);
        next += sizeof stored;
      });
    });
    size_ += align_up(count * sizeof(Value), column_alignment);
  }

  template <typename Value, typename Row, typename Field>
  void add_field(const char* name, const std::vector<Row>& rows, Field field) {
    add<Value>(name, rows.size(), [&rows, field](const auto& put) {
      for (const Row& each : rows) put(std::invoke(field, each));
    });
  }

  template <typename Value, typename Field>
  void add_field(const char* name, const AllSeries& all, Field field) {
    add<Value>(name, all.size, [&all, field](const auto& put) {
      for (const auto& [key, entries] : all.entries) {
        for (const SeriesEntry& entry : entries) put(entry.*field);
      }
    });
  }

  void add_bytes(const char* name, std::string bytes) {
    places_[name] = {size_, bytes.size()};
    const size_t offset = std::exchange(size_, size_ + align_up(bytes.size(), column_alignment));
    writers_.emplace_back(
        [offset, kept = std::move(bytes)](char* columns) { kept.copy(columns + offset, kept.size()); });
  }

  std::string finish(Json head) const {
    head["columns"] = places_;
    std::string text = dump_json(head, -1);
    uint32_t length = 0;
    text.resize(align_up(sizeof length + text.size(), column_alignment) - sizeof length, ' ');
    length = static_cast<uint32_t>(text.size());
    std::string document(sizeof length + length + size_, '\0');
    std::memcpy(document.data(), &length, sizeof length);
    text.copy(document.data() + sizeof length, length);
    for (const auto& write : writers_) write(document.data() + sizeof length + length);
    return document;
  }

 private:
  Json places_;
  size_t size_ = 0;
  std::vector<std::function<void(char*)>> writers_;
};

Json printable_list(const std::vector<std::string>& texts) {
  Json list = Json::array();
  for (const std::string& text : texts) list.push_back(printable(text));
  return list;
}

Json printable_pairs(const trace::Facts& facts) {
  Json list = Json::array();
  for (const auto& [name, value] : facts) list.push_back(printable_list({name, value}));
  return list;
}

// Counts that are only shown travel as text, which keeps all 64 bits.
Json describe_events(const report::Profile& profile) {
  Json list = Json::array();
  for (const report::EventInfo& event : profile.events) {
    list.push_back({{"name", printable(event.name)},
                    {"engine", printable(event.engine)},
                    {"quality", to_string(event.quality)},
                    {"note", printable(event.note)},
                    {"isTime", event.unit == trace::Unit::nanoseconds},
                    {"sampled", event.sampled},
                    {"period", event.period},
                    {"total", std::to_string(event.total)},
                    {"recorded", event.selected.value},
                    {"samples", event.selected.samples},
                    {"lost", event.lost}});
  }
  return list;
}

Json describe_regions(const report::Profile& profile) {
  Json list = Json::array();
  for (const trace::Region& region : profile.catalog->summary.regions) {
    Json counts = Json::array();
    for (const report::EventInfo& event : profile.events) {
      const auto count = region.counts.find(event.index);
      counts.push_back(count == region.counts.end() ? "" : std::to_string(count->second));
    }
    list.push_back({{"name", printable(region.name)}, {"entries", region.entries}, {"counts", counts}});
  }
  return list;
}

Json describe_run(const report::Profile& profile) {
  const trace::Catalog& catalog = *profile.catalog;
  std::vector<std::string> words;
  words.reserve(catalog.header.command.size());
  for (const std::string& word : catalog.header.command) words.push_back(quote_shell(word));
  return {{"command", printable(join(words, " "))},
          {"version", printable(catalog.header.tool_version)},
          {"date", catalog.header.start_date / 1'000'000'000},
          {"wallTime", catalog.summary.wall_time},
          {"exitStatus", catalog.summary.exit_status},
          {"complete", catalog.complete},
          {"selection", printable(report::describe_query(profile.selection, {}))},
          {"warnings", printable_list(report::warnings_for(profile))},
          {"host", printable_pairs(catalog.summary.host)},
          {"conditions", printable_pairs(catalog.summary.conditions)},
          {"notes", printable_list(profile.notes)},
          {"regions", describe_regions(profile)}};
}

Json describe_threads(const trace::Catalog& catalog) {
  const std::vector<std::string_view> processes = report::process_names(catalog);
  Json list = Json::array();
  for (size_t i = 0; i < catalog.threads.size(); ++i) {
    const trace::Thread& thread = catalog.threads[i];
    list.push_back({{"pid", raw(thread.pid)},
                    {"tid", raw(thread.tid)},
                    {"name", printable(thread.name)},
                    {"process", printable(processes[i])}});
  }
  return list;
}

Json describe_modules(const trace::Catalog& catalog) {
  Json list = Json::array();
  for (const trace::Module& module : catalog.modules) {
    list.push_back({{"path", printable(module.path)},
                    {"hint", printable(module.symbol_hint)},
                    {"isSystem", report::is_system_library(module.path)}});
  }
  return list;
}

Json describe_series(const AllSeries& all) {
  Json list = Json::array();
  size_t begin = 0;
  for (const auto& [key, entries] : all.entries) {
    list.push_back({{"event", key.event},
                    {"thread", row(key.thread)},
                    {"blocked", key.blocked},
                    {"begin", begin},
                    {"end", begin + entries.size()}});
    begin += entries.size();
  }
  return list;
}

// The bits are those of `Mark` in app/model/profile.js.
int label_marks(const report::Label& label) {
  return (label.is_code() ? 1 : 0) | (label.marks.kernel ? 2 : 0) | (label.marks.no_debug_info ? 4 : 0) |
         (label.inlined ? 8 : 0);
}

void add_label_columns(ColumnLayout& columns, const std::vector<report::Label>& labels) {
  columns.add_field<int32_t>("labelModule", labels, &report::Label::module);
  columns.add_field<int32_t>("labelFile", labels, &report::Label::file);
  columns.add_field<uint64_t>("labelAddress", labels, &report::Label::address);
  columns.add_field<uint8_t>("labelMarks", labels, label_marks);
}

void add_stack_columns(ColumnLayout& columns, const trace::Catalog& catalog) {
  columns.add_field<int32_t>("stackParent", catalog.stacks, &trace::Stack::parent);
  columns.add_field<int32_t>("stackFrame", catalog.stacks, &trace::Stack::frame);
  columns.add_field<int32_t>("frameModule", catalog.frames, &trace::Frame::module);
  columns.add_field<uint64_t>("frameAddress", catalog.frames, &trace::Frame::address);
  columns.add_field<uint64_t>("frameStart", catalog.frames, &trace::Frame::function_address);
  columns.add_field<int32_t>("frameLocations", catalog.location_starts, std::identity());
  columns.add_field<int32_t>("locationFunction", catalog.all_locations, &trace::Location::function);
  columns.add_field<int32_t>("locationFile", catalog.all_locations, &trace::Location::file);
  columns.add_field<int32_t>("locationLine", catalog.all_locations, &trace::Location::line);
}

// The numbers are those by which the page asks for listings.
void add_function_column(ColumnLayout& columns, const trace::Catalog& catalog) {
  columns.add<int32_t>("frameFunction", catalog.frames.size(), [&catalog](const auto& put) {
    const annotate::TracedFunctions functions(catalog);
    put(-1);
    for (uint32_t i = 1; i < catalog.frames.size(); ++i) put(functions.of(trace::FrameId{i}) - functions.all().data());
  });
}

void append_leb128(std::string& bytes, uint64_t value) {
  for (; value >= 0x80; value >>= 7) bytes += static_cast<char>(value | 0x80);
  bytes += static_cast<char>(value);
}

// For each entry, twice the time since the last of its series, plus one if a new weight follows.
std::string times_and_weights(const AllSeries& all) {
  std::string bytes;
  bytes.reserve(4 * all.size);
  for (const auto& [key, entries] : all.entries) {
    SeriesEntry last;
    for (const SeriesEntry& entry : entries) {
      const bool has_weight = entry.weight != last.weight;
      append_leb128(bytes, 2 * (entry.time - last.time) + (has_weight ? 1 : 0));
      if (has_weight) append_leb128(bytes, entry.weight);
      last = entry;
    }
  }
  return bytes;
}

void add_sample_columns(ColumnLayout& columns, const AllSeries& all) {
  columns.add_bytes("timesAndWeights", times_and_weights(all));
  columns.add_field<int32_t>("place", all, &SeriesEntry::place);
  columns.add_field<int16_t>("cpu", all, &SeriesEntry::cpu);
  if (all.details.size() > 1) columns.add_field<int32_t>("detail", all, &SeriesEntry::detail);
  if (all.extras.size() == 1) return;
  columns.add_field<int32_t>("extra", all, &SeriesEntry::extra);
  columns.add_field<double>("extraTick", all.extras, [](const SampleExtra& extra) {
    return extra.tick ? static_cast<double>(*extra.tick) : -1;
  });
  columns.add_field<double>("extraValuesEnd", all.extras, &SampleExtra::values_end);
  columns.add_bytes("valueText", all.value_text);
}

void add_call_columns(ColumnLayout& columns, const std::vector<trace::CallEdge>& edges) {
  columns.add_field<int32_t>("callThread", edges, &trace::CallEdge::thread);
  columns.add_field<int32_t>("callSite", edges, &trace::CallEdge::site);
  columns.add_field<int32_t>("callCallee", edges, &trace::CallEdge::callee);
  columns.add_field<double>("callCount", edges, &trace::CallEdge::count);
}

void add_instruction_columns(ColumnLayout& columns, const AllSeries& all) {
  columns.add_field<int32_t>("instructionThread", all.instructions, &InstructionRow::thread);
  columns.add_field<int32_t>("instructionFrame", all.instructions, &InstructionRow::frame);
  columns.add_field<double>("instructionRuns", all.instructions, &InstructionRow::executions);
  columns.add_field<double>("instructionTaken", all.instructions, [](const InstructionRow& each) {
    return each.taken ? static_cast<double>(*each.taken) : -1;
  });
  columns.add_field<double>("instructionCosts", all.instruction_costs, std::identity());
}

// The profile's catalog may be a part of `whole`.
std::string write_document(const report::Profile& profile, const AllSeries& series, const trace::Catalog& whole,
                           bool inline_frames) {
  const trace::Catalog& catalog = *profile.catalog;
  report::Labels labels(catalog);
  const report::Paths paths = report::shape_paths(profile, {.inline_frames = inline_frames}, labels);
  std::vector<report::Label> label_rows;
  Json names = Json::array();
  for (report::LabelId id = 0; id < labels.size(); ++id) {
    label_rows.push_back(labels[id]);
    names.push_back(printable(labels[id].name));
  }

  ColumnLayout columns;
  add_label_columns(columns, label_rows);
  columns.add_field<int32_t>("pathParent", paths.nodes, &report::Node::parent);
  columns.add_field<int32_t>("pathLabel", paths.nodes, &report::Node::label);
  columns.add_field<int32_t>("pathOfPlace", paths.ends, &report::PathEnd::node);
  add_stack_columns(columns, catalog);
  add_sample_columns(columns, series);
  add_function_column(columns, whole);
  add_call_columns(columns, profile.call_edges);
  add_instruction_columns(columns, series);
  return columns.finish({{"isExact", profile.is_exact()},
                         {"isFlat", profile.flat},
                         {"isPart", &catalog != &whole},
                         {"showsInlined", inline_frames && !profile.is_exact()},
                         {"run", describe_run(profile)},
                         {"events", describe_events(profile)},
                         {"threads", describe_threads(catalog)},
                         {"modules", describe_modules(catalog)},
                         {"names", std::move(names)},
                         {"strings", printable_list(catalog.strings)},
                         {"details", printable_list(series.details)},
                         {"series", describe_series(series)}});
}

}  // namespace

std::string profile_document(trace::Reader& reader, const report::Profile& profile, bool inline_frames) {
  const trace::Catalog& whole = *profile.catalog;
  const AllSeries series = gather_series(reader, profile, sample_limit);
  const bool is_whole =
      profile.events.size() == whole.header.events.size() && report::describe_query(profile.selection, {}).empty();
  if (is_whole) return write_document(profile, series, whole, inline_frames);
  const trace::Catalog catalog = selected_part_of_catalog(profile, series);
  report::Profile part = profile;
  part.catalog = &catalog;
  return write_document(part, series, whole, inline_frames);
}

}  // namespace tally::web
