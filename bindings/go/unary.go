package dioid

import "gorgonia.org/tensor"

// Abs gives |x|.
func (e Engine) Abs(x tensor.Tensor, opts ...tensor.FuncOpt) (tensor.Tensor, error) {
	return e.one(abs, e.StdEng.Abs, x, opts)
}

// Neg gives -x.
func (e Engine) Neg(x tensor.Tensor, opts ...tensor.FuncOpt) (tensor.Tensor, error) {
	return e.one(neg, e.StdEng.Neg, x, opts)
}

// Sign gives -1, 0 or 1, or NaN for NaN.
func (e Engine) Sign(x tensor.Tensor, opts ...tensor.FuncOpt) (tensor.Tensor, error) {
	return e.one(sign, e.StdEng.Sign, x, opts)
}

// Square gives x².
func (e Engine) Square(x tensor.Tensor, opts ...tensor.FuncOpt) (tensor.Tensor, error) {
	return e.one(square, e.StdEng.Square, x, opts)
}

// Cube gives x³.
func (e Engine) Cube(x tensor.Tensor, opts ...tensor.FuncOpt) (tensor.Tensor, error) {
	return e.one(cube, e.StdEng.Cube, x, opts)
}

// Sqrt gives √x.
func (e Engine) Sqrt(x tensor.Tensor, opts ...tensor.FuncOpt) (tensor.Tensor, error) {
	return e.one(sqrt, e.StdEng.Sqrt, x, opts)
}

// InvSqrt gives 1 / √x.
func (e Engine) InvSqrt(x tensor.Tensor, opts ...tensor.FuncOpt) (tensor.Tensor, error) {
	return e.one(rsqrt, e.StdEng.InvSqrt, x, opts)
}

// Inv gives 1 / x.
func (e Engine) Inv(x tensor.Tensor, opts ...tensor.FuncOpt) (tensor.Tensor, error) {
	return e.one(reciprocal, e.StdEng.Inv, x, opts)
}

// Exp gives e to the power of x.
func (e Engine) Exp(x tensor.Tensor, opts ...tensor.FuncOpt) (tensor.Tensor, error) {
	return e.one(exp, e.StdEng.Exp, x, opts)
}

// Log gives the natural logarithm.
func (e Engine) Log(x tensor.Tensor, opts ...tensor.FuncOpt) (tensor.Tensor, error) {
	return e.one(log, e.StdEng.Log, x, opts)
}

// Log2 gives the binary logarithm.
func (e Engine) Log2(x tensor.Tensor, opts ...tensor.FuncOpt) (tensor.Tensor, error) {
	return e.one(log2, e.StdEng.Log2, x, opts)
}

// Tanh gives the hyperbolic tangent.
func (e Engine) Tanh(x tensor.Tensor, opts ...tensor.FuncOpt) (tensor.Tensor, error) {
	return e.one(tanh, e.StdEng.Tanh, x, opts)
}
