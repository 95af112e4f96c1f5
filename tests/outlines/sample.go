// Package shapes draws.
package shapes

import (
	"fmt"
	m "math"
)

const (
	Small = iota
	Large
)

var origin = Point{}

type Point struct {
	X, Y int // across and down
	fmt.Stringer
}

type Shape interface {
	Area() float64
}

type Id string

// Len measures.
func (p *Point) Len() float64 { return m.Hypot(1, 2) }
func (s Set[T]) Len() int     { return len(s) }
func init()                   {}
func init()                   { fmt.Println() }
