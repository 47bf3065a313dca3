package dioid.example;

import static dioid.example.Dioid.LIBRARY;

import java.util.List;

/**
 * Joins batches of sequences [batch, features, steps] into one batch, like Deeplearning4j's stack
 * vertex. The shorter ones are padded with zeros.
 */
public final class SequenceStack {
    /** The mask is [batch, 1, steps], with 1 at the steps that are not padding. */
    public record Stacked(Tensor data, Tensor mask) {}

    private final Context context;

    public SequenceStack(Context context) {
        this.context = context;
    }

    public Stacked forward(List<Tensor> inputs) {
        long[] shape = stackedShape(inputs);
        Stacked stacked = new Stacked(Tensor.zeros(shape), Tensor.zeros(shape[0], 1, shape[2]));
        context.run(ctx -> LIBRARY.dioid_stack_padded(ctx, Descriptor.of(inputs), null, inputs.size(),
                0, null, Descriptor.of(stacked.data()), Descriptor.of(stacked.mask()), 0));
        return stacked;
    }

    /** Returns the inputs' gradients, each cropped to its own steps. */
    public List<Tensor> backward(List<Tensor> inputs, Tensor gradOutput) {
        gradOutput.requireShape("the gradient", stackedShape(inputs));
        List<Tensor> gradients = inputs.stream().map(x -> Tensor.zeros(x.shape)).toList();
        context.run(ctx -> LIBRARY.dioid_unstack_padded(
                ctx, Descriptor.of(gradOutput), 0, Descriptor.of(gradients), gradients.size(), 0));
        return gradients;
    }

    private static long[] stackedShape(List<Tensor> inputs) {
        if (inputs.isEmpty() || inputs.stream().anyMatch(x -> x.shape.length != 3)) {
            throw new IllegalArgumentException("it takes one or more inputs [batch, features, steps]");
        }
        long batch = inputs.stream().mapToLong(x -> x.shape[0]).sum();
        long steps = inputs.stream().mapToLong(x -> x.shape[2]).max().getAsLong();
        return new long[] {batch, inputs.get(0).shape[1], steps};
    }
}
