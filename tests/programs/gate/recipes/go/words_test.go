package words

import (
	"strings"
	"testing"
)

func Count(text string) int {
	counts := map[string]int{}
	for _, word := range strings.Fields(text) {
		// added: word = strings.ToLower(word)
		counts[word]++
	}
	return len(counts)
}

func BenchmarkCount(b *testing.B) {
	text := strings.Repeat("one two three ", 100)
	for i := 0; i < b.N; i++ {
		Count(text)
	}
}
