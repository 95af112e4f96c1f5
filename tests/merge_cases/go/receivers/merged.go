package a

import "fmt"

type A struct {
	x int
}

func (a A) Get() int {
	return 10
}

func (b *B) Get() int {
	return 20
}
