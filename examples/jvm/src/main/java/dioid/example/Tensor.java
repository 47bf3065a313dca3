package dioid.example;

import java.nio.ByteBuffer;
import java.nio.ByteOrder;
import java.nio.FloatBuffer;
import java.util.Arrays;

/** A strided view of floats in a direct buffer, which the library reads and writes in place. */
public final class Tensor {
    final FloatBuffer buffer;
    final long[] shape;
    final long[] strides;

    private Tensor(FloatBuffer buffer, long[] shape, long[] strides) {
        this.buffer = buffer;
        this.shape = shape;
        this.strides = strides;
    }

    public static Tensor zeros(long... shape) {
        if (shape.length > Descriptor.MAX_RANK || Arrays.stream(shape).anyMatch(size -> size < 0)) {
            throw new IllegalArgumentException("no tensor has the shape " + Arrays.toString(shape));
        }
        long[] strides = new long[shape.length];
        long count = 1;
        for (int axis = shape.length - 1; axis >= 0; axis--) {
            strides[axis] = count;
            count = Math.multiplyExact(count, shape[axis]);
        }
        int bytes = Math.toIntExact(Math.multiplyExact(count, Float.BYTES));
        // Java's buffers are big-endian unless they are told otherwise.
        ByteBuffer memory = ByteBuffer.allocateDirect(bytes).order(ByteOrder.nativeOrder());
        return new Tensor(memory.asFloatBuffer(), shape.clone(), strides);
    }

    /** The values are in row-major order. */
    public static Tensor of(float[] values, long... shape) {
        Tensor tensor = zeros(shape);
        if (values.length != tensor.buffer.capacity()) {
            throw new IllegalArgumentException(
                    values.length + " values do not fill the shape " + Arrays.toString(shape));
        }
        tensor.buffer.put(0, values);
        return tensor;
    }

    public long[] shape() {
        return shape.clone();
    }

    void requireShape(String name, long... wanted) {
        if (!Arrays.equals(shape, wanted)) {
            throw new IllegalArgumentException(
                    name + " has the shape " + Arrays.toString(shape) + ", not " + Arrays.toString(wanted));
        }
    }

    /** A view with two axes swapped. */
    public Tensor transposed(int a, int b) {
        Tensor view = new Tensor(buffer, shape.clone(), strides.clone());
        view.shape[a] = shape[b];
        view.shape[b] = shape[a];
        view.strides[a] = strides[b];
        view.strides[b] = strides[a];
        return view;
    }

    /** In row-major order. */
    public float[] toArray() {
        float[] values = new float[buffer.capacity()];
        for (int i = 0; i < values.length; i++) {
            long offset = 0;
            long rest = i;
            for (int axis = shape.length - 1; axis >= 0; rest /= shape[axis--]) {
                offset += rest % shape[axis] * strides[axis];
            }
            values[i] = buffer.get((int) offset);
        }
        return values;
    }
}
