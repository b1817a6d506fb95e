// Names from traced programs are arbitrary bytes. These functions keep them plain text in each kind of output.
#pragma once

#include <string>

namespace tally {

// Valid UTF-8 on one line: control characters, direction overrides and stray bytes become "\xNN".
std::string printable(std::string_view text);
// printable(), and safe in the text and the quoted attributes of XML and HTML.
std::string escape_markup(std::string_view text);
// printable(), and safe in Markdown prose and table cells.
std::string escape_markdown(std::string_view text);
// One CSV field, which a spreadsheet will not take for a formula.
std::string escape_csv(std::string_view text);
// One word, as it would be typed to a POSIX shell.
std::string quote_shell(std::string_view word);

}  // namespace tally
