// The formats that other programs read. Each one that has a place for it names every event's engine and quality.
#pragma once

#include "report/json_writer.h"
#include "report/model/event_list.h"
#include "report/model/view.h"

namespace tally::report {

// As docs/schemas/report.schema.json has it. `query` is from describe_query().
void write_json(Output& out, const View& view, std::string_view query);
void write_json(Output& out, const Profile& profile, const EventList& list, std::string_view query);
// The fields that every view has, into an open object. `shown` is what the filters left.
void write_summary_fields(JsonWriter& json, const Profile& profile, std::span<const Figure> shown);

void write_csv(Output& out, const View& view);
void write_csv(Output& out, const Profile& profile, const EventList& list);

// These two have room for one event: the first.
void write_folded(Output& out, const CallTree& tree);
void write_flame_graph(Output& out, const CallTree& tree, bool hanging);

// The tree's groups become the tags of samples.
void write_pprof(Output& out, const CallTree& tree);
// Both trees are by address, with no groups and no inline frames. The self costs are those of `instructions`, if given.
void write_callgrind(Output& out, const CallTree& paths, const CallTree* instructions);

// These two have a track for each thread and event.
void write_speedscope(Output& out, const Profile& profile, const EventList& list);
void write_firefox(Output& out, const Profile& profile, const EventList& list);

}  // namespace tally::report
