// Each goroutine calls a function that does something to its stack, and only then calls count().
package main

import (
	"runtime"
	"sync"
	"sync/atomic"
)

const copies = 8

//go:noinline
func count(rounds int) (sum int) {
	for i := 0; i < rounds; i++ {
		sum += i * i
	}
	return
}

//go:noinline
func deep(levels int) int {
	var room [100]int
	room[levels%100] = levels
	if levels == 0 {
		return 0
	}
	return deep(levels-1) + room[levels%50]
}

//go:noinline
func grows() int { return deep(300) + count(100000) }

//go:noinline
func shrinks(grown *sync.WaitGroup, collected chan int) int {
	deep(300)
	grown.Done()
	return <-collected + count(100000)
}

//go:noinline
func migrates() (sum int) {
	for i := 0; i < 100; i++ {
		runtime.Gosched()
		sum += count(1000)
	}
	return
}

//go:noinline
func faults(missing *int) int {
	defer func() { recover() }()
	return *missing
}

//go:noinline
func recovers() int { return faults(nil) + count(100000) }

// Only a signal can take it off its processor.
//
//go:noinline
func preempted(collected *int32) int {
	for atomic.LoadInt32(collected) == 0 {
	}
	return count(100000)
}

func main() {
	runtime.GOMAXPROCS(4)
	var all, grown sync.WaitGroup
	var released int32
	collected := make(chan int)
	start := func(times int, body func() int) {
		all.Add(times)
		for i := 0; i < times; i++ {
			go func() { body(); all.Done() }()
		}
	}
	grown.Add(copies)
	start(copies, grows)
	start(copies, func() int { return shrinks(&grown, collected) })
	start(copies, migrates)
	start(copies, recovers)
	start(1, func() int { return preempted(&released) })
	grown.Wait()
	runtime.GC()
	runtime.GC()
	atomic.StoreInt32(&released, 1)
	close(collected)
	all.Wait()
}
