-- Traces, side exits that patch them, a flush of all compiled code, coroutines, and callbacks from C.

local ffi = require("ffi")

local function check(name, got, expected)
  assert(got == expected, ("%s gave %s, not %s"):format(name, tostring(got), tostring(expected)))
  print("--- PASS: " .. name)
end

local function count_primes(limit)
  local composite, count = ffi.new("bool[?]", limit), 0
  for n = 2, limit - 1 do
    if not composite[n] then
      count = count + 1
      for multiple = 2 * n, limit - 1, n do composite[multiple] = true end
    end
  end
  return count
end

check("compiler-is-on", (jit.status()), true)
check("primes", count_primes(1e6), 78498)

local coprime = 0
for n = 1, 210 * 1000 do
  if n % 2 ~= 0 and n % 3 ~= 0 and n % 5 ~= 0 and n % 7 ~= 0 then coprime = coprime + 1 end
end
check("side-exits", coprime, 1 * 2 * 4 * 6 * 1000)

local total = 0
for _ = 1, 20 do
  jit.flush()
  total = total + count_primes(1e4)
end
check("flush", total, 20 * 1229)

local sum = 0
for n in coroutine.wrap(function() for n = 1, 1000 do coroutine.yield(n) end end) do sum = sum + n end
check("coroutines", sum, 1000 * 1001 / 2)

ffi.cdef("void qsort(void*, size_t, size_t, int (*)(const int*, const int*));")
local numbers = ffi.new("int[101]")
for i = 0, 100 do numbers[i] = i * 37 % 101 end
ffi.C.qsort(numbers, 101, 4, function(a, b) return a[0] - b[0] end)
check("callbacks", numbers[73], 73)

check("errors", select(2, pcall(error, "thrown")), "thrown")
