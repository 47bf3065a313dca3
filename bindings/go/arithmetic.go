package dioid

import "gorgonia.org/tensor"

// Add gives a + b.
func (e Engine) Add(a, b tensor.Tensor, opts ...tensor.FuncOpt) (tensor.Tensor, error) {
	return e.two(add, e.StdEng.Add, a, b, opts)
}

// AddScalar is Add of t and s, or of s and t unless leftTensor is set.
func (e Engine) AddScalar(t tensor.Tensor, s any, leftTensor bool, opts ...tensor.FuncOpt) (tensor.Tensor, error) {
	return e.scalar(add, e.StdEng.AddScalar, t, s, leftTensor, opts)
}

// Sub gives a - b.
func (e Engine) Sub(a, b tensor.Tensor, opts ...tensor.FuncOpt) (tensor.Tensor, error) {
	return e.two(sub, e.StdEng.Sub, a, b, opts)
}

// SubScalar is Sub of t and s, or of s and t unless leftTensor is set.
func (e Engine) SubScalar(t tensor.Tensor, s any, leftTensor bool, opts ...tensor.FuncOpt) (tensor.Tensor, error) {
	return e.scalar(sub, e.StdEng.SubScalar, t, s, leftTensor, opts)
}

// Mul gives a × b, element by element.
func (e Engine) Mul(a, b tensor.Tensor, opts ...tensor.FuncOpt) (tensor.Tensor, error) {
	return e.two(mul, e.StdEng.Mul, a, b, opts)
}

// MulScalar is Mul of t and s, or of s and t unless leftTensor is set.
func (e Engine) MulScalar(t tensor.Tensor, s any, leftTensor bool, opts ...tensor.FuncOpt) (tensor.Tensor, error) {
	return e.scalar(mul, e.StdEng.MulScalar, t, s, leftTensor, opts)
}

// Div gives a / b.
func (e Engine) Div(a, b tensor.Tensor, opts ...tensor.FuncOpt) (tensor.Tensor, error) {
	return e.two(div, e.StdEng.Div, a, b, opts)
}

// DivScalar is Div of t and s, or of s and t unless leftTensor is set.
func (e Engine) DivScalar(t tensor.Tensor, s any, leftTensor bool, opts ...tensor.FuncOpt) (tensor.Tensor, error) {
	return e.scalar(div, e.StdEng.DivScalar, t, s, leftTensor, opts)
}

// Pow gives a to the power of b.
func (e Engine) Pow(a, b tensor.Tensor, opts ...tensor.FuncOpt) (tensor.Tensor, error) {
	return e.two(pow, e.StdEng.Pow, a, b, opts)
}

// PowScalar is Pow of t and s, or of s and t unless leftTensor is set.
func (e Engine) PowScalar(t tensor.Tensor, s any, leftTensor bool, opts ...tensor.FuncOpt) (tensor.Tensor, error) {
	return e.scalar(pow, e.StdEng.PowScalar, t, s, leftTensor, opts)
}

// MinBetween gives the smaller of a and b, or NaN if either is.
func (e Engine) MinBetween(a, b tensor.Tensor, opts ...tensor.FuncOpt) (tensor.Tensor, error) {
	return e.two(minimum, e.StdEng.MinBetween, a, b, opts)
}

// MinBetweenScalar is MinBetween of t and s, or of s and t unless leftTensor is set.
func (e Engine) MinBetweenScalar(t tensor.Tensor, s any, leftTensor bool, opts ...tensor.FuncOpt) (tensor.Tensor, error) {
	return e.scalar(minimum, e.StdEng.MinBetweenScalar, t, s, leftTensor, opts)
}

// MaxBetween gives the larger of a and b, or NaN if either is.
func (e Engine) MaxBetween(a, b tensor.Tensor, opts ...tensor.FuncOpt) (tensor.Tensor, error) {
	return e.two(maximum, e.StdEng.MaxBetween, a, b, opts)
}

// MaxBetweenScalar is MaxBetween of t and s, or of s and t unless leftTensor is set.
func (e Engine) MaxBetweenScalar(t tensor.Tensor, s any, leftTensor bool, opts ...tensor.FuncOpt) (tensor.Tensor, error) {
	return e.scalar(maximum, e.StdEng.MaxBetweenScalar, t, s, leftTensor, opts)
}

// FMA adds a × x to y.
func (e Engine) FMA(a, x, y tensor.Tensor) (tensor.Tensor, error) {
	return e.Mul(a, x, tensor.WithIncr(y))
}

// FMAScalar adds a × x to y.
func (e Engine) FMAScalar(a tensor.Tensor, x any, y tensor.Tensor) (tensor.Tensor, error) {
	return e.MulScalar(a, x, true, tensor.WithIncr(y))
}
