#include "core/trace/encode.h"

#include <capnp/message.h>
#include <capnp/serialize.h>

#include <algorithm>
#include <functional>

#include "core/trace/trace.capnp.h"
#include "core/trace/wire.h"

namespace tally::trace {
namespace {

capnp::Data::Reader blob(std::string_view text) {
  const Bytes bytes = as_bytes(text.substr(0, string_limit));
  return {bytes.data(), bytes.size()};
}

template <typename Container>
unsigned length(const Container& container) {
  return static_cast<unsigned>(container.size());
}

void emit(ContainerWriter& file, MessageKind kind, capnp::MessageBuilder& message) {
  const kj::Array<capnp::word> words = capnp::messageToFlatArray(message);
  file.write(kind, {words.asBytes().begin(), words.asBytes().size()});
}

template <typename Strings>
void fill_strings(capnp::List<capnp::Data>::Builder list, const Strings& strings) {
  for (unsigned i = 0; i < strings.size(); ++i) list.set(i, blob(strings[i]));
}

void fill_facts(capnp::List<schema::Fact>::Builder list, const Facts& facts) {
  unsigned i = 0;
  for (const auto& [key, value] : facts) {
    list[i].setKey(blob(key));
    list[i++].setValue(blob(value));
  }
}

// Sets the columns of one table, leaving out those that hold only zeros.
template <typename Builder, typename Row>
class ColumnWriter {
 public:
  template <typename Value>
  using Init = typename capnp::List<Value>::Builder (Builder::*)(unsigned);

  ColumnWriter(Builder builder, std::span<const Row> rows) : builder_(builder), rows_(rows) {}

  template <typename List, typename Field>
  void plain(List (Builder::*init)(unsigned), const Field& field) {
    using Value = decltype(std::declval<List>()[0]);
    const auto value = [&](const Row& row) { return static_cast<Value>(std::invoke(field, row)); };
    if (std::ranges::all_of(rows_, [&](const Row& row) { return value(row) == 0; })) return;
    List list = (builder_.*init)(length(rows_));
    for (unsigned i = 0; i < rows_.size(); ++i) list.set(i, value(rows_[i]));
  }

  template <typename Field>
  void delta(Init<uint64_t> init, const Field& field) {
    if (rows_.empty()) return;
    auto list = (builder_.*init)(length(rows_));
    uint64_t previous = 0;
    for (unsigned i = 0; i < rows_.size(); ++i) {
      const auto value = static_cast<uint64_t>(std::invoke(field, rows_[i]));
      list.set(i, value - std::exchange(previous, value));
    }
  }

 private:
  Builder builder_;
  std::span<const Row> rows_;
};

template <typename Builder, typename Rows>
ColumnWriter(Builder, const Rows&) -> ColumnWriter<Builder, typename Rows::value_type>;

template <typename Builder, typename Row>
void fill_costs(Builder root, std::span<const Row> rows) {
  auto columns = root.initCosts(length(rows.front().costs));
  for (unsigned event = 0; event < columns.size(); ++event) {
    ColumnWriter(columns[event], rows).plain(&schema::Costs::Builder::initValues, [&](const Row& row) {
      return row.costs[event];
    });
  }
}

void fill_modules(capnp::List<schema::Tables::Module>::Builder list, const TableUpdate& tables) {
  for (unsigned i = 0; const auto& [id, module] : tables.modules) {
    auto entry = list[i++];
    entry.setId(row(id));
    entry.setPath(blob(module.path));
    entry.setBuildId(blob(module.build_id));
    entry.setDevice(module.device);
    entry.setInode(module.inode);
    entry.setModified(module.modified);
    entry.setSymbolHint(blob(module.symbol_hint));
  }
}

void fill_threads(capnp::List<schema::Tables::Thread>::Builder list, const TableUpdate& tables) {
  for (unsigned i = 0; const auto& [id, thread] : tables.threads) {
    auto entry = list[i++];
    entry.setId(row(id));
    entry.setPid(raw(thread.pid));
    entry.setTid(raw(thread.tid));
    entry.setName(blob(thread.name));
  }
}

void fill_data(capnp::List<schema::Tables::DataObject>::Builder list, const TableUpdate& tables) {
  for (unsigned i = 0; const DataObject& object : tables.data) {
    auto entry = list[i++];
    entry.setSymbol(blob(object.symbol));
    entry.setMapping(blob(object.mapping));
    entry.setStart(object.start);
    entry.setFileOffset(object.file_offset);
    entry.setDevice(object.device);
    entry.setInode(object.inode);
    entry.setShared(object.shared);
  }
}

void fill_signatures(capnp::List<schema::Tables::Signature>::Builder list, const TableUpdate& tables) {
  for (unsigned i = 0; const Signature& signature : tables.signatures) {
    auto entry = list[i++];
    entry.setEvent(signature.event);
    entry.setSlots(signature.slots);
    entry.setIsDeclared(signature.is_declared);
    auto fields = entry.initFields(length(signature.fields));
    for (unsigned j = 0; const Field& field : signature.fields) {
      auto stored = fields[j++];
      stored.setSlot(static_cast<uint8_t>(field.slot));
      stored.setForm(static_cast<schema::Tables::Form>(field.form));
      stored.setName(blob(field.name));
      stored.setType(blob(field.type));
    }
  }
}

unsigned mark_bits(const Frame& frame) {
  return (frame.marks.kernel ? wire::kernel_mark : 0) | (frame.marks.jit ? wire::jit_mark : 0) |
         (frame.marks.no_debug_info ? wire::no_debug_info_mark : 0);
}

void fill_frames(schema::Tables::Frames::Builder root, const TableUpdate& tables) {
  using Builder = schema::Tables::Frames::Builder;
  root.setCount(length(tables.frames));
  ColumnWriter frames(root, tables.frames);
  frames.plain(&Builder::initModule, &Frame::module);
  frames.plain(&Builder::initOffset, [](const Frame& frame) { return frame.address - frame.function_address; });
  frames.plain(&Builder::initFunctionAddress, &Frame::function_address);
  frames.plain(&Builder::initMarks, mark_bits);
  ColumnWriter(root, tables.location_counts).plain(&Builder::initLocationCount, std::identity{});
  ColumnWriter locations(root, tables.locations);
  locations.plain(&Builder::initFunction, &Location::function);
  locations.plain(&Builder::initFile, &Location::file);
  locations.plain(&Builder::initLine, &Location::line);
}

void fill_stacks(schema::Tables::Stacks::Builder root, const TableUpdate& tables) {
  root.setCount(length(tables.stacks));
  auto frames = root.initFrame(length(tables.stacks));
  auto distances = root.initParentDistance(length(tables.stacks));
  for (unsigned i = 0; i < tables.stacks.size(); ++i) {
    frames.set(i, row(tables.stacks[i].frame));
    distances.set(i, row(tables.first_stack) + i - row(tables.stacks[i].parent));
  }
}

unsigned flag_bits(const Sample& sample) {
  return static_cast<unsigned>(sample.state) | (sample.data_address ? wire::has_data_address : 0) |
         (sample.tick ? wire::has_tick : 0) | (sample.values != nullptr ? wire::has_values : 0);
}

void fill_values(schema::Values::Builder root, const std::vector<const Values*>& rows) {
  ColumnWriter columns(root, rows);
  columns.plain(&schema::Values::Builder::initSignature, &Values::signature);
  columns.plain(&schema::Values::Builder::initPresent, &Values::present);
  columns.plain(&schema::Values::Builder::initUnreadable, &Values::unreadable);
  auto slots = root.initSlots(slot_count);
  std::vector<const Values*> holders;
  for (unsigned i = 0; i < slot_count; ++i) {
    const auto slot = static_cast<Slot>(i);
    holders.clear();
    std::ranges::copy_if(rows, std::back_inserter(holders), [&](const Values* values) { return values->has(slot); });
    ColumnWriter column(slots[i], holders);
    column.delta(&schema::Values::Slot::Builder::initNumberDelta,
                 [&](const Values* values) { return (*values)[slot]; });
    if (i >= argument_count) continue;
    column.plain(&schema::Values::Slot::Builder::initText, [&](const Values* values) { return values->texts[i]; });
  }
}

void fill_regions(capnp::List<schema::Summary::Region>::Builder list, const Summary& summary) {
  for (unsigned i = 0; const Region& region : summary.regions) {
    auto entry = list[i++];
    entry.setName(blob(region.name));
    entry.setEntries(region.entries);
    auto counts = entry.initCounts(length(region.counts));
    for (unsigned j = 0; const auto& [event, value] : region.counts) {
      counts[j].setEvent(static_cast<uint16_t>(event));
      counts[j++].setValue(value);
    }
    entry.setScopes(kj::arrayPtr(region.scopes.data(), region.scopes.size()));
    entry.setLacksLines(!region.has_lines);
  }
}

}  // namespace

// The enumerations are stored by number.
static_assert(static_cast<int>(Form::float64) == static_cast<int>(schema::Tables::Form::FLOAT64));
static_assert(static_cast<int>(Content::exact_flat) == static_cast<int>(schema::Header::Content::EXACT_FLAT));
static_assert(static_cast<int>(Unit::nanoseconds) == static_cast<int>(schema::Header::Unit::NANOSECONDS));
static_assert(static_cast<int>(Quality::sampled) == static_cast<int>(schema::Summary::Quality::SAMPLED));
static_assert(static_cast<int>(Quality::estimated) == static_cast<int>(schema::Summary::Quality::ESTIMATED));
static_assert(static_cast<int>(Quality::unverified) == static_cast<int>(schema::Summary::Quality::UNVERIFIED));
static_assert(static_cast<int>(Quality::incomplete) == static_cast<int>(schema::Summary::Quality::INCOMPLETE));

void encode(ContainerWriter& file, const Header& header) {
  capnp::MallocMessageBuilder message;
  auto root = message.initRoot<schema::Header>();
  root.setToolVersion(blob(header.tool_version));
  root.setStartTime(header.start_time);
  root.setStartDate(header.start_date);
  root.setContent(static_cast<schema::Header::Content>(header.content));
  fill_strings(root.initCommand(length(header.command)), header.command);
  fill_facts(root.initHost(length(header.host)), header.host);
  fill_facts(root.initConditions(length(header.conditions)), header.conditions);
  fill_strings(root.initNotes(length(header.notes)), header.notes);
  auto events = root.initEvents(length(header.events));
  for (unsigned i = 0; const EventType& event : header.events) {
    auto entry = events[i++];
    entry.setName(blob(event.name));
    entry.setEncoding(blob(event.encoding));
    entry.setPeriod(event.period);
    entry.setUnit(static_cast<schema::Header::Unit>(event.unit));
    entry.setEngine(blob(event.engine));
    entry.setWeighted(event.weighted);
  }
  auto cpus = root.initCpus(length(header.cpus));
  for (unsigned i = 0; const Cpu& cpu : header.cpus) {
    auto entry = cpus[i++];
    entry.setCpu(cpu.cpu);
    entry.setSocket(cpu.socket);
    entry.setCore(cpu.core);
    entry.setNode(cpu.node);
  }
  emit(file, MessageKind::header, message);
}

void encode(ContainerWriter& file, const TableUpdate& tables) {
  capnp::MallocMessageBuilder message;
  auto root = message.initRoot<schema::Tables>();
  fill_strings(root.initStrings(length(tables.strings)), tables.strings);
  fill_modules(root.initModules(length(tables.modules)), tables);
  fill_threads(root.initThreads(length(tables.threads)), tables);
  fill_data(root.initData(length(tables.data)), tables);
  fill_signatures(root.initSignatures(length(tables.signatures)), tables);
  fill_frames(root.initFrames(), tables);
  fill_stacks(root.initStacks(), tables);
  emit(file, MessageKind::tables, message);
}

void encode(ContainerWriter& file, std::span<const Sample> rows) {
  using Builder = schema::Samples::Builder;
  capnp::MallocMessageBuilder message;
  auto root = message.initRoot<schema::Samples>();
  root.setCount(length(rows));
  ColumnWriter columns(root, rows);
  columns.plain(&Builder::initEvent, &Sample::event);
  columns.plain(&Builder::initThread, &Sample::thread);
  columns.delta(&Builder::initTimeDelta, &Sample::time);
  columns.plain(&Builder::initStack, &Sample::stack);
  columns.plain(&Builder::initWeight, &Sample::weight);
  columns.plain(&Builder::initCpuPlusOne, [](const Sample& sample) { return std::max(sample.cpu, -1) + int64_t{1}; });
  columns.plain(&Builder::initFlags, flag_bits);
  columns.plain(&Builder::initDataAddress, [](const Sample& sample) { return sample.data_address.value_or(0); });
  columns.plain(&Builder::initData, &Sample::data);
  columns.plain(&Builder::initLatency, &Sample::latency);
  columns.plain(&Builder::initDataSource, &Sample::data_source);
  columns.plain(&Builder::initCounterCount, [](const Sample& sample) { return sample.counters.size(); });

  std::vector<CounterValue> all;
  std::vector<uint64_t> ticks;
  std::vector<const Values*> values;
  for (const Sample& sample : rows) {
    all.insert(all.end(), sample.counters.begin(), sample.counters.end());
    if (sample.tick) ticks.push_back(*sample.tick);
    if (sample.values != nullptr) values.push_back(sample.values);
  }
  ColumnWriter(root, ticks).delta(&Builder::initTickDelta, std::identity{});
  if (!values.empty()) fill_values(root.initValues(), values);
  ColumnWriter counters(root, all);
  counters.plain(&Builder::initCounterEvent, &CounterValue::event);
  counters.plain(&Builder::initCounterValue, &CounterValue::value);
  emit(file, MessageKind::samples, message);
}

void encode(ContainerWriter& file, std::span<const PathCost> rows) {
  using Builder = schema::PathCosts::Builder;
  capnp::MallocMessageBuilder message;
  auto root = message.initRoot<schema::PathCosts>();
  root.setCount(length(rows));
  ColumnWriter columns(root, rows);
  columns.plain(&Builder::initThread, &PathCost::thread);
  columns.delta(&Builder::initStackDelta, &PathCost::stack);
  columns.plain(&Builder::initCalls, &PathCost::calls);
  columns.plain(&Builder::initScope, &PathCost::scope);
  fill_costs(root, rows);
  emit(file, MessageKind::path_costs, message);
}

void encode(ContainerWriter& file, std::span<const InstructionCost> rows) {
  using Builder = schema::InstructionCosts::Builder;
  capnp::MallocMessageBuilder message;
  auto root = message.initRoot<schema::InstructionCosts>();
  root.setCount(length(rows));
  ColumnWriter columns(root, rows);
  columns.plain(&Builder::initThread, &InstructionCost::thread);
  columns.delta(&Builder::initFrameDelta, &InstructionCost::frame);
  columns.plain(&Builder::initExecutions, &InstructionCost::executions);
  columns.plain(&Builder::initIsBranch, [](const InstructionCost& cost) { return cost.taken.has_value(); });
  columns.plain(&Builder::initTaken, [](const InstructionCost& cost) { return cost.taken.value_or(0); });
  columns.plain(&Builder::initScope, &InstructionCost::scope);
  fill_costs(root, rows);
  emit(file, MessageKind::instruction_costs, message);
}

void encode(ContainerWriter& file, std::span<const CallEdge> rows) {
  using Builder = schema::CallEdges::Builder;
  capnp::MallocMessageBuilder message;
  auto root = message.initRoot<schema::CallEdges>();
  root.setCount(length(rows));
  ColumnWriter columns(root, rows);
  columns.plain(&Builder::initThread, &CallEdge::thread);
  columns.plain(&Builder::initSite, &CallEdge::site);
  columns.plain(&Builder::initCallee, &CallEdge::callee);
  columns.plain(&Builder::initCalls, &CallEdge::count);
  emit(file, MessageKind::call_edges, message);
}

void encode(ContainerWriter& file, const Summary& summary) {
  capnp::MallocMessageBuilder message;
  auto root = message.initRoot<schema::Summary>();
  root.setExitStatus(summary.exit_status);
  root.setWallTime(summary.wall_time);
  auto totals = root.initTotals(length(summary.totals));
  for (unsigned i = 0; const EventTotal& total : summary.totals) {
    auto entry = totals[i++];
    entry.setEngine(blob(total.engine));
    const bool modelled = total.quality == Quality::modelled;
    entry.setQuality(static_cast<schema::Summary::Quality>(modelled ? Quality::estimated : total.quality));
    entry.setModelled(modelled);
    entry.setTotal(total.total);
    entry.setLost(total.lost);
    entry.setNote(blob(total.note));
  }
  fill_regions(root.initRegions(length(summary.regions)), summary);
  fill_facts(root.initHost(length(summary.host)), summary.host);
  fill_facts(root.initConditions(length(summary.conditions)), summary.conditions);
  fill_strings(root.initNotes(length(summary.notes)), summary.notes);
  auto statistics = root.initStatistics(length(summary.statistics));
  for (unsigned i = 0; const auto& [key, value] : summary.statistics) {
    statistics[i].setKey(blob(key));
    statistics[i++].setValue(value);
  }
  emit(file, MessageKind::summary, message);
}

}  // namespace tally::trace
