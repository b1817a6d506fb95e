// The punctuation of an event list: commas, braces and modifiers. It knows no names but the kinds of program event.
#pragma once

#include "events/event.h"

namespace tally::events {

inline constexpr size_t event_text_limit = 4096;

struct Modifiers {
  bool user = false;
  bool kernel = false;
  unsigned precise = 0;
  bool most_precise = false;
  bool pinned = false;

  bool operator==(const Modifiers&) const = default;
  bool chooses_mode() const { return user || kernel; }
};

// Letters such as "upp". Nothing if there are none, or others.
std::optional<Modifiers> parse_modifiers(std::string_view letters);
// Takes them off the end of "cycles:u:pp" or "cpu/event=1/u".
Modifiers strip_modifiers(std::string_view& text);
// "cycles" and "u" give "cycles:u".
std::string with_modifiers(std::string_view text, std::string_view letters);

// Nothing if `text` does not start with "call:" or the like.
std::optional<ProgramEvent> parse_program_event(std::string_view text);
std::string_view to_string(ProgramEvent::Kind kind);

struct ListedEvent {
  std::string text;
  int group = 0;  // from 1, in order of their braces

  bool operator==(const ListedEvent&) const = default;
};

// Splits "a,{b,c}:u,cpu/x=1,y=2/,call:f(int, int)" at the commas between events. A group's modifiers pass to its
// members. Throws if the list is malformed.
std::vector<ListedEvent> split_event_list(std::string_view list);

}  // namespace tally::events
