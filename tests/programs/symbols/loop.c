// divide() runs its loop 1,000 times, in 10 calls from main() and other().
#define KEEP __attribute__((noipa))

volatile int sink = 7;

KEEP int divide(int turns) {
  int sum = 0;
  do {
    sum += 1000 / sink;  // divide
  } while (--turns != 0);
  return sum;
}

KEEP void other(void) { sink = divide(100) > 0; }

KEEP void never(void) { sink = 3; }

int main(int argc, char** argv) {
  (void)argv;
  for (int i = 0; i < 7; ++i) divide(100);  // main
  for (int i = 0; i < 3; ++i) other();
  if (argc > 1) never();
  return 0;
}
