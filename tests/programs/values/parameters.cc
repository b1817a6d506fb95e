// Each function is called once, with `first` = -1 and `last` = 9, around parameters of many kinds.
#include <cstdarg>
#include <string_view>

#define KEPT __attribute__((noipa))

struct Pair {
  long a, b;
};
struct Floats {
  double x, y;
};
struct Mixed {
  double x;
  int n;
};
struct Large {
  long words[4];
};
struct Owner {
  ~Owner();
  long a, b;
};
enum class Colour : unsigned char { red = 200 };

volatile long sink;
KEPT Owner::~Owner() { sink = a; }

KEPT int narrow(signed char first, bool flag, Colour colour, short last) {
  sink = first - flag + int(colour) - last - 200;
  return sink;
}
KEPT void floats(int first, double ratio, Floats point, int last) { sink = first + ratio + point.y + last; }
KEPT void pairs(int first, Pair pair, Mixed mixed, int last) { sink = first + pair.b + mixed.n + last; }
KEPT void large(int first, Large block, Owner owner, int last) { sink = first + block.words[3] + owner.b + last; }
KEPT void text(int first, std::string_view view, int last) { sink = first + view.size() + last; }
KEPT Large returns_large(int first, int last) { return {{first + sink, last}}; }
KEPT double returns_double(int first, int last) { return sink + first + last; }
KEPT void variadic(int first, int last, ...) { sink = first + last; }

// GCC drops the first two parameters from its copy of this one.
static __attribute__((noinline)) void cloned(int first, int unused, long last) { sink = first * last; }
static inline __attribute__((always_inline)) void inlined(int first, int last) { sink = first * last; }

int main(int argc, char**) {
  const int last = 8 + argc;
  narrow(-1, true, Colour::red, last);
  floats(-1, 0.5, {1, 2}, last);
  pairs(-1, {3, 4}, {5, 6}, last);
  large(-1, {{1, 2, 3, 4}}, {7, 8}, last);
  text(-1, "abc", last);
  returns_large(-1, last);
  returns_double(-1, last);
  variadic(-1, last, 77L);
  cloned(-1, argc, last);
  inlined(-1, last);
}
