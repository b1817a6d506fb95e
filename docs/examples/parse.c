// Has a bug: a name of more than eight letters overwrites the pointer after it, and the program crashes later.
#include <stdio.h>

int seen;
struct {
  char name[8];
  int* count;
} entry = {"", &seen};

void read_name(const char* name) {
  for (int i = 0; name[i]; i++) entry.name[i] = name[i];
}

int main(int argc, char** argv) {
  if (argc > 1) read_name(argv[1]);
  return *entry.count;
}
