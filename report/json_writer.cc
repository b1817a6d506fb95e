#include "report/json_writer.h"

#include <algorithm>
#include <cmath>
#include <utility>

#include "core/escape.h"

namespace tally::report {
namespace {

bool is_ascii(char c) { return static_cast<unsigned char>(c) < 0x80; }
bool needs_no_escape(char c) { return is_ascii(c) && c >= ' ' && c != '"' && c != '\\' && c != '\x7f'; }

}  // namespace

JsonWriter& JsonWriter::key(std::string_view name) {
  value(name);
  out_ << (level_ <= open_levels_ ? ": " : ":");
  after_key_ = true;
  return *this;
}

void JsonWriter::value(std::string_view text) {
  separate();
  out_ << "\"";
  while (!text.empty()) {
    size_t length = std::ranges::find_if_not(text, needs_no_escape) - text.begin();
    if (length != 0) {
      out_ << text.substr(0, length);
    } else if (is_ascii(text[0])) {
      length = 1;
      text[0] == '"' || text[0] == '\\' ? out_.print("\\{}", text[0]) : out_.print("\\u{:04x}", int{text[0]});
    } else {
      length = std::ranges::find_if(text, is_ascii) - text.begin();
      for (const char c : printable(text.substr(0, length))) out_ << (c == '\\' ? "\\\\" : std::string_view(&c, 1));
    }
    text.remove_prefix(length);
  }
  out_ << "\"";
}

void JsonWriter::value(double number) {
  separate();
  out_.print("{}", std::round(number * 1e6) / 1e6);
}

void JsonWriter::raw(std::string_view json) {
  separate();
  out_ << json;
}

void JsonWriter::separate() {
  if (std::exchange(after_key_, false) || level_ == 0) return;
  if (!std::exchange(is_first_, false)) out_ << ",";
  if (level_ <= open_levels_) new_line();
}

void JsonWriter::new_line() { out_.print("\n{:{}}", "", 2 * level_); }

void JsonWriter::open(std::string_view bracket) {
  separate();
  out_ << bracket;
  ++level_;
  is_first_ = true;
}

void JsonWriter::close(std::string_view bracket) {
  if (level_-- <= open_levels_ && !is_first_) new_line();
  out_ << bracket << (level_ == 0 ? "\n" : "");
  is_first_ = false;
}

}  // namespace tally::report
