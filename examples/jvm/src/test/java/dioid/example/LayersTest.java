package dioid.example;

import static org.junit.jupiter.api.Assertions.assertArrayEquals;
import static org.junit.jupiter.api.Assertions.assertEquals;
import static org.junit.jupiter.api.Assertions.assertThrows;
import static org.junit.jupiter.api.Assertions.assertTrue;

import java.util.Arrays;
import java.util.List;
import java.util.stream.IntStream;
import org.junit.jupiter.api.AfterEach;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.api.function.Executable;

class LayersTest {
    private final Context context = new Context();
    private final MaskedSelect select = new MaskedSelect(context);
    private final SequenceStack stack = new SequenceStack(context);

    @AfterEach
    void close() {
        context.close();
    }

    private static Tensor counting(long... shape) {
        float[] values = new float[(int) Arrays.stream(shape).reduce(1, (a, b) -> a * b)];
        for (int i = 0; i < values.length; i++) {
            values[i] = i + 1;
        }
        return Tensor.of(values, shape);
    }

    private static void assertHolds(Tensor tensor, float... values) {
        assertArrayEquals(values, tensor.toArray());
    }

    private static void assertRefused(String words, Executable call) {
        String message = assertThrows(IllegalArgumentException.class, call).getMessage();
        assertTrue(message.contains(words), message);
    }

    @Test
    void theDescriptorHasTheLayoutOfC() {
        assertEquals(144, new Descriptor().size());
    }

    @Test
    void selectionGoesInRowMajorOrderWhateverTheStrides() {
        Tensor mask = Tensor.of(new float[] {0, 1, 1, 0, 0.5f, 1}, 2, 3);
        assertHolds(select.forward(counting(2, 3), mask), 2, 3, 5, 6);
        assertHolds(select.forward(counting(3, 2).transposed(0, 1), mask), 3, 5, 4, 6);
        assertHolds(select.backward(mask, counting(4)), 0, 1, 2, 0, 3, 4);
        assertHolds(select.backward(mask.transposed(0, 1), counting(4)), 0, 0, 1, 2, 3, 4);
    }

    @Test
    void aFalseMaskSelectsNothing() {
        Tensor nothing = select.forward(counting(2, 2), Tensor.zeros(2, 2));
        assertArrayEquals(new long[] {0}, nothing.shape());
        assertHolds(select.backward(Tensor.zeros(2, 2), nothing), 0, 0, 0, 0);
    }

    @Test
    void positionsPastTheDigitsOfAFloatStayExact() {
        int count = (1 << 24) + 3;
        Tensor mask = Tensor.zeros(count);
        mask.buffer.put(count - 2, 1);
        Tensor gradient = select.backward(mask, Tensor.of(new float[] {7}, 1));
        assertEquals(7, gradient.buffer.get(count - 2));
        assertHolds(select.forward(gradient, mask), 7);
    }

    @Test
    void sequencesOfUnequalLengthsAreStackedAndCropped() {
        List<Tensor> inputs = List.of(
                counting(1, 2, 2), Tensor.zeros(0, 2, 1), counting(1, 3, 2).transposed(1, 2), counting(2, 2, 1));
        SequenceStack.Stacked stacked = stack.forward(inputs);
        assertArrayEquals(new long[] {4, 2, 3}, stacked.data().shape());
        assertHolds(stacked.data(), 1, 2, 0, 3, 4, 0, 1, 3, 5, 2, 4, 6, 1, 0, 0, 2, 0, 0, 3, 0, 0, 4, 0, 0);
        assertHolds(stacked.mask(), 1, 1, 0, 1, 1, 1, 1, 0, 0, 1, 0, 0);
        List<Tensor> gradients = stack.backward(inputs, counting(4, 2, 3));
        assertHolds(gradients.get(0), 1, 2, 4, 5);
        assertHolds(gradients.get(1));
        assertHolds(gradients.get(2), 7, 8, 9, 10, 11, 12);
        assertHolds(gradients.get(3), 13, 16, 19, 22);
    }

    @Test
    void refusalsNameTheirCause() {
        assertRefused("[3], not [4]", () -> select.backward(counting(2, 2), counting(3)));
        assertRefused("[5], not [4]", () -> select.backward(counting(2, 2), counting(5)));
        assertRefused("[2], not [3]", () -> select.forward(counting(3), counting(2)));
        assertRefused("dioid_stack_padded", () -> stack.forward(List.of(counting(1, 2, 2), counting(1, 1, 2))));
        assertRefused("[1, 2, 1], not", () -> stack.backward(List.of(counting(1, 2, 2)), counting(1, 2, 1)));
        assertRefused("not [1, 2, 2]", () -> stack.backward(List.of(counting(1, 2, 2)), counting(1, 2, 3)));
        assertRefused("one or more", () -> stack.forward(List.of()));
        context.close();
        assertThrows(IllegalStateException.class, () -> select.forward(counting(1), counting(1)));
    }

    @Test
    void threadsShareAContextAndGetTheirOwnErrors() {
        IntStream.range(2, 200).parallel().forEach(n -> {
            assertArrayEquals(counting(n).toArray(), select.forward(counting(n), counting(n)).toArray());
            assertRefused("[1, " + n + ", 1]", () -> stack.forward(List.of(counting(1, 1, 1), counting(1, n, 1))));
        });
    }
}
