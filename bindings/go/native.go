package dioid

// #cgo pkg-config: dioid
// #include <dioid/dioid.h>
// #include <stdlib.h>
import "C"

import (
	"math"
	"reflect"
	"runtime"
	"unsafe"
)

const maxRank = C.DIOID_MAX_RANK

// The types that the library can move, and 0 for the others. It computes on the floats alone.
var dtypes = [reflect.UnsafePointer + 1]C.int32_t{
	reflect.Float32: C.DIOID_F32, reflect.Float64: C.DIOID_F64,
	reflect.Bool: C.DIOID_U8, reflect.Int8: C.DIOID_U8, reflect.Uint8: C.DIOID_U8,
	reflect.Int16: C.DIOID_U16, reflect.Uint16: C.DIOID_U16,
	reflect.Int32: C.DIOID_I32, reflect.Uint32: C.DIOID_I32,
	reflect.Int64: C.DIOID_I64, reflect.Uint64: C.DIOID_I64,
	reflect.Int: C.DIOID_I64, reflect.Uint: C.DIOID_I64,
}

type context struct {
	handle  *C.dioid_context
	pinner  runtime.Pinner
	tensors []C.dioid_tensor // in C's memory, which cgo need not search for pointers at each call
}

func newContext(isa string, threads int) (*context, error) {
	runtime.LockOSThread() // a failure to create one is reported in the thread's own context
	defer runtime.UnlockOSThread()
	var handle *C.dioid_context
	if err := refusal(nil, C.dioid_context_create(&handle)); err != nil {
		return nil, err
	}
	status := C.dioid_status(C.DIOID_OK)
	if isa != "" {
		name := C.CString(isa)
		defer C.free(unsafe.Pointer(name))
		status = C.dioid_set_isa(handle, name)
	}
	if status == C.DIOID_OK && threads != 0 {
		status = C.dioid_set_num_threads(handle, narrow(threads))
	}
	if err := refusal(handle, status); err != nil {
		C.dioid_context_destroy(handle)
		return nil, err
	}
	return &context{handle: handle}, nil
}

func (ctx *context) destroy() {
	C.dioid_context_destroy(ctx.handle)
	C.free(unsafe.Pointer(unsafe.SliceData(ctx.tensors)))
}

func refusal(handle *C.dioid_context, status C.dioid_status) error {
	if status == C.DIOID_OK {
		return nil
	}
	return &Error{C.GoString(C.dioid_status_name(status)), C.GoString(C.dioid_last_error(handle))}
}

// narrow keeps a number that is out of range from wrapping into range.
func narrow(n int) C.int32_t { return C.int32_t(min(max(n, math.MinInt32), math.MaxInt32)) }

func (ctx *context) descriptors(count int) []C.dioid_tensor {
	if count > len(ctx.tensors) {
		C.free(unsafe.Pointer(unsafe.SliceData(ctx.tensors)))
		bytes := count * C.sizeof_dioid_tensor
		memory := C.malloc(C.size_t(bytes))
		clear(unsafe.Slice((*byte)(memory), bytes)) // as bytes, or the collector would follow the garbage
		ctx.tensors = unsafe.Slice((*C.dioid_tensor)(memory), count)
	}
	return ctx.tensors[:count]
}

// C's memory may hold a Go pointer only while that is pinned.
func (ctx *context) describe(v *view, t *C.dioid_tensor) {
	ctx.pinner.Pin(v.data)
	t.data, t.dtype, t.rank = v.data, dtypes[v.dtype.Kind()], C.int32_t(v.rank)
	for axis := range v.rank {
		t.shape[axis], t.strides[axis] = C.int64_t(v.shape[axis]), C.int64_t(v.strides[axis])
	}
}

func (ctx *context) call(k kernel, out *view, accumulate bool, inputs []view) error {
	tensors := ctx.descriptors(len(inputs) + 1)
	defer ctx.pinner.Unpin()
	defer clear(tensors)
	for i := range inputs {
		ctx.describe(&inputs[i], &tensors[i])
	}
	ctx.describe(out, &tensors[len(inputs)])
	args := arguments{ctx: ctx.handle, in: tensors[:len(inputs)], out: &tensors[len(inputs)]}
	if accumulate {
		args.flags = C.DIOID_ACCUMULATE
	}
	return refusal(ctx.handle, k.call(args))
}

type arguments struct {
	ctx   *C.dioid_context
	in    []C.dioid_tensor
	out   *C.dioid_tensor
	flags C.uint32_t
}

// A kernel is a function of the library with its operator, semiring or axis chosen.
type kernel struct {
	call    func(arguments) C.dioid_status
	inPlace bool // its output may be exactly an input
	boolean bool // its output may be of bools
}

func unary(op C.dioid_operator) kernel {
	return kernel{inPlace: true, call: func(a arguments) C.dioid_status {
		return C.dioid_unary(a.ctx, op, &a.in[0], a.out, a.flags)
	}}
}

func binary(op C.dioid_operator) kernel {
	return kernel{inPlace: true, call: func(a arguments) C.dioid_status {
		return C.dioid_binary(a.ctx, op, &a.in[0], &a.in[1], a.out, a.flags)
	}}
}

func comparison(op C.dioid_operator) kernel {
	return kernel{inPlace: true, boolean: true, call: func(a arguments) C.dioid_status {
		return C.dioid_compare(a.ctx, op, &a.in[0], &a.in[1], a.out, a.flags)
	}}
}

func reduction(semiring C.dioid_semiring) func(axis int) kernel {
	return func(axis int) kernel {
		return kernel{call: func(a arguments) C.dioid_status {
			return C.dioid_sum(a.ctx, semiring, &a.in[0], narrow(axis), a.out, nil, a.flags)
		}}
	}
}

var (
	add, sub         = binary(C.DIOID_OP_ADD), binary(C.DIOID_OP_SUB)
	mul, div, pow    = binary(C.DIOID_OP_MUL), binary(C.DIOID_OP_DIV), binary(C.DIOID_OP_POW)
	minimum, maximum = binary(C.DIOID_OP_MINIMUM), binary(C.DIOID_OP_MAXIMUM)

	lt, le = comparison(C.DIOID_OP_LT), comparison(C.DIOID_OP_LE)
	gt, ge = comparison(C.DIOID_OP_GT), comparison(C.DIOID_OP_GE)
	eq, ne = comparison(C.DIOID_OP_EQ), comparison(C.DIOID_OP_NE)

	abs, neg, sign   = unary(C.DIOID_OP_ABS), unary(C.DIOID_OP_NEG), unary(C.DIOID_OP_SIGN)
	square, cube     = unary(C.DIOID_OP_SQUARE), unary(C.DIOID_OP_CUBE)
	sqrt, rsqrt      = unary(C.DIOID_OP_SQRT), unary(C.DIOID_OP_RSQRT)
	exp, log, log2   = unary(C.DIOID_OP_EXP), unary(C.DIOID_OP_LOG), unary(C.DIOID_OP_LOG2)
	reciprocal, tanh = unary(C.DIOID_OP_RECIPROCAL), unary(C.DIOID_OP_TANH)

	sum, greatest, least = reduction(C.DIOID_REAL), reduction(C.DIOID_MAX), reduction(C.DIOID_MIN)

	matmul = kernel{call: func(a arguments) C.dioid_status {
		return C.dioid_matmul(a.ctx, C.DIOID_REAL, &a.in[0], &a.in[1], a.out, nil, a.flags)
	}}

	// To join one part is to copy it.
	copying = concatenation(0)
)

func concatenation(axis int) kernel {
	return kernel{call: func(a arguments) C.dioid_status {
		return C.dioid_concatenate(a.ctx, &a.in[0], C.int64_t(len(a.in)), narrow(axis), a.out, a.flags)
	}}
}

func softmax(axis int) kernel {
	return kernel{inPlace: true, call: func(a arguments) C.dioid_status {
		return C.dioid_softmax(a.ctx, &a.in[0], narrow(axis), a.out, a.flags)
	}}
}

func softmaxBackward(axis int) kernel {
	return kernel{inPlace: true, call: func(a arguments) C.dioid_status {
		return C.dioid_softmax_backward(a.ctx, &a.in[0], narrow(axis), &a.in[1], a.out, a.flags)
	}}
}

func logSoftmax(axis int) kernel {
	return kernel{inPlace: true, call: func(a arguments) C.dioid_status {
		return C.dioid_log_softmax(a.ctx, &a.in[0], narrow(axis), a.out, a.flags)
	}}
}

func logSoftmaxBackward(axis int) kernel {
	return kernel{inPlace: true, call: func(a arguments) C.dioid_status {
		return C.dioid_log_softmax_backward(a.ctx, &a.in[0], narrow(axis), &a.in[1], a.out, a.flags)
	}}
}
