# Hot methods, garbage with compaction, fibers, threads, signals, a stack overflow and a child process.

def check(name, got, expected)
  raise "#{name} gave #{got}, not #{expected}" unless got == expected
  puts "--- PASS: #{name}"
end

def fibonacci(n) = n < 2 ? n : fibonacci(n - 1) + fibonacci(n - 2)

$stdout.sync = true
check "calls", fibonacci(25), 75_025

words = (1..30_000).to_h { |n| ["word #{n}", n] }
GC.compact
check "garbage", words.sum { |word, n| word.end_with?("0") ? n : 0 }, 10 * 3000 * 3001 / 2

squares = Fiber.new { (1..).each { |n| Fiber.yield n * n } }
check "fibers", Array.new(1000) { squares.resume }.sum, 1000 * 1001 * 2001 / 6

queue = SizedQueue.new(16)
threads = Array.new(4) { Thread.new { Array.new(250) { queue.pop }.sum } }
(1..1000).each { |n| queue << n }
check "threads", threads.sum(&:value), 1000 * 1001 / 2

caught = Queue.new
trap("USR1") { |number| caught << number }
Process.kill("USR1", Process.pid)
check "signal", caught.pop, Signal.list["USR1"]

def recurse = recurse + 1
overflowed = begin
  recurse
rescue SystemStackError
  true
end
check "stack-overflow", overflowed, true

check "fork", Process.wait2(fork { exit!(fibonacci(10)) })[1].exitstatus, 55
