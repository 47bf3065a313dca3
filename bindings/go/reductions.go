package dioid

import (
	"fmt"
	"slices"

	"gorgonia.org/tensor"
)

// axisOf lets a vector stand for a row or a column, as the standard engine and Gorgonia's operations
// do: each axis that a matrix has, from either end, names the vector's only one.
func axisOf(x tensor.Tensor, axis int) int {
	if x.Dims() == 1 && axis >= -2 && axis <= 1 {
		return 0
	}
	return axis
}

// Sum adds along the given axes, or along all if none is given.
func (e Engine) Sum(x tensor.Tensor, along ...int) (tensor.Tensor, error) {
	return e.reduce(sum, e.StdEng.Sum, x, along)
}

// Max is as Sum. A NaN wins.
func (e Engine) Max(x tensor.Tensor, along ...int) (tensor.Tensor, error) {
	return e.reduce(greatest, e.StdEng.Max, x, along)
}

// Min is as Sum. A NaN wins.
func (e Engine) Min(x tensor.Tensor, along ...int) (tensor.Tensor, error) {
	return e.reduce(least, e.StdEng.Min, x, along)
}

type ofAxes func(tensor.Tensor, ...int) (tensor.Tensor, error)

func (e Engine) reduce(k func(axis int) kernel, standard ofAxes, x tensor.Tensor, along []int) (tensor.Tensor, error) {
	in, ok := floatsOf(x)
	if !ok {
		return standard(x, along...)
	}
	if len(along) == 1 {
		along = []int{axisOf(x, along[0])}
	}
	rest := in[0]
	var axes []int // from the last, so that the others keep their numbers
	for axis := rest.rank - 1; axis >= 0; axis-- {
		if len(along) == 0 || slices.Contains(along, axis) {
			axes = append(axes, axis)
		}
	}
	if len(axes) < len(along) {
		return nil, fmt.Errorf("%v are not distinct axes of a tensor of shape %v", along, x.Shape())
	}
	if flat, ok := rest.reshaped(rest.size()); ok && len(axes) == rest.rank {
		rest, axes = flat, []int{0}
	}
	var result *tensor.Dense
	for _, axis := range axes {
		whole := rest
		result, rest = e.allocate(x.Dtype(), slices.Delete(whole.dims(), axis, axis+1))
		if err := e.run(k(axis), &rest, false, whole); err != nil {
			return nil, err
		}
	}
	return result, nil
}

// SoftMax gives the weights along an axis, which counts from the end if it is negative. A line that
// is all -Inf has the weights 0.
func (e Engine) SoftMax(x tensor.Tensor, axis int, opts ...tensor.FuncOpt) (tensor.Tensor, error) {
	return e.one(softmax(axisOf(x, axis)), func(x tensor.Tensor, opts ...tensor.FuncOpt) (tensor.Tensor, error) {
		return e.StdEng.SoftMax(x, axis, opts...)
	}, x, opts)
}

// LogSoftMax gives the logarithm of SoftMax.
func (e Engine) LogSoftMax(x tensor.Tensor, axis int, opts ...tensor.FuncOpt) (tensor.Tensor, error) {
	return e.one(logSoftmax(axisOf(x, axis)), func(x tensor.Tensor, opts ...tensor.FuncOpt) (tensor.Tensor, error) {
		return e.StdEng.LogSoftMax(x, axis, opts...)
	}, x, opts)
}

// SoftMaxB is the backward pass of SoftMax, from its output.
func (e Engine) SoftMaxB(output, grad tensor.Tensor, axis int, opts ...tensor.FuncOpt) (tensor.Tensor, error) {
	return e.two(softmaxBackward(axisOf(output, axis)), func(output, grad tensor.Tensor, opts ...tensor.FuncOpt) (tensor.Tensor, error) {
		return e.StdEng.SoftMaxB(output, grad, axis, opts...)
	}, output, grad, opts)
}

// LogSoftMaxB is the backward pass of LogSoftMax, from its output.
func (e Engine) LogSoftMaxB(output, grad tensor.Tensor, axis int, opts ...tensor.FuncOpt) (tensor.Tensor, error) {
	return e.two(logSoftmaxBackward(axisOf(output, axis)), func(output, grad tensor.Tensor, opts ...tensor.FuncOpt) (tensor.Tensor, error) {
		return e.StdEng.LogSoftMaxB(output, grad, axis, opts...)
	}, output, grad, opts)
}
