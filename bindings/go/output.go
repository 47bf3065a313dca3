package dioid

import (
	"fmt"

	"gorgonia.org/tensor"
)

func (e Engine) allocate(dtype tensor.Dtype, shape tensor.Shape) (*tensor.Dense, view) {
	t := tensor.New(tensor.Of(dtype), tensor.WithShape(shape...), tensor.WithEngine(e))
	v, _ := viewOf(t)
	return t, v
}

// packed copies a view, for those methods of the standard engine that misread them.
func (e Engine) packed(t tensor.Tensor) (tensor.Tensor, error) {
	v, ok := viewOf(t)
	if !ok || isPlain(t) {
		return t, nil
	}
	return e.copied(v)
}

func (e Engine) copied(v view) (*tensor.Dense, error) {
	copied, out := e.allocate(v.dtype, v.dims())
	return copied, e.run(copying, &out, false, v)
}

// write runs a kernel into memory that the caller chose, by way of a new tensor if an input may be there.
func (e Engine) write(k kernel, out *view, accumulate bool, inputs ...view) error {
	for i := range inputs {
		if out.mayOverlap(&inputs[i]) && !(k.inPlace && inputs[i] == *out) {
			_, apart := e.allocate(out.dtype, out.dims())
			if err := e.run(k, &apart, false, inputs...); err != nil {
				return err
			}
			return e.run(copying, out, accumulate, apart)
		}
	}
	return e.run(k, out, accumulate, inputs...)
}

// like runs a kernel whose result has the shape of t, and puts that where the options say: added to
// incr, in reuse, in t if they are unsafe, or else in a new tensor. It returns neither a result nor an
// error if the library cannot write there.
func (e Engine) like(t tensor.Tensor, k kernel, opts []tensor.FuncOpt, inputs ...view) (tensor.Tensor, error) {
	options, shape := tensor.ParseFuncOpts(opts...), t.Shape()
	result, accumulate := options.IncrReuse()
	if result == nil && !options.Safe() {
		result = t
	} else if result == nil && k.boolean && !options.Same() {
		result, _ = e.allocate(tensor.Bool, shape)
	} else if result == nil {
		result, _ = e.allocate(t.Dtype(), shape)
	}

	out, ok := viewOf(result)
	bools := out.dtype == tensor.Bool && k.boolean && !options.Same() && !accumulate
	if !ok || out.dtype != t.Dtype() && !bools {
		return nil, nil
	}
	reshape := !result.Shape().Eq(shape)
	if reshape && !isPlain(result) {
		return nil, fmt.Errorf("an output that is a view or column-major needs the shape %v, not %v", shape, result.Shape())
	}
	if out, ok = out.reshaped(shape...); !ok {
		return nil, nil
	}
	if err := e.write(k, &out, accumulate, inputs...); err != nil {
		return nil, err
	}
	if reshape {
		return result, result.Reshape(shape.Clone()...)
	}
	return result, nil
}

// isPlain tells whether Reshape keeps the elements where they are, and in row-major order.
func isPlain(t tensor.Tensor) bool { return !t.RequiresIterator() && t.DataOrder().IsRowMajor() }

// The methods of the standard engine have these forms, and take over where the library cannot.
type (
	ofOne    func(tensor.Tensor, ...tensor.FuncOpt) (tensor.Tensor, error)
	ofTwo    func(tensor.Tensor, tensor.Tensor, ...tensor.FuncOpt) (tensor.Tensor, error)
	ofScalar func(tensor.Tensor, any, bool, ...tensor.FuncOpt) (tensor.Tensor, error)
)

func (e Engine) one(k kernel, standard ofOne, x tensor.Tensor, opts []tensor.FuncOpt) (tensor.Tensor, error) {
	if in, ok := floatsOf(x); ok {
		if result, err := e.like(x, k, opts, in[:1]...); result != nil || err != nil {
			return result, err
		}
	}
	return standard(x, opts...)
}

func (e Engine) two(k kernel, standard ofTwo, a, b tensor.Tensor, opts []tensor.FuncOpt) (tensor.Tensor, error) {
	if in, ok := floatsOf(a, b); ok && a.Shape().Eq(b.Shape()) {
		in[1], _ = in[1].reshaped(a.Shape()...) // Eq lets a vector match a row or a column
		if result, err := e.like(a, k, opts, in[:2]...); result != nil || err != nil {
			return result, err
		}
	}
	return standard(a, b, opts...)
}

func (e Engine) scalar(k kernel, standard ofScalar, t tensor.Tensor, s any, left bool, opts []tensor.FuncOpt) (tensor.Tensor, error) {
	in, ok := floatsOf(t)
	if number, known := scalarOf(s); ok && known && number.dtype == t.Dtype() {
		if in[1] = number; !left {
			in[0], in[1] = in[1], in[0]
		}
		if result, err := e.like(t, k, opts, in[:2]...); result != nil || err != nil {
			return result, err
		}
	}
	return standard(t, s, left, opts...)
}
