-- Recursion, and a sort with a comparison callback: the interpreter's indirect jumps dominate.
local function fibonacci(n)
  if n < 2 then return n end
  return fibonacci(n - 1) + fibonacci(n - 2)
end

local numbers, state = {}, 1
for index = 1, 300000 do
  state = (state * 48271) % 2147483647
  numbers[index] = state
end
table.sort(numbers, function(left, right) return left < right end)
print(fibonacci(32), numbers[1], numbers[#numbers])
