#include "pmu/probes/subject.h"

#include <csignal>

#include "core/error.h"
#include "core/files.h"
#include "core/process/names.h"
#include "core/suggest.h"
#include "core/text.h"

namespace tally::pmu::probes {
namespace {

// Takes what follows the last `separator` off the end of `text`.
std::optional<std::string_view> take_suffix(std::string_view& text, char separator) {
  const size_t at = text.rfind(separator);
  if (at == std::string_view::npos) return std::nullopt;
  const std::string_view suffix = trim(text.substr(at + 1));
  text = trim(text.substr(0, at));
  return suffix;
}

void parse_line(std::string_view text, Subject& subject) {
  const uint64_t line = parse_unsigned(take_suffix(text, ':').value_or(""), 10).value_or(0);
  if (line == 0 || line > UINT32_MAX || text.empty()) {
    throw Error(fmt::format("{} needs a file and a line number", subject.label), "write it as line:main.c:12");
  }
  subject.name = text;
  subject.number = static_cast<long>(line);
}

void parse_watch(std::string_view text, Subject& subject) {
  const auto malformed = [&] {
    return Error(fmt::format("{} names no variable or range of addresses", subject.label),
                 "write VAR, VAR.MEMBER, VAR[INDEX], VAR+OFFSET/LENGTH or 0xADDRESS/LENGTH");
  };
  const auto number = [&](std::string_view digits) {
    const auto value = parse_unsigned(digits);
    if (!value || *value > INT64_MAX) throw malformed();
    return *value;
  };
  if (const auto length = take_suffix(text, '/')) subject.length = number(*length);
  if (const auto offset = take_suffix(text, '+')) subject.offset = number(*offset);
  if (text.empty() || subject.length == 0U) throw malformed();
  if (std::isdigit(static_cast<unsigned char>(text.front())) == 0) {
    subject.name = text;
    return;
  }
  if (!subject.module.empty()) throw malformed();
  subject.offset += number(text);
  subject.length = subject.length.value_or(1);
}

long parse_syscall(std::string_view text) {
  if (const auto number = process::syscall_number(text)) return *number;
  throw Error(fmt::format("unknown system call '{}'", text),
              suggest(text, process::syscall_names(), "see 'man 2 syscalls', or give its number"));
}

long parse_signal(std::string_view text) {
  const auto number = process::signal_number(text);
  if (number == SIGKILL) {
    throw Error("SIGKILL cannot be counted: the kernel tells no tracer of it", "look for exit status 137 instead");
  }
  if (number) return *number;
  const std::string typed = to_upper(text);
  throw Error(fmt::format("unknown signal '{}'", text),
              suggest(typed.starts_with("SIG") ? typed : "SIG" + typed, process::signal_names(), "see 'kill -l'"));
}

}  // namespace

// "libz", "libz.so" and "libz.so.1" all name libz.so.1.2.13.
bool Subject::names_module(std::string_view path) const {
  if (module.find('/') != std::string::npos && path == module) return true;
  const std::string_view wanted = base_name(module);
  const std::string_view file = base_name(path);
  if (!file.starts_with(wanted)) return false;
  return file.size() == wanted.size() || file[wanted.size()] == '.' || file[wanted.size()] == '-';
}

Subject parse_subject(const events::Event& event, size_t index) {
  using Kind = Subject::Kind;
  Subject subject{.event = index, .kind = event.program->kind, .label = event.name};
  std::string_view text = event.program->subject;
  if (subject.kind == Kind::syscall) subject.number = parse_syscall(text);
  if (subject.kind == Kind::signal) subject.number = parse_signal(text);
  if (subject.kind != Kind::call && subject.kind != Kind::line && !subject.is_watch()) return subject;

  // A file's path may hold an '@' of its own.
  const bool qualified = subject.kind != Kind::line || text.find(':', text.rfind('@')) == std::string_view::npos;
  if (const auto module = qualified ? take_suffix(text, '@') : std::nullopt) {
    if (module->empty() || text.empty()) {
      throw Error(fmt::format("{} needs a name on each side of the '@'", subject.label),
                  "write it as call:malloc@libc");
    }
    subject.module = *module;
  }
  if (subject.kind == Kind::call) subject.name = text;
  if (subject.kind == Kind::line) parse_line(text, subject);
  if (subject.is_watch()) parse_watch(text, subject);
  return subject;
}

}  // namespace tally::pmu::probes
