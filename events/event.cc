#include "events/event.h"

#include <fmt/core.h>

#include "core/text.h"

namespace tally::events {
namespace {

std::string describe_encoding(const Encoding& encoding) {
  std::string text = fmt::format("type={} config={:#x}", encoding.type, encoding.config);
  if (encoding.config1 != 0) text += fmt::format(" config1={:#x}", encoding.config1);
  if (encoding.config2 != 0) text += fmt::format(" config2={:#x}", encoding.config2);
  if (encoding.precise != 0) text += fmt::format(" precise={}{}", encoding.precise, encoding.most_precise ? "+" : "");
  if (!encoding.unfiltered && !encoding.kernel_if_allowed && encoding.user != encoding.kernel) {
    text += encoding.user ? " user" : " kernel";
  }
  return text;
}

}  // namespace

std::string describe_encodings(const Event& event) {
  std::vector<std::string> parts;
  parts.reserve(event.encodings.size());
  for (const Encoding& encoding : event.encodings) parts.push_back(describe_encoding(encoding));
  std::string text = join(parts, " + ");
  for (const Encoding& encoding : event.subtracted) text += " - " + describe_encoding(encoding);
  return text;
}

}  // namespace tally::events
