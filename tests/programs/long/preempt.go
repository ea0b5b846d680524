package main

import (
	"fmt"
	"runtime"
)

type tree struct{ left, right *tree }

func grow(depth int) *tree {
	if depth == 0 {
		return &tree{}
	}
	return &tree{grow(depth - 1), grow(depth - 1)}
}

func (t *tree) size() int {
	if t.left == nil {
		return 1
	}
	return 1 + t.left.size() + t.right.size()
}

func sizeOfNil() (message any) {
	defer func() { message = recover() }()
	var missing *tree
	return missing.size()
}

func main() {
	for i := 0; i < 2; i++ {
		go func() {
			for {
			}
		}()
	}
	sizes := make(chan int)
	for i := 0; i < 8; i++ {
		go func(depth int) {
			kept := grow(depth)
			runtime.GC()
			sizes <- kept.size() + grow(depth).size()
		}(8 + i)
	}
	total := 0
	for i := 0; i < 8; i++ {
		total += <-sizes
	}
	fmt.Println(total, sizeOfNil())
}
