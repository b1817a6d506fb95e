package main

type square struct{ side int }

var sink int

//go:noinline
func (s *square) area() int {
	return s.side * s.side // area
}

//go:noinline
func twice(s *square) int {
	return s.area() + s.area()
}

// The goroutine's stack grows several times on the way down.
//
//go:noinline
func descend(depth int) int {
	var ballast [256]int
	ballast[depth] = depth
	if depth == 0 {
		return 0
	}
	return descend(depth-1) + ballast[sink]
}

func main() {
	sink = descend(99) + twice(&square{3})
}
