// Indexes made-up lines by their words, and ranks the words. WordIndex.java does the same.
let state = 1;

function word() {
  state = (state * 48271) % 2147483647;
  return (state % (1 + (state % 20000))).toString(36);
}

let sum = 0;
for (let round = 0; round < 20; round++) {
  const index = new Map();
  for (let number = 0; number < 50000; number++) {
    const line = [word(), word(), word(), word(), word(), word()].join(" ");
    for (const each of line.toUpperCase().split(" ")) {
      if (!index.has(each)) index.set(each, []);
      index.get(each).push(number);
    }
  }
  const sizes = [...index.values()].map((lines) => lines.length).sort((a, b) => b - a);
  sum += sizes.slice(0, 100).reduce((a, b) => a + b);
}
console.log(sum);
