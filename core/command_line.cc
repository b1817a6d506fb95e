#include "core/command_line.h"

#include <algorithm>
#include <optional>
#include <utility>

#include "core/error.h"
#include "core/escape.h"
#include "core/text.h"

namespace tally {
namespace {

bool is_among(char c, std::string_view set) { return set.find(c) != std::string_view::npos; }

// Nothing if the text needs a shell.
std::optional<std::vector<std::string>> plain_words(std::string_view text) {
  std::vector<std::string> words;
  bool in_word = false;
  char quote = 0;
  for (size_t i = 0; i < text.size(); ++i) {
    const char c = text[i];
    if (quote == 0 && is_among(c, " \t")) {
      in_word = false;
      continue;
    }
    const bool is_special = quote == 0 && (is_among(c, "|&;<>()*?[\n") || (!in_word && is_among(c, "~#")) ||
                                           (c == '=' && in_word && words.size() == 1));
    if (is_special || (quote != '\'' && (is_among(c, "$`") || text.substr(i, 2) == "\\\n"))) return std::nullopt;
    if (!std::exchange(in_word, true)) words.emplace_back();

    const bool escapes =
        c == '\\' && i + 1 < text.size() && (quote == 0 || (quote == '"' && is_among(text[i + 1], "$`\"\\")));
    if (quote == 0 ? is_among(c, "'\"") : c == quote) {
      quote = quote == 0 ? c : '\0';
    } else {
      words.back() += escapes ? text[++i] : c;
    }
  }
  if (quote != 0) throw Error(fmt::format("the command has a {} that is not closed", quote), "close it, or remove it");
  return words;
}

}  // namespace

std::vector<std::string> split_command_line(std::string_view text) {
  text = trim(text);
  return plain_words(text).value_or(std::vector<std::string>{"sh", "-c", std::string(text)});
}

std::string join_command_line(const std::vector<std::string>& words) {
  std::vector<std::string> quoted(words.size());
  std::ranges::transform(words, quoted.begin(), quote_shell);
  return join(quoted, " ");
}

}  // namespace tally
