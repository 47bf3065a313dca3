package dioid.example;

import static dioid.example.Dioid.LIBRARY;

import com.sun.jna.ptr.LongByReference;

/** Selects the elements where a mask of the same shape is not zero, like BigDL's layer. */
public final class MaskedSelect {
    private final Context context;

    public MaskedSelect(Context context) {
        this.context = context;
    }

    public Tensor forward(Tensor input, Tensor mask) {
        mask.requireShape("the mask", input.shape);
        Tensor output = Tensor.zeros(count(mask));
        context.run(ctx -> LIBRARY.dioid_masked_select(
                ctx, Descriptor.of(input), Descriptor.of(mask), Descriptor.of(output), null, 0));
        return output;
    }

    /** Returns the input's gradient. */
    public Tensor backward(Tensor mask, Tensor gradOutput) {
        gradOutput.requireShape("the gradient", count(mask));
        Tensor gradInput = Tensor.zeros(mask.shape);
        context.run(ctx -> LIBRARY.dioid_masked_select_backward(
                ctx, Descriptor.of(mask), Descriptor.of(gradOutput), Descriptor.of(gradInput), 0));
        return gradInput;
    }

    private long count(Tensor mask) {
        LongByReference count = new LongByReference();
        context.run(ctx -> LIBRARY.dioid_mask_count(ctx, Descriptor.of(mask), count, 0));
        return count.getValue();
    }
}
