package dioid

import (
	"errors"

	"gorgonia.org/tensor"
)

func (vector view) column() view {
	column, _ := vector.reshaped(vector.size(), 1)
	return column
}

func (vector view) row() view {
	row, _ := vector.reshaped(1, vector.size())
	return row
}

// product takes any out of the right size. The library refuses the others.
func (e Engine) product(a, b, out view) error {
	if shaped, ok := out.reshaped(a.shape[0], b.shape[1]); ok {
		out = shaped
	}
	return e.write(matmul, &out, false, a, b)
}

// productInto refuses what the tensor package makes of a view with gaps that is given WithReuse: a
// tensor that is no view any more, with dense strides over more memory than it has elements.
func (e Engine) productInto(t tensor.Tensor, a, b, out view) error {
	if d := t.(*tensor.Dense); !d.IsView() && d.DataSize() > d.Size() {
		return errors.New("WithReuse loses the strides of a view in a product; give the view to the engine's method")
	}
	return e.product(a, b, out)
}

// MatMul writes the product of two matrices to out.
func (e Engine) MatMul(a, b, out tensor.Tensor) error {
	if v, ok := floatsOf(a, b, out); ok && a.Dims() == 2 && b.Dims() == 2 {
		return e.productInto(out, v[0], v[1], v[2])
	}
	return e.StdEng.MatMul(a, b, out)
}

// MatVecMul writes the product of a matrix and a vector to out.
func (e Engine) MatVecMul(a, b, out tensor.Tensor) error {
	if v, ok := floatsOf(a, b, out); ok && a.Dims() == 2 && b.Shape().IsVector() {
		return e.productInto(out, v[0], v[1].column(), v[2])
	}
	return e.StdEng.MatVecMul(a, b, out)
}

// Outer writes the outer product of two vectors to out.
func (e Engine) Outer(a, b, out tensor.Tensor) error {
	if v, ok := floatsOf(a, b, out); ok && a.Shape().IsVector() && b.Shape().IsVector() {
		return e.productInto(out, v[0].column(), v[1].row(), v[2])
	}
	return e.StdEng.Outer(a, b, out)
}

// Inner gives the inner product of two vectors, as a float32 or a float64.
func (e Engine) Inner(a, b tensor.Tensor) (any, error) {
	v, ok := floatsOf(a, b)
	if !ok || !a.Shape().IsVector() || !b.Shape().IsVector() {
		return e.StdEng.Inner(a, b)
	}
	result, out := e.allocate(a.Dtype(), tensor.ScalarShape())
	if err := e.product(v[0].row(), v[1].column(), out); err != nil {
		return nil, err
	}
	return result.ScalarValue(), nil
}

// Dot sums over the last axis of a and the second last of b. Rows and columns count as vectors, which
// leave no axis in the result.
func (e Engine) Dot(a, b tensor.Tensor, opts ...tensor.FuncOpt) (tensor.Tensor, error) {
	if _, ok := floatsOf(a, b); !ok || a.IsScalar() || b.IsScalar() {
		return e.StdEng.Dot(a, b, opts...) // which calls the operands' engines
	}
	result, err := e.dot(a, b)
	if err != nil || len(opts) == 0 {
		return result, err
	}
	// A copy puts it where the options say.
	return e.one(copying, refuseOutput, result, opts)
}

func (e Engine) dot(x, y tensor.Tensor) (tensor.Tensor, error) {
	if x.Dims() > 2 || y.Dims() > 2 {
		x, errX := e.packed(x)
		y, errY := e.packed(y)
		if err := errors.Join(errX, errY); err != nil {
			return nil, err
		}
		return e.StdEng.Dot(x, y)
	}
	v, _ := floatsOf(x, y)
	a, b := v[0], v[1]
	shape := tensor.Shape{}
	if a.dims().IsVector() {
		a = a.row()
	} else {
		shape = append(shape, a.shape[0])
	}
	if b.dims().IsVector() {
		b = b.column()
	} else {
		shape = append(shape, b.shape[1])
	}
	result, out := e.allocate(a.dtype, shape)
	if err := e.product(a, b, out); err != nil {
		return nil, err
	}
	return result, nil
}

func refuseOutput(tensor.Tensor, ...tensor.FuncOpt) (tensor.Tensor, error) {
	return nil, errors.New("the output for a dot must have the size and the dtype of its result")
}
