package dioid_test

import (
	"fmt"
	"math"
	"math/rand"
	"testing"

	"dioid"

	"gorgonia.org/gorgonia"
	"gorgonia.org/tensor"
)

type sizes struct{ batch, inputs, hidden, classes int }

// newTrainer makes a classifier with two hidden layers, and data that it can learn. Each call of the
// result is a step of gradient descent, and gives the loss before it.
func newTrainer(e tensor.Engine, s sizes) func() float32 {
	graph, source := gorgonia.NewGraph(), rand.New(rand.NewSource(1))
	normal := func(name string, rows, columns int, deviation float64) *gorgonia.Node {
		values := dense(e, tensor.Float32, rows, columns)
		for i := range values.Size() {
			values.Set(i, float32(source.NormFloat64()*deviation))
		}
		return gorgonia.NodeFromAny(graph, values, gorgonia.WithName(name))
	}
	x, labels := normal("x", s.batch, s.inputs, 1), normal("labels", s.batch, s.classes, 0)
	for row := range s.batch {
		must(0, labels.Value().(tensor.Tensor).SetAt(float32(1), row, source.Intn(s.classes)))
	}

	var parameters gorgonia.Nodes
	layer := func(x *gorgonia.Node, width int) *gorgonia.Node {
		inputs := x.Shape()[1]
		weights := normal(fmt.Sprint("weights", len(parameters)), inputs, width, 1/math.Sqrt(float64(inputs)))
		bias := normal(fmt.Sprint("bias", len(parameters)), 1, width, 0.1)
		parameters = append(parameters, weights, bias)
		return must(gorgonia.BroadcastAdd(must(gorgonia.Mul(x, weights)), bias, nil, []byte{0}))
	}
	x = must(gorgonia.Rectify(layer(x, s.hidden)))
	x = must(gorgonia.Tanh(layer(x, s.hidden)))
	x = must(gorgonia.Log(must(gorgonia.SoftMax(layer(x, s.classes)))))
	loss := must(gorgonia.Neg(must(gorgonia.Mean(must(gorgonia.Sum(must(gorgonia.HadamardProd(x, labels)), 1))))))
	var value gorgonia.Value
	gorgonia.Read(loss, &value)
	must(gorgonia.Grad(loss, parameters...))

	machine := gorgonia.NewTapeMachine(graph, gorgonia.BindDualValues(parameters...), gorgonia.WithEngine(e))
	solver := gorgonia.NewVanillaSolver(gorgonia.WithLearnRate(0.2))
	return func() float32 {
		defer machine.Reset()
		must(0, machine.RunAll())
		must(0, solver.Step(gorgonia.NodesToValueGrads(parameters)))
		return value.Data().(float32)
	}
}

func TestNetworkLearnsAsOnTheStandardEngine(t *testing.T) {
	small := sizes{32, 20, 48, 5}
	ours, theirs := newTrainer(engine, small), newTrainer(gorgonia.StandardEngine{}, small)
	var losses []float32
	for step := range 60 {
		got, want := ours(), theirs()
		if !(math.Abs(float64(got-want)) <= 1e-4*float64(want)) {
			t.Fatalf("step %d: the loss is %v, want %v", step, got, want)
		}
		losses = append(losses, got)
	}
	if losses[len(losses)-1] > losses[0]/10 {
		t.Fatalf("it did not learn: %v", losses)
	}
}

func BenchmarkTrainingStep(b *testing.B) {
	for _, s := range []sizes{{16, 32, 32, 10}, {64, 256, 128, 10}, {128, 784, 512, 10}} {
		for _, c := range []struct {
			name   string
			engine tensor.Engine
		}{{"standard", gorgonia.StandardEngine{}}, {"float32", tensor.Float32Engine{}}, {"dioid", dioid.Engine{}}} {
			b.Run(fmt.Sprintf("%dx%dx%d/%s", s.batch, s.inputs, s.hidden, c.name), func(b *testing.B) {
				step := newTrainer(c.engine, s)
				step()
				b.ResetTimer()
				for range b.N {
					step()
				}
			})
		}
	}
}
