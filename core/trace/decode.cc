#include "core/trace/decode.h"

#include <capnp/serialize.h>

#include <algorithm>
#include <limits>

#include "core/error.h"
#include "core/trace/trace.capnp.h"
#include "core/trace/wire.h"

namespace tally::trace {
namespace {

// Decoder::parse adds the file and the offset.
void require(bool condition, const char* fault) {
  if (!condition) [[unlikely]] {
    throw std::invalid_argument(fault);
  }
}

std::string text_of(capnp::Data::Reader data) { return std::string(as_text({data.begin(), data.size()})); }

void read_strings(capnp::List<capnp::Data>::Reader list, std::vector<std::string>& strings) {
  for (const auto data : list) strings.push_back(text_of(data));
}

Facts read_facts(capnp::List<schema::Fact>::Reader list) {
  Facts facts;
  for (const auto fact : list) facts[text_of(fact.getKey())] = text_of(fact.getValue());
  return facts;
}

template <typename Enum, typename Stored>
Enum checked_enum(Stored stored, Enum last) {
  require(static_cast<unsigned>(stored) <= static_cast<unsigned>(last), "an enumeration is out of range");
  return static_cast<Enum>(stored);
}

template <typename Id, typename Row>
Id checked_id(uint64_t id, const std::vector<Row>& table) {
  require(id < table.size(), "an id refers to nothing");
  return static_cast<Id>(id);
}

unsigned checked_count(unsigned count) {
  require(count <= wire::row_limit, "a message has too many rows");
  return count;
}

template <typename List>
class Column {
 public:
  Column(List list, size_t count) : list_(list), present_(list.size() != 0) {
    require(!present_ || list.size() == count, "a column has the wrong length");
  }

  auto operator[](unsigned index) const -> decltype(std::declval<List>()[0]) { return present_ ? list_[index] : 0; }

  size_t sum() const {
    size_t sum = 0;
    for (const auto value : list_) sum += value;
    require(sum <= wire::value_limit, "a message has too many values");
    return sum;
  }

 private:
  List list_;
  bool present_;
};

// Modules and threads may be defined again.
template <typename Row>
Row& row_to_define(uint32_t id, std::vector<Row>& table) {
  require(id != 0 && id <= table.size(), "a table skips a row");
  return id == table.size() ? table.emplace_back() : table[id];
}

void read_frames(schema::Tables::Frames::Reader root, Catalog& catalog) {
  const unsigned count = checked_count(root.getCount());
  const Column modules(root.getModule(), count);
  const Column offsets(root.getOffset(), count);
  const Column function_addresses(root.getFunctionAddress(), count);
  const Column marks(root.getMarks(), count);
  const Column location_counts(root.getLocationCount(), count);
  const size_t location_count = location_counts.sum();
  require(catalog.all_locations.size() + location_count <= std::numeric_limits<uint32_t>::max(), "too many locations");

  Frame frame;
  for (unsigned i = 0; i < count; ++i) {
    frame.module = checked_id<ModuleId>(modules[i], catalog.modules);
    frame.function_address = function_addresses[i];
    frame.address = frame.function_address + offsets[i];
    frame.marks = {(marks[i] & wire::kernel_mark) != 0, (marks[i] & wire::jit_mark) != 0,
                   (marks[i] & wire::no_debug_info_mark) != 0};
    require(location_counts[i] <= inline_limit, "a frame has too many locations");
    catalog.frames.push_back(frame);
    catalog.location_starts.push_back(catalog.location_starts.back() + location_counts[i]);
  }

  const Column functions(root.getFunction(), location_count);
  const Column files(root.getFile(), location_count);
  const Column lines(root.getLine(), location_count);
  for (unsigned i = 0; i < location_count; ++i) {
    catalog.all_locations.push_back({checked_id<StringId>(functions[i], catalog.strings),
                                     checked_id<StringId>(files[i], catalog.strings), lines[i]});
  }
}

void read_stacks(schema::Tables::Stacks::Reader root, Catalog& catalog) {
  const unsigned count = checked_count(root.getCount());
  const Column frames(root.getFrame(), count);
  const Column distances(root.getParentDistance(), count);
  for (unsigned i = 0; i < count; ++i) {
    catalog.stacks.push_back({checked_id<FrameId>(frames[i], catalog.frames),
                              checked_id<StackId>(catalog.stacks.size() - distances[i], catalog.stacks)});
  }
}

Signature read_signature(schema::Tables::Signature::Reader root, const Catalog& catalog) {
  Signature signature{checked_id<uint16_t>(root.getEvent(), catalog.header.events),
                      static_cast<SlotSet>(root.getSlots() & all_slots), root.getIsDeclared()};
  // A slot or form of a later release reads as one that says nothing.
  for (const auto field : root.getFields()) {
    const auto form = static_cast<unsigned>(field.getForm());
    signature.fields.push_back({std::min(static_cast<Slot>(field.getSlot()), Slot::none),
                                form <= static_cast<unsigned>(Form::float64) ? static_cast<Form>(form) : Form{},
                                text_of(field.getName()), text_of(field.getType())});
  }
  return signature;
}

// Turns the columns into rows, and points each of `rows` at its own.
template <typename Row>
void read_costs(capnp::List<schema::Costs>::Reader columns, size_t events, std::vector<Row>& rows,
                std::vector<uint64_t>& costs) {
  require(columns.size() == events, "the costs do not match the events");
  require(rows.size() * events <= wire::value_limit, "a message has too many values");
  costs.resize(rows.size() * events);
  for (unsigned event = 0; event < events; ++event) {
    const Column column(columns[event].getValues(), rows.size());
    for (unsigned i = 0; i < rows.size(); ++i) costs[i * events + event] = column[i];
  }
  for (size_t i = 0; i < rows.size(); ++i) rows[i].costs = {costs.data() + i * events, events};
}

void read_counters(schema::Samples::Reader root, const Catalog& catalog, std::vector<Sample>& rows,
                   std::vector<CounterValue>& counters) {
  const Column counts(root.getCounterCount(), rows.size());
  counters.resize(counts.sum());
  const Column events(root.getCounterEvent(), counters.size());
  const Column values(root.getCounterValue(), counters.size());
  for (unsigned i = 0; i < counters.size(); ++i) {
    counters[i] = {checked_id<uint16_t>(events[i], catalog.header.events), values[i]};
  }
  const CounterValue* next = counters.data();
  for (unsigned i = 0; i < rows.size(); ++i) {
    rows[i].counters = {next, counts[i]};
    next += counts[i];
  }
}

void read_details(schema::Samples::Reader root, const Catalog& catalog, std::vector<Sample>& rows) {
  const Column cpus(root.getCpuPlusOne(), rows.size());
  const Column flags(root.getFlags(), rows.size());
  const Column addresses(root.getDataAddress(), rows.size());
  const Column objects(root.getData(), rows.size());
  const Column latencies(root.getLatency(), rows.size());
  const Column sources(root.getDataSource(), rows.size());
  for (unsigned i = 0; i < rows.size(); ++i) {
    Sample& sample = rows[i];
    require(cpus[i] <= uint32_t{1} << 31, "a CPU number is out of range");
    sample.cpu = static_cast<int>(cpus[i] - 1);
    sample.state = checked_enum(flags[i] & wire::state_mask, ThreadState::blocked);
    sample.data_address = (flags[i] & wire::has_data_address) != 0 ? std::optional(addresses[i]) : std::nullopt;
    sample.data = checked_id<DataId>(objects[i], catalog.data);
    sample.latency = latencies[i];
    sample.data_source = sources[i];
  }
}

void read_slot(schema::Values::Slot::Reader root, Slot slot, const Catalog& catalog, std::vector<Values>& rows) {
  const size_t count = std::ranges::count_if(rows, [&](const Values& values) { return values.has(slot); });
  const Column deltas(root.getNumberDelta(), count);
  const Column texts(root.getText(), count);
  const size_t index = index_of(slot);
  uint64_t number = 0;
  for (unsigned i = 0; Values& values : rows) {
    if (!values.has(slot)) continue;
    values.numbers[index] = number += deltas[i];
    if (index < argument_count) values.texts[index] = checked_id<StringId>(texts[i], catalog.strings);
    ++i;
  }
}

void read_values(schema::Values::Reader root, const Catalog& catalog, std::vector<Values>& rows) {
  const Column signatures(root.getSignature(), rows.size());
  const Column present(root.getPresent(), rows.size());
  const Column unreadable(root.getUnreadable(), rows.size());
  for (unsigned i = 0; i < rows.size(); ++i) {
    rows[i] = {checked_id<SignatureId>(signatures[i], catalog.signatures), static_cast<SlotSet>(present[i] & all_slots),
               static_cast<SlotSet>(unreadable[i] & all_slots)};
  }
  const auto slots = root.getSlots();
  require(slots.size() >= slot_count, "the values lack a slot");
  for (unsigned i = 0; i < slot_count; ++i) read_slot(slots[i], static_cast<Slot>(i), catalog, rows);
}

void read_ticks_and_values(schema::Samples::Reader root, const Catalog& catalog, std::vector<Sample>& rows,
                           std::vector<Values>& values) {
  const Column flags(root.getFlags(), rows.size());
  const auto count_with = [&](unsigned flag) {
    size_t count = 0;
    for (const uint8_t bits : root.getFlags()) count += (bits & flag) != 0 ? 1 : 0;
    return count;
  };
  const Column ticks(root.getTickDelta(), count_with(wire::has_tick));
  values.resize(count_with(wire::has_values));
  if (!values.empty()) read_values(root.getValues(), catalog, values);
  uint64_t tick = 0;
  for (unsigned i = 0, ticked = 0, valued = 0; i < rows.size(); ++i) {
    rows[i].tick = (flags[i] & wire::has_tick) != 0 ? std::optional(tick += ticks[ticked++]) : std::nullopt;
    rows[i].values = (flags[i] & wire::has_values) != 0 ? &values[valued++] : nullptr;
  }
}

}  // namespace

template <typename Root, typename Body>
void Decoder::parse(Bytes message, const Body& body) {
  const kj::ArrayPtr words(reinterpret_cast<const capnp::word*>(message.data()), message.size() / sizeof(capnp::word));
  capnp::ReaderOptions options;
  // We read no part more than a few times, so only a message whose pointers overlap can reach this.
  options.traversalLimitInWords = 5 * words.size() + 64;
  try {
    capnp::FlatArrayMessageReader reader(words, options);
    body(reader.getRoot<Root>());
  } catch (const kj::Exception&) {
    file_.fail_corrupt("a message is malformed");
  } catch (const std::invalid_argument& fault) {
    file_.fail_corrupt(fault.what());
  }
}

void Decoder::header(Bytes message) {
  parse<schema::Header>(message, [&](schema::Header::Reader root) {
    Header& header = catalog_.header;
    header.tool_version = text_of(root.getToolVersion());
    header.start_time = root.getStartTime();
    header.start_date = root.getStartDate();
    header.content = checked_enum(root.getContent(), Content::exact_flat);
    read_strings(root.getCommand(), header.command);
    header.host = read_facts(root.getHost());
    header.conditions = read_facts(root.getConditions());
    read_strings(root.getNotes(), header.notes);
    for (const auto event : root.getEvents()) {
      header.events.push_back({text_of(event.getName()), text_of(event.getEncoding()), event.getPeriod(),
                               checked_enum(event.getUnit(), Unit::nanoseconds), text_of(event.getEngine()),
                               event.getWeighted()});
      require(header.events.size() <= event_limit, "there are too many events");
    }
    for (const auto cpu : root.getCpus()) {
      header.cpus.push_back({cpu.getCpu(), cpu.getSocket(), cpu.getCore(), cpu.getNode()});
    }
  });
}

void Decoder::tables(Bytes message) {
  parse<schema::Tables>(message, [&](schema::Tables::Reader root) {
    read_strings(root.getStrings(), catalog_.strings);
    for (const auto module : root.getModules()) {
      row_to_define(module.getId(), catalog_.modules) = {text_of(module.getPath()), text_of(module.getBuildId()),
                                                         module.getDevice(),        module.getInode(),
                                                         module.getModified(),      text_of(module.getSymbolHint())};
    }
    for (const auto thread : root.getThreads()) {
      row_to_define(thread.getId(), catalog_.threads) = {Pid{thread.getPid()}, Tid{thread.getTid()},
                                                         text_of(thread.getName())};
    }
    for (const auto object : root.getData()) {
      catalog_.data.push_back({text_of(object.getSymbol()), text_of(object.getMapping()), object.getStart(),
                               object.getFileOffset(), object.getDevice(), object.getInode(), object.getShared()});
    }
    for (const auto signature : root.getSignatures())
      catalog_.signatures.push_back(read_signature(signature, catalog_));
    read_frames(root.getFrames(), catalog_);
    read_stacks(root.getStacks(), catalog_);
  });
}

void Decoder::summary(Bytes message) {
  parse<schema::Summary>(message, [&](schema::Summary::Reader root) {
    Summary& summary = catalog_.summary;
    summary.exit_status = root.getExitStatus();
    summary.wall_time = root.getWallTime();
    for (const auto total : root.getTotals()) {
      summary.totals.push_back({text_of(total.getEngine()), checked_enum(total.getQuality(), Quality::incomplete),
                                total.getTotal(), total.getLost(), text_of(total.getNote())});
      if (total.getModelled()) summary.totals.back().quality = Quality::modelled;
    }
    require(summary.totals.size() == catalog_.header.events.size(), "the totals do not match the events");
    for (const auto stored : root.getRegions()) {
      Region& region = summary.regions.emplace_back(Region{text_of(stored.getName()), stored.getEntries()});
      for (const auto count : stored.getCounts()) {
        region.counts[checked_id<size_t>(count.getEvent(), catalog_.header.events)] = count.getValue();
      }
      for (const uint32_t scope : stored.getScopes()) region.scopes.push_back(scope);
      region.has_lines = !stored.getLacksLines();
    }
    summary.host = read_facts(root.getHost());
    summary.conditions = read_facts(root.getConditions());
    read_strings(root.getNotes(), summary.notes);
    for (const auto entry : root.getStatistics()) summary.statistics[text_of(entry.getKey())] = entry.getValue();
  });
}

std::span<const Sample> Decoder::samples(Bytes message) {
  parse<schema::Samples>(message, [&](schema::Samples::Reader root) {
    samples_.resize(checked_count(root.getCount()));
    const Column events(root.getEvent(), samples_.size());
    const Column threads(root.getThread(), samples_.size());
    const Column times(root.getTimeDelta(), samples_.size());
    const Column stacks(root.getStack(), samples_.size());
    const Column weights(root.getWeight(), samples_.size());
    uint64_t time = 0;
    for (unsigned i = 0; i < samples_.size(); ++i) {
      Sample& sample = samples_[i];
      sample.event = checked_id<uint16_t>(events[i], catalog_.header.events);
      sample.thread = checked_id<ThreadId>(threads[i], catalog_.threads);
      sample.time = time += times[i];
      sample.stack = checked_id<StackId>(stacks[i], catalog_.stacks);
      sample.weight = weights[i];
    }
    read_details(root, catalog_, samples_);
    read_counters(root, catalog_, samples_, counters_);
    read_ticks_and_values(root, catalog_, samples_, values_);
  });
  return samples_;
}

std::span<const PathCost> Decoder::path_costs(Bytes message) {
  parse<schema::PathCosts>(message, [&](schema::PathCosts::Reader root) {
    path_costs_.resize(checked_count(root.getCount()));
    const Column threads(root.getThread(), path_costs_.size());
    const Column stacks(root.getStackDelta(), path_costs_.size());
    const Column calls(root.getCalls(), path_costs_.size());
    const Column scopes(root.getScope(), path_costs_.size());
    uint64_t stack = 0;
    for (unsigned i = 0; i < path_costs_.size(); ++i) {
      stack += stacks[i];
      path_costs_[i] = {checked_id<ThreadId>(threads[i], catalog_.threads), checked_id<StackId>(stack, catalog_.stacks),
                        calls[i]};
      path_costs_[i].scope = static_cast<uint32_t>(scopes[i]);
    }
    read_costs(root.getCosts(), catalog_.header.events.size(), path_costs_, costs_);
  });
  return path_costs_;
}

std::span<const InstructionCost> Decoder::instruction_costs(Bytes message) {
  parse<schema::InstructionCosts>(message, [&](schema::InstructionCosts::Reader root) {
    instruction_costs_.resize(checked_count(root.getCount()));
    const size_t count = instruction_costs_.size();
    const Column threads(root.getThread(), count);
    const Column frames(root.getFrameDelta(), count);
    const Column executions(root.getExecutions(), count);
    const Column branches(root.getIsBranch(), count);
    const Column taken(root.getTaken(), count);
    const Column scopes(root.getScope(), count);
    uint64_t frame = 0;
    for (unsigned i = 0; i < count; ++i) {
      frame += frames[i];
      instruction_costs_[i] = {checked_id<ThreadId>(threads[i], catalog_.threads),
                               checked_id<FrameId>(frame, catalog_.frames), executions[i],
                               branches[i] != 0 ? std::optional(taken[i]) : std::nullopt};
      instruction_costs_[i].scope = static_cast<uint32_t>(scopes[i]);
    }
    read_costs(root.getCosts(), catalog_.header.events.size(), instruction_costs_, costs_);
  });
  return instruction_costs_;
}

std::span<const CallEdge> Decoder::call_edges(Bytes message) {
  parse<schema::CallEdges>(message, [&](schema::CallEdges::Reader root) {
    call_edges_.resize(checked_count(root.getCount()));
    const Column threads(root.getThread(), call_edges_.size());
    const Column sites(root.getSite(), call_edges_.size());
    const Column callees(root.getCallee(), call_edges_.size());
    const Column calls(root.getCalls(), call_edges_.size());
    for (unsigned i = 0; i < call_edges_.size(); ++i) {
      call_edges_[i] = {checked_id<ThreadId>(threads[i], catalog_.threads),
                        checked_id<FrameId>(sites[i], catalog_.frames),
                        checked_id<FrameId>(callees[i], catalog_.frames), calls[i]};
    }
  });
  return call_edges_;
}

}  // namespace tally::trace
