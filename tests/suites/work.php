<?php
// Hot loops, compiled regular expressions, fibers, cycles of garbage, a signal and a child process.

function check($name, $got, $expected) {
    if ($got !== $expected) throw new Error("$name gave $got, not $expected");
    echo "--- PASS: $name\n";
}

function countPrimes($limit) {
    $composite = array_fill(0, $limit, false);
    $count = 0;
    for ($n = 2; $n < $limit; $n++) {
        if ($composite[$n]) continue;
        $count++;
        for ($multiple = 2 * $n; $multiple < $limit; $multiple += $n) $composite[$multiple] = true;
    }
    return $count;
}

check("primes", countPrimes(1000000), 78498);
check("regexp", preg_match_all('/\b\d*7\b/', implode(" ", range(1, 20000))), 2000);

$fiber = new Fiber(function () { for ($n = 1;; $n++) Fiber::suspend($n); });
for ($sum = $fiber->start(), $i = 1; $i < 1000; $i++) $sum += $fiber->resume();
check("fibers", $sum, 500500);

for ($i = 0; $i < 1000; $i++) {
    $cycle = new stdClass();
    $cycle->self = $cycle;
}
unset($cycle);
check("garbage", gc_collect_cycles(), 1000);

pcntl_signal(SIGUSR1, function ($number) use (&$caught) { $caught = $number; });
posix_kill(getmypid(), SIGUSR1);
pcntl_signal_dispatch();
check("signal", $caught, SIGUSR1);

if (pcntl_fork() === 0) exit(countPrimes(100));
pcntl_wait($status);
check("fork", pcntl_wexitstatus($status), 25);
