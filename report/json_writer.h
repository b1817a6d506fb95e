#pragma once

#include <concepts>
#include <optional>

#include "report/output.h"

namespace tally::report {

// Writes JSON as it goes. A report may have millions of rows, which would take gigabytes as a document.
class JsonWriter {
 public:
  // The members of the outer `open_levels` containers get a line each.
  explicit JsonWriter(Output& out, int open_levels = 0) : out_(out), open_levels_(open_levels) {}

  template <std::invocable Body>
  void object(const Body& body) {
    open("{");
    body();
    close("}");
  }
  template <std::invocable Body>
  void array(const Body& body) {
    open("[");
    body();
    close("]");
  }
  template <typename Range, typename Body>
  void array(const Range& range, const Body& body) {
    array([&] {
      for (const auto& item : range) body(item);
    });
  }
  template <typename Range>
  void values(const Range& range) {
    array(range, [&](const auto& item) { value(item); });
  }

  JsonWriter& key(std::string_view name);
  template <typename Value>
  void field(std::string_view name, const Value& given) {
    key(name).value(given);
  }

  // Bytes that are not UTF-8 become the text "\xNN".
  void value(std::string_view text);
  // To the nearest millionth.
  void value(double number);
  template <std::integral Number>
  void value(Number number) {
    separate();
    out_.print("{}", number);
  }
  template <typename Value>
  void value(const std::optional<Value>& maybe) {
    maybe ? value(*maybe) : raw("null");
  }
  // `json` is a whole value.
  void raw(std::string_view json);

 private:
  void separate();
  void new_line();
  void open(std::string_view bracket);
  void close(std::string_view bracket);

  Output& out_;
  int open_levels_;
  int level_ = 0;
  bool is_first_ = true;
  bool after_key_ = false;
};

}  // namespace tally::report
