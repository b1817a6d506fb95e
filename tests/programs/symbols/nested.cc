// Inlined functions that begin with a call to another of the same name.
volatile long sink;

inline void store(long value) { sink = value; }

// 10 calls, and 10 of the overload.
inline void store(int value) {
  store(long{value});
  sink = 0;
}

// Two are destroyed, by the variant that also frees the memory. It passes the call on to the ordinary one.
struct Outer {
  virtual ~Outer() { sink = 1; }
};

[[gnu::noipa]] void destroy(Outer* unknown) { delete unknown; }

int main(int argc, char** /*argv*/) {
  for (int i = 0; i < 10 * argc; ++i) store(static_cast<int>(sink) + i);
  destroy(new Outer);
  delete new Outer;
}
