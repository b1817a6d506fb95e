#include "core/json_field.h"

#include <algorithm>

#include "core/error.h"
#include "core/json.h"
#include "core/suggest.h"
#include "core/text.h"

namespace tally {

struct JsonField::Document {
  Json root;
  std::string subject;
  std::string remedy;
};

JsonField::JsonField(std::shared_ptr<const Document> document, const Json& value, std::string path)
    : document_(std::move(document)), value_(&value), path_(std::move(path)) {}

JsonField JsonField::parse(std::string_view text, std::string subject, std::string remedy) {
  const auto document = std::make_shared<Document>();
  try {
    document->root = parse_json(text, subject);
  } catch (const Error& error) {
    throw Error(error.what(), remedy.empty() ? error.remedy() : remedy);
  }
  document->subject = std::move(subject);
  document->remedy = std::move(remedy);
  return {document, document->root, ""};
}

JsonField JsonField::operator[](const std::string& key) const {
  static const Json absent;
  if (!value_->is_object() && !value_->is_null()) reject("an object");
  const auto found = value_->find(key);
  return {document_, found == value_->end() ? absent : *found, path_.empty() ? key : path_ + "." + key};
}

JsonField::operator bool() const { return !value_->is_null(); }
bool JsonField::is_text() const { return value_->is_string(); }

uint64_t JsonField::count(uint64_t most) const {
  if (value_->is_number_unsigned() && value_->get<uint64_t>() <= most) return value_->get<uint64_t>();
  reject(most == UINT64_MAX ? "a whole number" : fmt::format("a whole number from 0 to {}", most));
}

std::string JsonField::text() const {
  if (!is_text()) reject("a string");
  return value_->get<std::string>();
}

bool JsonField::flag() const {
  if (!value_->is_boolean() && !value_->is_null()) reject("true or false");
  return value_->is_boolean() && value_->get<bool>();
}

std::vector<std::string> JsonField::keys() const {
  if (!value_->is_object() && !value_->is_null()) reject("an object");
  std::vector<std::string> keys;
  for (const auto& item : value_->items()) keys.push_back(item.key());
  return keys;
}

std::vector<JsonField> JsonField::elements() const {
  if (!value_->is_array() && !value_->is_null()) reject("a list");
  std::vector<JsonField> elements;
  for (const Json& element : *value_) {
    elements.push_back({document_, element, fmt::format("{}[{}]", path_, elements.size())});
  }
  return elements;
}

std::vector<std::string> JsonField::texts() const {
  std::vector<std::string> texts;
  for (const JsonField& element : elements()) texts.push_back(element.text());
  return texts;
}

void JsonField::check_schema(uint64_t newest) const {
  const uint64_t schema = (*this)["schema"].count();
  if (schema <= newest) return;
  throw Error(fmt::format("{} has schema {}, and this Tally reads up to {}", document_->subject, schema, newest),
              "upgrade Tally");
}

void JsonField::check_keys(std::span<const std::string> known) const {
  for (const std::string& key : keys()) {
    if (std::ranges::count(known, key) != 0) continue;
    throw Error(fmt::format("{}: '{}' is not a known key", document_->subject, (*this)[key].path_),
                suggest(key, known, known.empty() ? "send none" : "the keys are: " + join(known, ", ")));
  }
}

void JsonField::reject(std::string_view wanted) const {
  const std::string field = path_.empty() ? "" : ": '" + path_ + "'";
  throw Error(fmt::format("{}{} must be {}", document_->subject, field, wanted), document_->remedy);
}

}  // namespace tally
