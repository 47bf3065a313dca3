package dioid

import (
	"fmt"
	"slices"
	"unsafe"

	"gorgonia.org/tensor"
)

// Concat joins tensors along an axis. They may hold integers or bools too.
func (e Engine) Concat(first tensor.Tensor, axis int, others ...tensor.Tensor) (tensor.Tensor, error) {
	if axis == tensor.AllAxes {
		axis = 0 // as in Shape.Concat
	}
	parts := make([]view, 1+len(others))
	if !describeAll(parts, append([]tensor.Tensor{first}, others...)) || axis < 0 {
		return e.StdEng.Concat(first, axis, others...)
	}
	shapes := make([]tensor.Shape, len(others))
	for i, other := range others {
		shapes[i] = other.Shape()
	}
	shape, err := first.Shape().Concat(axis, shapes...)
	if err != nil {
		return nil, err
	}
	result, out := e.allocate(first.Dtype(), shape)
	if err := e.run(concatenation(axis), &out, false, parts...); err != nil {
		return nil, err
	}
	return result, nil
}

// repeatable tells whether a repetition is a copy of a broadcast view. Gorgonia broadcasts by these.
func repeatable(t tensor.Tensor, axis int, repeats []int) (x view, shape tensor.Shape, ok bool) {
	x, ok = viewOf(t)
	if !ok || len(repeats) != 1 || repeats[0] < 1 || axis < 0 || axis >= x.rank || x.rank == maxRank {
		return x, nil, false
	}
	shape = x.dims()
	shape[axis] *= repeats[0]
	return x.withAxis(axis+1, repeats[0], 0), shape, true
}

// Repeat repeats each slice along an axis.
func (e Engine) Repeat(t tensor.Tensor, axis int, repeats ...int) (tensor.Tensor, error) {
	if _, shape, ok := repeatable(t, axis, repeats); ok {
		result, _ := e.allocate(t.Dtype(), shape)
		return e.RepeatReuse(t, result, axis, repeats...)
	}
	t, err := e.packed(t)
	if err != nil {
		return nil, err
	}
	return e.StdEng.Repeat(t, axis, repeats...)
}

// RepeatReuse is Repeat into a given tensor.
func (e Engine) RepeatReuse(t, reuse tensor.Tensor, axis int, repeats ...int) (tensor.Tensor, error) {
	x, shape, ok := repeatable(t, axis, repeats)
	out, writable := viewOf(reuse)
	if !ok || !writable || out.dtype != x.dtype || !reuse.Shape().Eq(shape) {
		var err error
		if in, readable := viewOf(t); readable && writable && out.mayOverlap(&in) {
			t, err = e.copied(in)
		} else {
			t, err = e.packed(t)
		}
		if err != nil {
			return nil, err
		}
		return e.StdEng.RepeatReuse(t, reuse, axis, repeats...)
	}
	out, _ = out.reshaped(shape...)
	out = out.withAxis(axis, x.shape[axis], out.strides[axis]*repeats[0])
	out.shape[axis+1] = repeats[0]
	if err := e.write(copying, &out, false, x); err != nil {
		return nil, err
	}
	return reuse, nil
}

// Transpose moves the elements of a tensor whose axes have been permuted to where the strides say.
// A view with gaps gets memory of its own, since the elements between its own are its parent's.
func (e Engine) Transpose(t tensor.Tensor, strides []int) error {
	x, ok := viewOf(t)
	if !ok || len(strides) != x.rank {
		return e.StdEng.Transpose(t, strides)
	}
	out := x
	copy(out.strides[:], strides)
	if slices.Min(out.strides[:]) < 0 || out.span() > t.MemSize() {
		return fmt.Errorf("the strides %v do not fit a tensor of shape %v", strides, t.Shape())
	}
	if d := t.(*tensor.Dense); x.span() > uintptr(x.size())*x.dtype.Size() {
		own, _ := e.allocate(x.dtype, tensor.Shape{int(out.span() / x.dtype.Size())})
		out.data = unsafe.Pointer(&own.Raw[0])
		if err := e.run(copying, &out, false, x); err != nil {
			return err
		}
		d.Raw = own.Raw
		return nil
	}
	if e.write(copying, &out, false, x) != nil {
		return e.StdEng.Transpose(t, strides) // Reshape ignores an error, and would scramble t
	}
	return nil
}
