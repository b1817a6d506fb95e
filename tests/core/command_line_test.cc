#include "core/command_line.h"

#include <doctest/doctest.h>

#include <random>

#include "core/error.h"

namespace tally {
namespace {

using Words = std::vector<std::string>;

TEST_CASE("a command is split as a shell would split it") {
  CHECK(split_command_line(R"( './my prog'  a\ b "c \"d\" \e" '' --x=1 )") ==
        Words{"./my prog", "a b", R"(c "d" \e)", "", "--x=1"});
  CHECK(split_command_line(" ").empty());
  CHECK_THROWS_AS(split_command_line("echo 'a"), Error);
}

TEST_CASE("a command that needs a shell gets one") {
  for (const char* text : {"a | b", "a >out", "a \"$HOME\"", "a *.c", "X=1 a", "a ~/b", "a\nb", "a && b"}) {
    CHECK(split_command_line(text) == Words{"sh", "-c", text});
  }
}

TEST_CASE("any words survive joining and splitting") {
  std::mt19937 random(3);
  const std::string letters = "ab '\"\\$|*=#~\n\t";
  for (int round = 0; round < 500; ++round) {
    Words words = {"program"};
    for (auto i = random() % 4; i > 0; --i) {
      std::string& word = words.emplace_back(random() % 5, ' ');
      for (char& c : word) c = letters[random() % letters.size()];
    }
    CHECK(split_command_line(join_command_line(words)) == words);
  }
}

}  // namespace
}  // namespace tally
