// clang-tidy reads this before each C++ file, and so does Clang when it builds the fuzzers.
//
// Cap'n Proto 0.9 relies on C++20 to reverse these two operators, which newer Clang no longer does for them (P2468).
#pragma once

#if defined(__cplusplus) && __has_include(<kj/string.h>)
namespace kj {
class StringPtr;
bool operator==(const char* text, const StringPtr& string);
bool operator!=(const char* text, const StringPtr& string);
}  // namespace kj
#endif
