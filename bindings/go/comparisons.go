package dioid

import "gorgonia.org/tensor"

// Lt tells where a < b.
func (e Engine) Lt(a, b tensor.Tensor, opts ...tensor.FuncOpt) (tensor.Tensor, error) {
	return e.two(lt, e.StdEng.Lt, a, b, opts)
}

// LtScalar is Lt of t and s, or of s and t unless leftTensor is set.
func (e Engine) LtScalar(t tensor.Tensor, s any, leftTensor bool, opts ...tensor.FuncOpt) (tensor.Tensor, error) {
	return e.scalar(lt, e.StdEng.LtScalar, t, s, leftTensor, opts)
}

// Lte tells where a ≤ b.
func (e Engine) Lte(a, b tensor.Tensor, opts ...tensor.FuncOpt) (tensor.Tensor, error) {
	return e.two(le, e.StdEng.Lte, a, b, opts)
}

// LteScalar is Lte of t and s, or of s and t unless leftTensor is set.
func (e Engine) LteScalar(t tensor.Tensor, s any, leftTensor bool, opts ...tensor.FuncOpt) (tensor.Tensor, error) {
	return e.scalar(le, e.StdEng.LteScalar, t, s, leftTensor, opts)
}

// Gt tells where a > b.
func (e Engine) Gt(a, b tensor.Tensor, opts ...tensor.FuncOpt) (tensor.Tensor, error) {
	return e.two(gt, e.StdEng.Gt, a, b, opts)
}

// GtScalar is Gt of t and s, or of s and t unless leftTensor is set.
func (e Engine) GtScalar(t tensor.Tensor, s any, leftTensor bool, opts ...tensor.FuncOpt) (tensor.Tensor, error) {
	return e.scalar(gt, e.StdEng.GtScalar, t, s, leftTensor, opts)
}

// Gte tells where a ≥ b.
func (e Engine) Gte(a, b tensor.Tensor, opts ...tensor.FuncOpt) (tensor.Tensor, error) {
	return e.two(ge, e.StdEng.Gte, a, b, opts)
}

// GteScalar is Gte of t and s, or of s and t unless leftTensor is set.
func (e Engine) GteScalar(t tensor.Tensor, s any, leftTensor bool, opts ...tensor.FuncOpt) (tensor.Tensor, error) {
	return e.scalar(ge, e.StdEng.GteScalar, t, s, leftTensor, opts)
}

// ElEq tells where a = b.
func (e Engine) ElEq(a, b tensor.Tensor, opts ...tensor.FuncOpt) (tensor.Tensor, error) {
	return e.two(eq, e.StdEng.ElEq, a, b, opts)
}

// EqScalar is ElEq of t and s, or of s and t unless leftTensor is set.
func (e Engine) EqScalar(t tensor.Tensor, s any, leftTensor bool, opts ...tensor.FuncOpt) (tensor.Tensor, error) {
	return e.scalar(eq, e.StdEng.EqScalar, t, s, leftTensor, opts)
}

// ElNe tells where a ≠ b.
func (e Engine) ElNe(a, b tensor.Tensor, opts ...tensor.FuncOpt) (tensor.Tensor, error) {
	return e.two(ne, e.StdEng.ElNe, a, b, opts)
}

// NeScalar is ElNe of t and s, or of s and t unless leftTensor is set.
func (e Engine) NeScalar(t tensor.Tensor, s any, leftTensor bool, opts ...tensor.FuncOpt) (tensor.Tensor, error) {
	return e.scalar(ne, e.StdEng.NeScalar, t, s, leftTensor, opts)
}
