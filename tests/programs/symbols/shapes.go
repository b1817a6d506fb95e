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

func main() {
	sink = twice(&square{3})
}
