// With one processor, only a signal can take the first goroutine off it. The recursion makes a stack grow and move.
package main

import (
	"fmt"
	"runtime"
	"time"
)

func sum(n int) int {
	if n == 0 {
		return 0
	}
	return n + sum(n-1)
}

func main() {
	runtime.GOMAXPROCS(1)
	go func() {
		for {
		}
	}()
	time.Sleep(5 * time.Millisecond)
	runtime.GC()
	defer func() {
		if recover() != nil {
			fmt.Println("recovered", sum(10000))
		}
	}()
	var missing *int
	fmt.Println(*missing)
}
