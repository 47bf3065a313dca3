package dioid_test

import (
	"fmt"
	"testing"

	"gorgonia.org/tensor"
)

type ofAxis func(x *tensor.Dense, axis int) (tensor.Tensor, error)

var axisMethods = map[string]ofAxis{
	"Sum":         func(x *tensor.Dense, axis int) (tensor.Tensor, error) { return x.Sum(axis) },
	"Max":         func(x *tensor.Dense, axis int) (tensor.Tensor, error) { return x.Max(axis) },
	"Min":         func(x *tensor.Dense, axis int) (tensor.Tensor, error) { return x.Min(axis) },
	"SoftMax":     func(x *tensor.Dense, axis int) (tensor.Tensor, error) { return tensor.SoftMax(x, axis) },
	"LogSoftMax":  func(x *tensor.Dense, axis int) (tensor.Tensor, error) { return tensor.LogSoftMax(x, axis) },
	"SoftMaxB":    func(x *tensor.Dense, axis int) (tensor.Tensor, error) { return tensor.SoftMaxB(x, x, axis) },
	"LogSoftMaxB": func(x *tensor.Dense, axis int) (tensor.Tensor, error) { return tensor.LogSoftMaxB(x, x, axis) },
	"Concat":      func(x *tensor.Dense, axis int) (tensor.Tensor, error) { return tensor.Concat(axis, x, x) },
	"Repeat":      func(x *tensor.Dense, axis int) (tensor.Tensor, error) { return tensor.Repeat(x, axis, 2) },
}

// attempt turns a panic, which is how the standard engine refuses some axes, into an error.
func attempt(method ofAxis, x *tensor.Dense, axis int) (result tensor.Tensor, err error) {
	defer func() {
		if reason := recover(); reason != nil {
			err = fmt.Errorf("%v", reason)
		}
	}()
	return method(x, axis)
}

func TestAxesOfVectorsAndScalarsAreThoseOfTheStandardEngine(t *testing.T) {
	for name, method := range axisMethods {
		for _, shape := range []tensor.Shape{{}, {1}, {4}, {1, 1}, {1, 4}, {4, 1}} {
			for axis := -2; axis <= 1; axis++ {
				t.Run(fmt.Sprint(name, shape, axis), func(t *testing.T) {
					plain := random(tensor.Float64, shape)
					x := plain.Clone().(*tensor.Dense)
					tensor.WithEngine(engine)(x)
					if want, err := attempt(method, plain, axis); err == nil {
						got, err := attempt(method, x, axis)
						if err != nil {
							t.Fatal(err)
						}
						expectSame(t, got, want)
					}
				})
			}
		}
	}
}
