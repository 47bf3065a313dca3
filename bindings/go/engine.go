// Package dioid is an engine for gorgonia.org/tensor, and so for Gorgonia, that runs on the dioid
// library.
//
//	x := tensor.New(tensor.WithEngine(dioid.Engine{}), tensor.WithBacking(data), tensor.WithShape(2, 3))
//	machine := gorgonia.NewTapeMachine(graph, gorgonia.WithEngine(dioid.Engine{}))
//
// It takes dense tensors of float32 or float64 and of rank up to 8, with views and transposes read in
// place. Other tensors, masked and empty ones among them, and other operations go to the standard engine.
//
// A new result of the library is dense, row-major and has this engine. An output may overlap an input in
// any way, and after an error it is as it was. The exception is WithReuse in tensor.MatMul, MatVecMul and
// Outer, which change that tensor before an engine sees it: give views to this engine's methods instead.
package dioid

import (
	"runtime"
	"sync"

	"gorgonia.org/tensor"
)

// Engine is a tensor.Engine. Its zero value is ready to use, from any number of goroutines.
type Engine struct {
	tensor.StdEng

	// Threads limits the threads of each operation. 0 follows DIOID_NUM_THREADS, or else OpenMP.
	Threads int

	// ISA is "generic", "avx2", "avx512" or "neon". "" follows DIOID_ISA, or else takes the fastest.
	ISA string
}

// Error is a refusal by the library.
type Error struct {
	Status  string // such as "DIOID_ERROR_AXIS"
	Message string
}

func (e *Error) Error() string { return e.Message }

// A goroutine may be on another thread by the time that it reads a message, so the threads' default
// contexts are of no use. Each call borrows one, with its scratch, from the pool of its Engine.
var pools sync.Map

func (e Engine) run(k kernel, out *view, accumulate bool, inputs ...view) error {
	found, ok := pools.Load(e)
	if !ok {
		found, _ = pools.LoadOrStore(e, new(sync.Pool))
	}
	pool := found.(*sync.Pool)
	ctx, ok := pool.Get().(*context)
	if !ok {
		var err error
		if ctx, err = newContext(e.ISA, e.Threads); err != nil {
			return err
		}
		runtime.SetFinalizer(ctx, (*context).destroy)
	}
	defer pool.Put(ctx)
	return ctx.call(k, out, accumulate, inputs)
}
