package dioid_test

import (
	"math"
	"testing"

	"gorgonia.org/tensor"
)

type ofTwo func(a, b any, opts ...tensor.FuncOpt) (tensor.Tensor, error)

// forms gives an operator on two tensors, and with a scalar on either side.
func forms(op ofTwo, always ...tensor.FuncOpt) []operation {
	return []operation{
		func(x []tensor.Tensor, opts ...tensor.FuncOpt) (tensor.Tensor, error) {
			return op(x[0], x[1], append(opts, always...)...)
		},
		func(x []tensor.Tensor, opts ...tensor.FuncOpt) (tensor.Tensor, error) {
			return op(x[0], number(x[0].Dtype(), 1.5), append(opts, always...)...)
		},
		func(x []tensor.Tensor, opts ...tensor.FuncOpt) (tensor.Tensor, error) {
			return op(number(x[0].Dtype(), 1.5), x[0], append(opts, always...)...)
		},
	}
}

func TestArithmetic(t *testing.T) {
	for name, op := range map[string]ofTwo{
		"Add": tensor.Add, "Sub": tensor.Sub, "Mul": tensor.Mul, "Pow": tensor.Pow,
		"MinBetween": tensor.MinBetween, "MaxBetween": tensor.MaxBetween, "Div": tensor.Div,
	} {
		t.Run(name, func(t *testing.T) {
			for _, form := range forms(op) {
				for _, shape := range shapes {
					compareWithOptions(t, form, shape, shape)
				}
			}
		})
	}
}

func TestScalarsInTensors(t *testing.T) {
	two := tensor.New(tensor.FromScalar(2.0), tensor.WithEngine(engine))
	expectValues(t, must(tensor.Sub(vector(1, 5), two)), -1, 3)
	expectValues(t, must(tensor.Sub(two, vector(1, 5))), 1, -3)
	expectValues(t, must(tensor.Mul(two, two)), 4)
}

// The standard engine gives +Inf for all three.
func TestDivisionByZero(t *testing.T) {
	expectValues(t, must(tensor.Div(vector(1, -1, 0), vector(0, 0, 0))), math.Inf(1), math.Inf(-1), math.NaN())
}

func TestComparisons(t *testing.T) {
	for name, op := range map[string]ofTwo{
		"Lt": tensor.Lt, "Lte": tensor.Lte, "Gt": tensor.Gt, "Gte": tensor.Gte,
		"ElEq": tensor.ElEq, "ElNe": tensor.ElNe,
	} {
		t.Run(name, func(t *testing.T) {
			for _, shape := range shapes {
				for _, form := range forms(op) {
					compare(t, form, []tensor.Shape{shape, shape}, func(x []tensor.Tensor, want tensor.Tensor) {
						reuse := layouts["sliced"](tensor.Bool, shape)
						must(form(x, tensor.WithReuse(reuse)))
						expectSame(t, reuse, want)
					})
				}
				for _, form := range forms(op, tensor.AsSameType()) {
					compareWithOptions(t, form, shape, shape)
				}
			}
		})
	}
}

func TestUnary(t *testing.T) {
	for name, op := range map[string]func(tensor.Tensor, ...tensor.FuncOpt) (tensor.Tensor, error){
		"Abs": tensor.Abs, "Neg": tensor.Neg, "Sign": tensor.Sign, "Square": tensor.Square,
		"Cube": tensor.Cube, "Sqrt": tensor.Sqrt, "InvSqrt": tensor.InvSqrt, "Inv": tensor.Inv,
		"Exp": tensor.Exp, "Log": tensor.Log, "Log2": tensor.Log2, "Tanh": tensor.Tanh,
	} {
		t.Run(name, func(t *testing.T) {
			for _, shape := range shapes {
				compareWithOptions(t, func(x []tensor.Tensor, opts ...tensor.FuncOpt) (tensor.Tensor, error) {
					return op(x[0], opts...)
				}, shape)
			}
		})
	}
}

func TestFMA(t *testing.T) {
	a, y := laidOut("sliced", vector(1, 2, 3)), laidOut("sliced", vector(10, 20, 30))
	must(tensor.FMA(a, vector(2, 3, 4), y))
	must(tensor.FMA(a, 100.0, y))
	expectValues(t, y, 112, 226, 342)
}

func TestSoftMax(t *testing.T) {
	for _, shape := range shapes {
		for axis := -1; axis < len(shape); axis++ {
			for _, op := range []func(tensor.Tensor, int, ...tensor.FuncOpt) (tensor.Tensor, error){tensor.SoftMax, tensor.LogSoftMax} {
				compareWithOptions(t, func(x []tensor.Tensor, opts ...tensor.FuncOpt) (tensor.Tensor, error) {
					return op(x[0], axis, opts...)
				}, shape)
			}
			for _, op := range []func(_, _ tensor.Tensor, _ int, _ ...tensor.FuncOpt) (tensor.Tensor, error){tensor.SoftMaxB, tensor.LogSoftMaxB} {
				compareWithOptions(t, func(x []tensor.Tensor, opts ...tensor.FuncOpt) (tensor.Tensor, error) {
					return op(x[0], x[1], axis, opts...)
				}, shape, shape)
			}
		}
	}
}

func TestSoftMaxOfMaskedAndLargeScores(t *testing.T) {
	masked := math.Inf(-1)
	x := vector(0, masked, 1e4, 1e4, masked, masked)
	must(0, x.Reshape(3, 2))
	expectValues(t, must(tensor.SoftMax(x, 1)), 1, 0, 0.5, 0.5, 0, 0)
}

func TestProducts(t *testing.T) {
	for _, c := range []struct {
		op   func(a, b tensor.Tensor, opts ...tensor.FuncOpt) (tensor.Tensor, error)
		a, b tensor.Shape
	}{
		{tensor.MatMul, tensor.Shape{3, 5}, tensor.Shape{5, 4}},
		{tensor.MatMul, tensor.Shape{40, 70}, tensor.Shape{70, 33}},
		{tensor.MatMul, tensor.Shape{4, 1}, tensor.Shape{1, 6}},
		{tensor.MatVecMul, tensor.Shape{3, 5}, tensor.Shape{5}},
		{tensor.MatVecMul, tensor.Shape{3, 5}, tensor.Shape{5, 1}},
		{tensor.MatVecMul, tensor.Shape{3, 5}, tensor.Shape{1, 5}},
		{tensor.Outer, tensor.Shape{3}, tensor.Shape{7}},
		{tensor.Dot, tensor.Shape{3, 5}, tensor.Shape{5, 4}},
		{tensor.Dot, tensor.Shape{3, 5}, tensor.Shape{5}},
	} {
		op := func(x []tensor.Tensor, opts ...tensor.FuncOpt) (tensor.Tensor, error) {
			return c.op(x[0], x[1], opts...)
		}
		compare(t, op, []tensor.Shape{c.a, c.b}, func(x []tensor.Tensor, want tensor.Tensor) {
			expectReuseAndIncr(t, op, x, want, "dense") // the tensor package reshapes it
		})
	}
}

func TestProductIntoAView(t *testing.T) {
	a, b := random(tensor.Float32, tensor.Shape{3, 5}), random(tensor.Float32, tensor.Shape{5, 4})
	for _, layout := range layouts {
		out := layout(tensor.Float32, tensor.Shape{3, 4})
		must(0, engine.MatMul(a, b, out))
		expectSame(t, out, must(tensor.MatMul(a, b)))
	}
}

func TestInner(t *testing.T) {
	a, b := laidOut("sliced", vector(1, 2, 3)), laidOut("sliced", vector(4, 5, 6))
	if got := must(tensor.Inner(a, b)); got != 32.0 {
		t.Fatalf("got %v", got)
	}
	expectValues(t, must(tensor.Dot(a, b)), 32)
	total := tensor.New(tensor.FromScalar(10.0))
	must(tensor.Dot(a, b, tensor.WithIncr(total)))
	expectValues(t, total, 42)
}

func TestReductions(t *testing.T) {
	for _, op := range []func(*tensor.Dense, ...int) (*tensor.Dense, error){
		(*tensor.Dense).Sum, (*tensor.Dense).Max, (*tensor.Dense).Min,
	} {
		for _, along := range [][]int{nil, {0}, {1}, {2}, {0, 2}, {2, 1}, {0, 1, 2}} {
			compare(t, func(x []tensor.Tensor, _ ...tensor.FuncOpt) (tensor.Tensor, error) {
				return op(x[0].(*tensor.Dense), along...)
			}, []tensor.Shape{{2, 3, 5}}, nil)
		}
	}
}

func TestConcat(t *testing.T) {
	for axis, other := range []tensor.Shape{{4, 3, 5}, {2, 2, 5}, {2, 3, 9}} {
		compare(t, func(x []tensor.Tensor, _ ...tensor.FuncOpt) (tensor.Tensor, error) {
			return tensor.Concat(axis, x[0], x[1:]...)
		}, []tensor.Shape{{2, 3, 5}, other, {2, 3, 5}}, nil)
	}
	ids := tensor.New(tensor.WithBacking([]int{7, 8}), tensor.WithEngine(engine))
	expectValues(t, must(tensor.Concat(0, ids, ids)), 7, 8, 7, 8)
}

func TestRepeat(t *testing.T) {
	for _, shape := range []tensor.Shape{{5}, {3, 19}, {2, 3, 5}} {
		for axis := range shape {
			compare(t, func(x []tensor.Tensor, _ ...tensor.FuncOpt) (tensor.Tensor, error) {
				return tensor.Repeat(x[0], axis, 3)
			}, []tensor.Shape{shape}, func(x []tensor.Tensor, want tensor.Tensor) {
				reuse := layouts["sliced"](want.Dtype(), want.Shape())
				must(tensor.RepeatReuse(x[0], reuse, axis, 3))
				expectSame(t, reuse, want)
			})
		}
	}
}

func TestTranspose(t *testing.T) {
	want := random(tensor.Float32, tensor.Shape{2, 3, 5})
	got := laidOut("transposed", want)
	must(0, got.Transpose())
	expectSame(t, tensor.New(tensor.WithBacking(got.Data()), tensor.WithShape(2, 3, 5)), want)
}
