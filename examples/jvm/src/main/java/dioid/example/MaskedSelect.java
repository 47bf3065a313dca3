package dioid.example;

import static dioid.example.Dioid.LIBRARY;

import com.sun.jna.ptr.LongByReference;
import java.util.Arrays;

/** Selects the elements where a mask of the same shape is not zero, like BigDL's layer. */
public final class MaskedSelect {
    private final Context context;

    public MaskedSelect(Context context) {
        this.context = context;
    }

    public Tensor forward(Tensor input, Tensor mask) {
        if (!Arrays.equals(input.shape, mask.shape)) {
            throw new IllegalArgumentException("the mask has the shape " + Arrays.toString(mask.shape)
                    + ", not " + Arrays.toString(input.shape));
        }
        Descriptor chosen = Descriptor.of(mask);
        LongByReference count = new LongByReference();
        context.run(ctx -> LIBRARY.dioid_mask_count(ctx, chosen, count, 0));
        Tensor output = Tensor.zeros(count.getValue());
        context.run(ctx -> LIBRARY.dioid_masked_select(
                ctx, Descriptor.of(input), chosen, Descriptor.of(output), null, 0));
        return output;
    }

    /** Returns the input's gradient. */
    public Tensor backward(Tensor mask, Tensor gradOutput) {
        Tensor gradInput = Tensor.zeros(mask.shape);
        context.run(ctx -> LIBRARY.dioid_masked_select_backward(
                ctx, Descriptor.of(mask), Descriptor.of(gradOutput), Descriptor.of(gradInput), 0));
        return gradInput;
    }
}
