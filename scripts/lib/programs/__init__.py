"""Runs outside suites and programs natively and under Tally, and compares the outcomes. See docs/real-programs.md."""
