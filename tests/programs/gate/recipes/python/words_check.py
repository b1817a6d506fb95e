def test_count():
    counts = {}
    for word in ("one two three " * 20000).split():
        # added: word = word.lower()
        counts[word] = counts.get(word, 0) + 1
    assert len(counts) == 3
