// Calls sell() 1,000 times: 700 times from web_orders() and 300 from phone_orders(). Each call writes to `stock`.
#include <stdio.h>
#include <stdlib.h>

long stock = 5000;
void* receipts[300];

long sell(int item, int count) {
  stock -= count;
  return stock;
}

void web_orders(void) {
  for (int item = 0; item < 700; item++) sell(item, 1 + item % 5);
}

void phone_orders(void) {
  for (int item = 0; item < 300; item++) {
    sell(item, 2);
    receipts[item] = malloc(100);
  }
}

int main(void) {
  web_orders();
  phone_orders();
  printf("%ld left\n", stock);
}
