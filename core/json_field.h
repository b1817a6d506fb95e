// Reading a JSON document that someone else wrote, with errors that name the field.
#pragma once

#include <cstdint>
#include <memory>
#include <span>
#include <string>
#include <vector>

#include "core/json_fwd.h"

namespace tally {

class JsonField {
 public:
  // The root of a document. Each error starts with `subject`, and has `remedy`.
  static JsonField parse(std::string_view text, std::string subject, std::string remedy = {});

  // A member that is absent, or whose parent is, reads as null.
  JsonField operator[](const std::string& key) const;
  // False for null.
  explicit operator bool() const;
  bool is_text() const;

  uint64_t count(uint64_t most = UINT64_MAX) const;
  std::string text() const;
  // Null counts as false, as an empty object or as an empty list.
  bool flag() const;
  std::vector<std::string> keys() const;
  std::vector<JsonField> elements() const;
  std::vector<std::string> texts() const;

  // Throws if the member "schema" is missing, or above `newest`.
  void check_schema(uint64_t newest) const;
  void check_keys(std::span<const std::string> known) const;
  // "SUBJECT: 'PATH' must be WANTED".
  [[noreturn]] void reject(std::string_view wanted) const;

 private:
  struct Document;
  JsonField(std::shared_ptr<const Document> document, const Json& value, std::string path);

  std::shared_ptr<const Document> document_;
  const Json* value_;
  std::string path_;
};

}  // namespace tally
