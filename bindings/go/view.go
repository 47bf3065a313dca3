package dioid

import (
	"slices"
	"unsafe"

	"gorgonia.org/tensor"
)

// A view is a tensor as the library sees it. Strides are in elements, and never negative.
type view struct {
	data           unsafe.Pointer
	dtype          tensor.Dtype
	rank           int
	shape, strides [maxRank]int
}

// viewOf fails for a tensor that the library cannot move.
func viewOf(t tensor.Tensor) (v view, ok bool) {
	d, ok := t.(*tensor.Dense)
	if !ok || d == nil || len(d.Raw) == 0 || d.IsMasked() || !d.IsNativelyAccessible() || d.Dims() > maxRank {
		return v, false
	}
	v = view{data: unsafe.Pointer(&d.Raw[0]), dtype: d.Dtype(), rank: d.Dims()}
	copy(v.shape[:], d.Shape())
	// Column-major tensors leave out the strides of unit axes if they have at most one other.
	switch strides := d.Strides(); {
	case len(strides) == v.rank:
		copy(v.strides[:], strides)
	case len(strides) == 1 && d.IsVector():
		v.strides[0], v.strides[1] = strides[0], strides[0]
	case d.Size() != 1:
		return v, false
	}
	return v, dtypes[v.dtype.Kind()] != 0 && d.Size() > 0 && slices.Min(v.strides[:]) >= 0 && v.span() <= uintptr(len(d.Raw))
}

// describeAll fails unless the library can move all the tensors, and they have one dtype.
func describeAll(views []view, tensors []tensor.Tensor) (ok bool) {
	for i, t := range tensors {
		if views[i], ok = viewOf(t); !ok || views[i].dtype != views[0].dtype {
			return false
		}
	}
	return true
}

// floatsOf takes up to three tensors, and fails unless the library can compute on them together.
func floatsOf(tensors ...tensor.Tensor) (views [3]view, ok bool) {
	ok = describeAll(views[:], tensors) && (views[0].dtype == tensor.Float32 || views[0].dtype == tensor.Float64)
	return views, ok
}

func scalarOf(scalar any) (view, bool) {
	switch s := scalar.(type) {
	case float32:
		return view{data: unsafe.Pointer(&s), dtype: tensor.Float32}, true
	case float64:
		return view{data: unsafe.Pointer(&s), dtype: tensor.Float64}, true
	case tensor.Tensor:
		v, ok := viewOf(s)
		return v, ok && v.rank == 0
	}
	return view{}, false
}

func (v view) dims() tensor.Shape { return slices.Clone(v.shape[:v.rank]) }

func (v view) size() int { return tensor.ProdInts(v.shape[:v.rank]) }

// span is the number of bytes from the first element to the end of the last.
func (v *view) span() uintptr {
	elements := 1
	for axis := range v.rank {
		elements += (v.shape[axis] - 1) * v.strides[axis]
	}
	return uintptr(elements) * v.dtype.Size()
}

func (v *view) mayOverlap(other *view) bool {
	a, b := uintptr(v.data), uintptr(other.data)
	return a < b+other.span() && b < a+v.span()
}

// reshaped gives the elements, in row-major order, another shape of the same size. It fails unless
// they are evenly spaced, as those of any vector are.
func (v view) reshaped(shape ...int) (view, bool) {
	if slices.Equal(shape, v.shape[:v.rank]) {
		return v, true
	}
	step, size := 1, 1
	for axis := v.rank - 1; axis >= 0; axis-- {
		if size == 1 && v.shape[axis] > 1 {
			step = v.strides[axis]
		} else if v.shape[axis] > 1 && v.strides[axis] != step*size {
			return v, false
		}
		size *= v.shape[axis]
	}
	r, wanted := view{data: v.data, dtype: v.dtype, rank: len(shape)}, 1
	for axis := r.rank - 1; axis >= 0; axis-- {
		r.shape[axis], r.strides[axis] = shape[axis], step*wanted
		wanted *= shape[axis]
	}
	return r, wanted == size
}

// withAxis needs a rank below maxRank.
func (v view) withAxis(axis, length, stride int) view {
	copy(v.shape[axis+1:], v.shape[axis:])
	copy(v.strides[axis+1:], v.strides[axis:])
	v.shape[axis], v.strides[axis] = length, stride
	v.rank++
	return v
}
