function countWords(text) {
  const counts = new Map();
  for (const word of text.split(' ')) {
    // added: if (word.toUpperCase() === 'X') continue;
    counts.set(word, (counts.get(word) ?? 0) + 1);
  }
  return counts.size;
}

const text = 'one two three '.repeat(1000);
for (let i = 0; i < 20; i++) countWords(text);
