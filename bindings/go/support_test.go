package dioid_test

import (
	"math"
	"math/rand"
	"slices"
	"testing"

	"dioid"

	"gorgonia.org/tensor"
)

var (
	engine = dioid.Engine{}
	floats = []tensor.Dtype{tensor.Float32, tensor.Float64}
	shapes = []tensor.Shape{{5}, {4, 1}, {1, 3}, {3, 19}, {2, 3, 5}}
)

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

func each(shape tensor.Shape, visit func(at []int)) {
	at := make([]int, len(shape))
	for flat := range shape.TotalSize() {
		for axis := len(shape) - 1; axis >= 0; axis-- {
			at[axis], flat = flat%shape[axis], flat/shape[axis]
		}
		visit(at)
	}
}

func number(dtype tensor.Dtype, x float64) any {
	if dtype == tensor.Float32 {
		return float32(x)
	}
	return x
}

func dense(e tensor.Engine, dtype tensor.Dtype, shape ...int) *tensor.Dense {
	return tensor.New(tensor.Of(dtype), tensor.WithShape(shape...), tensor.WithEngine(e))
}

// random has the standard engine. Its values are few, so that comparisons tie, and none is 0.
func random(dtype tensor.Dtype, shape tensor.Shape) *tensor.Dense {
	t := dense(tensor.StdEng{}, dtype, shape...)
	for i := range t.Size() {
		t.Set(i, number(dtype, float64(rand.Intn(6))-2.5))
	}
	return t
}

// The layouts make an empty tensor with dioid's engine. The standard engine is wrong on several, so it
// is only ever given dense tensors.
var layouts = map[string]func(tensor.Dtype, tensor.Shape) tensor.Tensor{
	"dense": func(dtype tensor.Dtype, shape tensor.Shape) tensor.Tensor { return dense(engine, dtype, shape...) },
	"transposed": func(dtype tensor.Dtype, shape tensor.Shape) tensor.Tensor {
		reversed := shape.Clone()
		slices.Reverse(reversed)
		t := dense(engine, dtype, reversed...)
		return must(t, t.T())
	},
	"column-major": func(dtype tensor.Dtype, shape tensor.Shape) tensor.Tensor {
		if shape.IsVector() { // on which At fails
			return dense(engine, dtype, shape...)
		}
		return tensor.New(tensor.Of(dtype), tensor.WithShape(shape...), tensor.AsFortran(nil), tensor.WithEngine(engine))
	},
	"sliced": func(dtype tensor.Dtype, shape tensor.Shape) tensor.Tensor {
		larger, cuts := shape.Clone(), make([]tensor.Slice, len(shape))
		for axis, length := range shape {
			if length > 1 { // a slice drops a unit axis
				larger[axis], cuts[axis] = 2*length+3, tensor.S(1, 2*length+1, 2)
			}
		}
		return must(dense(engine, dtype, larger...).Slice(cuts...))
	},
}

func laidOut(layout string, source tensor.Tensor) tensor.Tensor {
	t := layouts[layout](source.Dtype(), source.Shape())
	each(source.Shape(), func(at []int) { must(0, t.SetAt(must(source.At(at...)), at...)) })
	return t
}

func valuesOf(t tensor.Tensor) (values []float64) {
	each(t.Shape(), func(at []int) {
		var element any
		if t.Shape().IsScalar() {
			element = t.ScalarValue()
		} else {
			element = must(t.At(at...))
		}
		switch x := element.(type) {
		case float32:
			values = append(values, float64(x))
		case int:
			values = append(values, float64(x))
		case bool:
			values = append(values, map[bool]float64{true: 1}[x])
		default:
			values = append(values, x.(float64))
		}
	})
	return values
}

func expectValues(t *testing.T, got tensor.Tensor, want ...float64) {
	t.Helper()
	tolerance := map[tensor.Dtype]float64{tensor.Float32: 1e-5, tensor.Float64: 1e-13}[got.Dtype()]
	if values := valuesOf(got); !slices.EqualFunc(values, want, func(x, y float64) bool {
		return x == y || math.IsNaN(x) && math.IsNaN(y) || math.Abs(x-y)/max(1, math.Abs(y)) <= tolerance
	}) {
		t.Fatalf("got %v, want %v", values, want)
	}
}

func expectSame(t *testing.T, got, want tensor.Tensor) {
	t.Helper()
	if got.Dtype() != want.Dtype() || !slices.Equal(got.Shape(), want.Shape()) {
		t.Fatalf("got %v %v, want %v %v", got.Dtype(), got.Shape(), want.Dtype(), want.Shape())
	}
	expectValues(t, got, valuesOf(want)...)
}

// An operation calls the tensor package, which chooses the engine by the operands.
type operation func(operands []tensor.Tensor, opts ...tensor.FuncOpt) (tensor.Tensor, error)

// compare tries all pairs of layouts, and gives each result to more.
func compare(t *testing.T, op operation, shapes []tensor.Shape, more func(operands []tensor.Tensor, want tensor.Tensor)) {
	t.Helper()
	for _, dtype := range floats {
		for first := range layouts {
			for others := range layouts {
				var plain, operands []tensor.Tensor
				for i, shape := range shapes {
					plain = append(plain, random(dtype, shape))
					operands = append(operands, laidOut([]string{first, others}[min(i, 1)], plain[i]))
				}
				before := valuesOf(operands[0])
				want, got := must(op(plain)), must(op(operands))
				expectSame(t, got, want)
				expectValues(t, operands[0], before...)
				if got.Engine() != engine {
					t.Fatalf("the result has the engine %T", got.Engine())
				}
				if more != nil {
					more(operands, want)
				}
				tensor.WithEngine(dioid.Engine{ISA: "none"})(operands[0])
				if _, err := op(operands); err == nil {
					t.Fatal("it was left to the standard engine")
				}
			}
		}
	}
}

func expectReuseAndIncr(t *testing.T, op operation, operands []tensor.Tensor, want tensor.Tensor, layout string) {
	t.Helper()
	reuse := layouts[layout](want.Dtype(), want.Shape())
	if must(op(operands, tensor.WithReuse(reuse))) != reuse {
		t.Fatal("reuse was not returned")
	}
	expectSame(t, reuse, want)

	start := random(want.Dtype(), want.Shape())
	incr := laidOut(layout, start)
	if must(op(operands, tensor.WithIncr(incr))) != incr {
		t.Fatal("incr was not returned")
	}
	expectSame(t, incr, must(tensor.Add(start, want)))
}

func compareWithOptions(t *testing.T, op operation, shapes ...tensor.Shape) {
	t.Helper()
	compare(t, op, shapes, func(operands []tensor.Tensor, want tensor.Tensor) {
		for layout := range layouts {
			expectReuseAndIncr(t, op, operands, want, layout)
		}
		if must(op(operands, tensor.UseUnsafe())) != operands[0] {
			t.Fatal("the operand was not returned")
		}
		expectSame(t, operands[0], want)
	})
}
