// C++ names of every common kind, and functions that are inlined two deep. Comments name the lines that tests use.
#include <cstdio>
#include <string>

#define KEEP __attribute__((noinline))

volatile int sink;
int table[8] = {0x11223344, 2, 3, 4, 5, 6, 7, 8};
char zeroed[100];
thread_local int per_thread = 5;

namespace geometry {

inline __attribute__((always_inline)) void inner(int value) {
  sink = value;  // inner
}

inline __attribute__((always_inline)) void middle(int value) {
  sink = value + 1;
  inner(value * 3);  // middle
  sink = value + 2;
}

template <typename T>
struct Box {
  T value;
  KEEP T get() const {
    sink = 1;
    return value;
  }
  KEEP Box& operator+=(T more) {
    value += more;
    return *this;
  }
};

KEEP void scale(int by) { sink = sink * by; }
KEEP void scale(double by) { sink = static_cast<int>(sink * by); }
KEEP void label(const std::string& text) { sink = static_cast<int>(text.size()); }

KEEP void outer(int value) {
  middle(value);  // outer
  sink = 0;
}

}  // namespace geometry

namespace {

// GCC makes a clone of this for its constant argument.
KEEP int hidden(int value, int unused) {
  (void)unused;
  return sink + value;
}

}  // namespace

int main(int argc, char**) {
  geometry::Box<int> whole{argc};
  geometry::Box<double> real{1.5};
  for (int i = 0; i < 5 * argc; ++i) geometry::outer(i);
  for (int i = 0; i < 2 * argc; ++i) geometry::middle(i);
  for (int i = 0; i < 3 * argc; ++i) geometry::scale(i);
  geometry::scale(real.get());
  whole += whole.get() + hidden(7, argc);
  geometry::label("box");
  std::printf("%d\n", whole.value + table[argc] + zeroed[argc] + per_thread);
}
