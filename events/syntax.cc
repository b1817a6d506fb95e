#include "events/syntax.h"

#include <algorithm>
#include <array>

#include "core/error.h"
#include "core/text.h"
#include "events/breakpoint_events.h"

namespace tally::events {
namespace {

// In the order of ProgramEvent::Kind.
constexpr auto kind_names = std::to_array<std::string_view>(
    {"call", "line", "write", "access", "syscall", "signal", "page-faults", "allocations", "allocated-bytes"});

// The length of a C++ operator's name at the start of `text`, whose brackets and comma pair with nothing.
size_t operator_length(std::string_view text) {
  constexpr std::string_view word = "operator";
  if (!text.starts_with(word)) return 0;
  const std::string_view rest = text.substr(word.size());
  for (const std::string_view symbol : {"<=>", "<<", ">>", "->", "<", ">", ",("}) {
    if (rest.starts_with(symbol)) return word.size() + (symbol == ",(" ? 1 : symbol.size());
  }
  return 0;
}

// A subject may be a C++ name, with commas inside brackets of any kind.
size_t program_event_length(std::string_view text) {
  int depth = 0;
  for (size_t i = 0; i < text.size(); ++i) {
    if (const size_t length = operator_length(text.substr(i))) {
      i += length - 1;
    } else if (std::string_view("(<[{").find(text[i]) != std::string_view::npos) {
      ++depth;
    } else if (depth == 0 && (text[i] == ',' || text[i] == '}')) {
      return i;
    } else if (depth > 0 && std::string_view(")>]}").find(text[i]) != std::string_view::npos) {
      --depth;
    }
  }
  return text.size();
}

size_t event_length(std::string_view text) {
  if (parse_program_event(text)) return program_event_length(text);
  if (is_breakpoint_name(text)) return std::min(text.size(), text.find_first_of(",{}"));
  bool in_terms = false;
  for (size_t i = 0; i < text.size(); ++i) {
    if (text[i] == '/') in_terms = !in_terms;
    if (!in_terms && (text[i] == ',' || text[i] == '{' || text[i] == '}')) return i;
  }
  return text.size();
}

class ListSplitter {
 public:
  explicit ListSplitter(std::string_view list) : list_(list), rest_(list) {}

  std::vector<ListedEvent> split() {
    do {
      if (accept('{')) {
        take_group();
      } else {
        take_event(0);
      }
    } while (accept(','));
    if (!rest_.empty()) fail(fmt::format("has a stray '{}'", rest_.front()));
    return std::move(events_);
  }

 private:
  [[noreturn]] void fail(std::string_view problem) const {
    throw Error(fmt::format("the event list '{:.200}' {}", list_, problem),
                "separate events with commas, and write a group as {a,b}");
  }

  bool accept(char wanted) {
    rest_ = trim(rest_);
    if (!rest_.starts_with(wanted)) return false;
    rest_.remove_prefix(1);
    return true;
  }

  std::string_view take_text() {
    rest_ = trim(rest_);
    const std::string_view text = rest_.substr(0, event_length(rest_));
    rest_.remove_prefix(text.size());
    return trim(text);
  }

  void take_event(int group) {
    const std::string_view text = take_text();
    if (text.empty()) fail(rest_.starts_with('{') ? "has a group inside a group" : "has an empty name");
    if (text.size() > event_text_limit) fail(fmt::format("has a name of over {} bytes", event_text_limit));
    events_.push_back({std::string(text), group});
  }

  void take_group() {
    const size_t first = events_.size();
    ++groups_;
    do {
      take_event(groups_);
    } while (accept(','));
    if (!accept('}')) fail("has a '{' with no '}'");
    if (!accept(':')) return;
    const std::string_view letters = take_text();
    if (!parse_modifiers(letters)) fail(fmt::format("has '{}' where a group's modifiers belong", letters));
    for (size_t i = first; i < events_.size(); ++i) events_[i].text = with_modifiers(events_[i].text, letters);
  }

  std::string_view list_;
  std::string_view rest_;
  std::vector<ListedEvent> events_;
  int groups_ = 0;
};

}  // namespace

std::optional<Modifiers> parse_modifiers(std::string_view letters) {
  Modifiers modifiers;
  for (const char letter : letters) {
    switch (letter) {
      case 'u':
      case 'U': modifiers.user = true; break;
      case 'k':
      case 'K': modifiers.kernel = true; break;
      case 'p': ++modifiers.precise; break;
      case 'P': modifiers.most_precise = true; break;
      case 'D': modifiers.pinned = true; break;
      default: return std::nullopt;
    }
  }
  if (letters.empty() || modifiers.precise > 3) return std::nullopt;
  return modifiers;
}

Modifiers strip_modifiers(std::string_view& text) {
  std::string letters;
  while (!text.ends_with('/')) {
    const size_t mark = text.find_last_of(":/");
    if (mark == std::string_view::npos || mark + 1 == text.size()) break;
    const std::string more = letters + std::string(text.substr(mark + 1));
    if (!parse_modifiers(more)) break;
    letters = more;
    text = text.substr(0, text[mark] == '/' ? mark + 1 : mark);
  }
  return parse_modifiers(letters).value_or(Modifiers{});
}

std::string with_modifiers(std::string_view text, std::string_view letters) {
  return fmt::format("{}{}{}", text, text.ends_with('/') ? "" : ":", letters);
}

std::optional<ProgramEvent> parse_program_event(std::string_view text) {
  const size_t colon = text.find(':');
  if (colon == std::string_view::npos) return std::nullopt;
  const auto* found = std::ranges::find(kind_names, to_lower(text.substr(0, colon)));
  const auto kind = static_cast<ProgramEvent::Kind>(found - kind_names.begin());
  if (found == kind_names.end() || kind >= ProgramEvent::page_fault) return std::nullopt;
  const std::string_view subject = trim(text.substr(colon + 1));
  // The kernel has tracepoints named signal:signal_deliver and signal:signal_generate.
  if (kind == ProgramEvent::signal && subject.starts_with("signal_")) return std::nullopt;
  return ProgramEvent{kind, std::string(subject)};
}

std::string_view to_string(ProgramEvent::Kind kind) { return kind_names.at(kind); }

std::vector<ListedEvent> split_event_list(std::string_view list) { return ListSplitter(list).split(); }

}  // namespace tally::events
