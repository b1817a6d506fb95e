// Reports for a person at a terminal.
#pragma once

#include "core/terminal.h"
#include "report/model/event_list.h"
#include "report/model/view.h"
#include "report/output.h"

namespace tally::report {

// How figures are shown. `automatic` is a percentage beside the amount in the event's own unit.
enum class ShownUnit : uint8_t { automatic, percent, count, time };

struct TextStyle {
  ShownUnit unit = ShownUnit::automatic;
  Palette palette;
};

// The command, and each event's engine, quality, total and losses. `shown` is what the filters left.
void write_heading(Output& out, const Profile& profile, std::span<const Figure> shown, std::string_view query,
                   const TextStyle& style);
void write_text(Output& out, const View& view, const TextStyle& style);
void write_text(Output& out, const Profile& profile, const EventList& list, const TextStyle& style);

// "1.25 s" or "4,000,005".
std::string format_amount(uint64_t value, trace::Unit unit);
// Never rounds a part to nothing, or to everything.
std::string format_percent(uint64_t part, uint64_t whole);
// The program and its arguments, as they would be typed.
std::string format_command(const trace::Header& header);

}  // namespace tally::report
