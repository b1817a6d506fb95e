// Calls, small objects and a quicksort, all in the CPU's caches, so that nearly all the time goes to generated code.
function fibonacci(n) {
  return n < 2 ? n : fibonacci(n - 1) + fibonacci(n - 2);
}

class Vector {
  constructor(x, y) {
    this.x = x;
    this.y = y;
  }

  plus(other) {
    return new Vector(this.x + other.x, this.y + other.y);
  }
}

function sort(numbers, first, last) {
  if (first >= last) return;
  const pivot = numbers[(first + last) >> 1];
  let left = first;
  let right = last;
  while (left <= right) {
    while (numbers[left] < pivot) left++;
    while (numbers[right] > pivot) right--;
    if (left > right) break;
    const moved = numbers[left];
    numbers[left++] = numbers[right];
    numbers[right--] = moved;
  }
  sort(numbers, first, right);
  sort(numbers, left, last);
}

let place = new Vector(0, 0);
for (let step = 0; step < 30_000_000; step++) place = place.plus(new Vector(step & 3, 1));

let state = 1;
let medians = 0;
for (let round = 0; round < 100; round++) {
  const numbers = [];
  while (numbers.length < 20_000) numbers.push((state = (state * 75 + 74) % 65537));
  sort(numbers, 0, numbers.length - 1);
  medians += numbers[numbers.length / 2];
}
console.log(fibonacci(35), place.x, medians);
