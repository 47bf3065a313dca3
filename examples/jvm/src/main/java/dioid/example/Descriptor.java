package dioid.example;

import com.sun.jna.Native;
import com.sun.jna.Pointer;
import com.sun.jna.Structure;
import java.util.List;

/** A dioid_tensor. JNA needs it to be public. */
@Structure.FieldOrder({"data", "dtype", "rank", "shape", "strides"})
public final class Descriptor extends Structure {
    static final int MAX_RANK = 8;
    private static final int F32 = 1;

    public Pointer data;
    public int dtype;
    public int rank;
    public long[] shape = new long[MAX_RANK];
    public long[] strides = new long[MAX_RANK];

    // The pointer alone would not keep the garbage collector from freeing the buffer during a call.
    private Tensor owner;

    public Descriptor() {
        setAutoRead(false); // the library never writes to a descriptor that an operation is given
    }

    static Descriptor of(Tensor tensor) {
        return new Descriptor().describing(tensor);
    }

    /** They lie side by side, as C's arrays do. There has to be at least one. */
    static Descriptor[] of(List<Tensor> tensors) {
        Descriptor[] array = (Descriptor[]) new Descriptor().toArray(tensors.size());
        for (int i = 0; i < array.length; i++) {
            array[i].describing(tensors.get(i));
        }
        return array;
    }

    private Descriptor describing(Tensor tensor) {
        owner = tensor;
        data = Native.getDirectBufferPointer(owner.buffer);
        dtype = F32;
        rank = tensor.shape.length;
        System.arraycopy(tensor.shape, 0, shape, 0, rank);
        System.arraycopy(tensor.strides, 0, strides, 0, rank);
        return this;
    }
}
