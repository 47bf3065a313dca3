package dioid_test

import (
	"errors"
	"fmt"
	"runtime"
	"strings"
	"sync"
	"testing"

	"dioid"

	"gorgonia.org/tensor"
)

func Example() {
	scores := tensor.New(tensor.WithEngine(dioid.Engine{}), tensor.WithBacking([]float32{1000, 1000, 0, 0}))
	weights, err := tensor.SoftMax(scores, 0)
	fmt.Println(weights.Data(), err)
	// Output: [0.5 0.5 0 0] <nil>
}

func vector(values ...float64) *tensor.Dense {
	return tensor.New(tensor.WithBacking(values), tensor.WithEngine(engine))
}

func TestOutputsThatOverlapInputs(t *testing.T) {
	x := vector(1, 2, 3, 4, 5)
	head, tail := must(x.Slice(tensor.S(0, 4))), must(x.Slice(tensor.S(1, 5)))
	must(tensor.Add(tail, head, tensor.UseUnsafe()))
	expectValues(t, x, 1, 3, 5, 7, 9)
	must(tensor.Neg(head, tensor.WithIncr(tail)))
	expectValues(t, x, 1, 2, 2, 2, 2)

	square := vector(1, 2, 3, 4)
	must(0, square.Reshape(2, 2))
	must(tensor.MatMul(square, square, tensor.WithReuse(square)))
	expectValues(t, square, 7, 10, 15, 22)
}

func counting(shape ...int) *tensor.Dense {
	values := tensor.Range(tensor.Float64, 1, 1+tensor.ProdInts(shape))
	return tensor.New(tensor.WithBacking(values), tensor.WithShape(shape...), tensor.WithEngine(engine))
}

func TestDotWhereTheStandardEngineFails(t *testing.T) {
	transposed := counting(2, 2)
	must(0, transposed.T())
	for range 2 {
		expectValues(t, must(tensor.Dot(counting(2), transposed)), 5, 11)
	}

	view := must(counting(2, 2, 4).Slice(nil, nil, tensor.S(1, 3)))
	sums := must(tensor.Dot(view, counting(2, 2)))
	expectValues(t, sums, 11, 16, 27, 40, 43, 64, 59, 88)
	must(tensor.Dot(view, counting(2, 2), tensor.WithIncr(sums)))
	expectValues(t, sums, 22, 32, 54, 80, 86, 128, 118, 176)
}

func TestMovesWhereTheStandardEngineFails(t *testing.T) {
	column := must(counting(2, 4).Slice(nil, tensor.S(0)))
	expectValues(t, must(tensor.Repeat(column, 1, 2)), 1, 1, 5, 5)
	expectValues(t, must(tensor.Repeat(column, 0, 1, 2)), 1, 5, 5)
	expectValues(t, must(tensor.Concat(tensor.AllAxes, counting(2), counting(3))), 1, 2, 1, 2, 3)

	fortran := tensor.New(tensor.WithShape(4, 3), tensor.AsFortran(counting(12).Data()), tensor.WithEngine(engine))
	view := must(fortran.Slice(nil, tensor.S(0, 3, 2)))
	must(0, view.T())
	want := valuesOf(view)
	must(0, view.Transpose())
	expectValues(t, view, want...)

	_, err := tensor.Neg(counting(3, 4), tensor.WithReuse(fortran))
	expectError(t, err, "needs the shape (3, 4)")
}

func TestReshapeWithABadSetting(t *testing.T) {
	x := counting(2, 3)
	tensor.WithEngine(dioid.Engine{ISA: "none"})(x)
	must(0, x.T())
	must(0, x.Reshape(6))
	expectValues(t, x, 1, 4, 2, 5, 3, 6)
}

func TestShapesThatTheStandardEngineMatches(t *testing.T) {
	column := laidOut("sliced", vector(1, 2, 3, 4)).(*tensor.Dense).Materialize()
	must(0, column.Reshape(4, 1))
	expectSame(t, must(tensor.Add(vector(4, 3, 2, 1), column)), vector(5, 5, 5, 5))

	fortran := tensor.New(tensor.WithShape(4, 1), tensor.AsFortran([]float64{1, 2, 3, 4}), tensor.WithEngine(engine))
	expectValues(t, must(tensor.Add(fortran, column)), 2, 4, 6, 8)

	reuse := dense(engine, tensor.Float64, 2, 2)
	must(tensor.Neg(vector(1, 2, 3, 4), tensor.WithReuse(reuse)))
	expectSame(t, reuse, vector(-1, -2, -3, -4))
}

func TestTheRestGoesToTheStandardEngine(t *testing.T) {
	ints := tensor.New(tensor.WithBacking([]int{1, 2, 3}), tensor.WithEngine(engine))
	expectValues(t, must(tensor.Add(ints, ints)), 2, 4, 6)
	expectValues(t, must(tensor.Sum(ints)), 6)
	expectValues(t, must(tensor.Mod(vector(5, 7), 4.0)), 1, 3)
	expectValues(t, must(tensor.Repeat(vector(5, 7), 0, 1, 2)), 5, 7, 7)

	masked := tensor.New(tensor.WithBacking([]float64{1, 2, 3}, []bool{false, true, false}), tensor.WithEngine(engine))
	expectValues(t, must(tensor.Neg(masked, tensor.UseUnsafe())), -1, 2, -3)

	deep := dense(engine, tensor.Float64, 1, 1, 1, 1, 1, 1, 1, 1, 2)
	expectValues(t, must(tensor.Exp(deep)), 1, 1)
}

func expectError(t *testing.T, err error, words string) {
	t.Helper()
	if err == nil || !strings.Contains(err.Error(), words) {
		t.Errorf("got the error %v, want one with %q", err, words)
	}
}

func TestRefusalsLeaveOutputs(t *testing.T) {
	x, out := vector(1, 2, 3), vector(7, 8, 9)
	second := func(_ any, err error) error { return err }
	expectError(t, second(tensor.Add(x, vector(1, 2), tensor.WithReuse(out))), "hape mismatch")
	expectError(t, second(tensor.Add(vector(1, 2), 1.0, tensor.WithReuse(out))), "shape mismatch")
	expectError(t, second(tensor.Add(x, float32(1), tensor.WithReuse(out))), "same Dtype")
	expectError(t, second(tensor.Dot(x, x, tensor.WithReuse(out))), "the size and the dtype")
	expectError(t, second(tensor.Sum(x, 0, 0)), "distinct axes")
	expectError(t, second(tensor.SoftMax(x, 1<<32, tensor.WithReuse(out))), "axis")
	expectError(t, engine.Outer(x, x, out), "shape")
	expectValues(t, out, 7, 8, 9)
}

func TestSettings(t *testing.T) {
	x := vector(1, 2)
	expectValues(t, must(dioid.Engine{ISA: "generic", Threads: 2}.Neg(x)), -1, -2)
	_, err := dioid.Engine{ISA: "mmx"}.Neg(x)
	expectError(t, err, "choose from generic")
	if refusal := new(dioid.Error); !errors.As(err, &refusal) || refusal.Status != "DIOID_ERROR_ISA" {
		t.Errorf("got %#v", err)
	}
	_, err = dioid.Engine{Threads: -1}.Neg(x)
	expectError(t, err, "threads is -1")
}

// More goroutines than threads, with collections that free their contexts.
func TestGoroutinesGetTheirOwnResultsAndMessages(t *testing.T) {
	var group sync.WaitGroup
	for id := 2; id < 18; id++ {
		group.Add(1)
		go func() {
			defer group.Done()
			x := dense(engine, tensor.Float64, 300, 300)
			must(0, x.Memset(float64(id)))
			for round := range 20 {
				_, err := tensor.SoftMax(x, id)
				runtime.Gosched()
				expectError(t, err, fmt.Sprint("axis is ", id))
				if got := must(tensor.Sum(x)).ScalarValue(); got != float64(id*300*300) {
					t.Errorf("goroutine %d got %v", id, got)
				}
				if round == id {
					runtime.GC()
				}
			}
		}()
	}
	group.Wait()
}

func TestRepeatsByCountsIntoTheirOwnInput(t *testing.T) {
	x := vector(1, 2, 0, 0)
	must(tensor.RepeatReuse(must(x.Slice(tensor.S(0, 2))), x, 0, 3, 1))
	expectValues(t, x, 1, 1, 1, 2)
}

func TestTransposingAViewLeavesTheRestOfItsParent(t *testing.T) {
	parent := counting(2, 4)
	view := must(parent.Slice(nil, tensor.S(0, 3)))
	must(0, view.T())
	must(0, view.Transpose())
	expectValues(t, view, 1, 5, 2, 6, 3, 7)
	expectValues(t, parent, 1, 2, 3, 4, 5, 6, 7, 8)
}

func TestAProductRefusesAViewThatHasLostItsStrides(t *testing.T) {
	parent := counting(2, 4)
	_, err := tensor.MatMul(counting(2, 2), counting(2, 2), tensor.WithReuse(must(parent.Slice(nil, tensor.S(0, 2)))))
	expectError(t, err, "engine's method")
	expectValues(t, parent, 1, 2, 3, 4, 5, 6, 7, 8)

	must(tensor.MatMul(counting(1, 1), counting(1, 4), tensor.WithReuse(must(parent.Slice(tensor.S(1))))))
	expectValues(t, parent, 1, 2, 3, 4, 1, 2, 3, 4)
}
