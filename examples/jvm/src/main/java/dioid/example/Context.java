package dioid.example;

import static dioid.example.Dioid.LIBRARY;

import com.sun.jna.Pointer;
import com.sun.jna.ptr.PointerByReference;
import java.util.function.ToIntFunction;

/**
 * The library's scratch and last error. A virtual thread may change its carrier between two calls,
 * so the layers do not use the library's context for the current thread.
 */
public final class Context implements AutoCloseable {
    private Pointer handle;

    public Context() {
        PointerByReference created = new PointerByReference();
        if (LIBRARY.dioid_context_create(created) != 0) {
            throw new IllegalStateException(LIBRARY.dioid_last_error(null));
        }
        handle = created.getValue();
    }

    /** Makes one call at a time, and turns a refusal into an exception. */
    synchronized void run(ToIntFunction<Pointer> call) {
        if (handle == null) {
            throw new IllegalStateException("the context is closed");
        }
        if (call.applyAsInt(handle) != 0) {
            throw new IllegalArgumentException(LIBRARY.dioid_last_error(handle));
        }
    }

    @Override
    public synchronized void close() {
        LIBRARY.dioid_context_destroy(handle);
        handle = null;
    }
}
