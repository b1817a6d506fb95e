#include "core/symbols/names.h"

#include <doctest/doctest.h>

#include <random>

using namespace tally::symbols;

namespace {

constexpr std::string_view box_get = "_ZNK2ns3BoxIiE3getEi";  // ns::Box<int>::get(int) const
constexpr std::string_view takes_string = "_Z5labelRKNSt7__cxx1112basic_stringIcSt11char_traitsIcESaIcEEE";

bool means(std::string_view typed, std::string_view symbol) { return NamePattern(typed).matches_symbol(symbol); }

}  // namespace

TEST_CASE("a function can be named with any of its scopes, arguments and parameters") {
  for (const char* typed : {"get", "Box::get", "ns::Box::get", "::ns::Box::get", "Box<int>::get", "get(int)",
                            "ns::Box< int >::get( int ) const", "int ns::Box<int>::get(int)", "_ZNK2ns3BoxIiE3getEi"}) {
    CHECK_MESSAGE(means(typed, box_get), std::string(typed));
  }
  for (const char* typed : {"et", "Get", "Box", "ox::get", "::get", "ns::get", "Box<long>::get", "get()", ""}) {
    CHECK_MESSAGE(!means(typed, box_get), std::string(typed));
  }
}

TEST_CASE("types are matched as people write them") {
  CHECK(means("label(const std::string&)", takes_string));
  CHECK(means("label(std::string const &)", takes_string));
  CHECK(!means("label(std::string)", takes_string));
  CHECK(function_name(takes_string) == "label(std::string const&)");
  for (const char* typed : {"std::string::reserve", "std::basic_string<char>::reserve(size_t)"}) {
    CHECK(means(typed, "_ZNSt7__cxx1112basic_stringIcSt11char_traitsIcESaIcEE7reserveEm"));
  }
  CHECK(means("operator new(size_t)", "_Znwm"));
  CHECK(!means("operator new", "_Znam"));
  CHECK(means("operator new[]", "_Znam"));
  CHECK(means("Box::operator<<", "_ZN3BoxlsEi"));
  CHECK(!means("Box::operator<", "_ZN3BoxlsEi"));
  CHECK(means("Box::operator()", "_ZN3BoxclEv"));
  CHECK(means("~Box", "_ZN3BoxD2Ev"));
  CHECK(!means("Box", "_ZN3BoxD2Ev"));
  CHECK(means("::hidden", "_ZN12_GLOBAL__N_16hiddenEi"));
}

TEST_CASE("clones take the name of their function, and thunks are not it") {
  CHECK(function_name("parse.isra.0.cold") == "parse");
  CHECK(function_name("_Z4workii.constprop.12") == "work(int, int)");
  CHECK(function_name("_Z3maxIiET_S0_S0_") == "max<int>(int, int)");
  CHECK(function_name("_Znwm@plt") == "operator new(unsigned long)@plt");
  CHECK(function_name("main.main") == "main.main");
  CHECK(means("parse", "parse.part.0"));
  CHECK(!means("Box::get", "_ZThn8_N3Box3getEv"));
  CHECK(plain_name("ns::Box<std::pair<int, int> >::get(int) const") == "ns::Box::get");
}

TEST_CASE("Rust's two manglings lose their hashes") {
  CHECK(demangle("_ZN4core3fmt5write17h0123456789abcdefE") == "core::fmt::write");
  CHECK(demangle("_RNvNtCs1234_7mycrate3foo3bar") == "mycrate::foo::bar");
  CHECK(NamePattern("Square::area").matches_demangled("<shapes::Square as shapes::Shape>::area"));
}

TEST_CASE("any text is a pattern that matches itself") {
  constexpr std::string_view pieces[] = {"::", "<", ">", "(", ")",    "[",  "]",  "{",  "}", "operator", "const ", " ",
                                         "a",  "~", "*", ",", " as ", "->", "_Z", "_R", "N", "3",        "."};
  std::mt19937 random(1);
  for (int round = 0; round < 5000; ++round) {
    std::string text = "x";
    for (auto count = random() % 10; count > 0; --count) {
      text.insert(random() % 2 == 0 ? 0 : text.size(), pieces[random() % std::size(pieces)]);
    }
    if (text.front() == ' ' || text.back() == ' ') continue;
    REQUIRE(NamePattern(text).matches_symbol(text));
    REQUIRE(!NamePattern(text).matches_demangled("ns::other(int)"));
    REQUIRE(plain_name(text).size() <= 2 * text.size());
  }
}
