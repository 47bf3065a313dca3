package dioid.example;

import com.sun.jna.Library;
import com.sun.jna.Native;
import com.sun.jna.Pointer;
import com.sun.jna.ptr.LongByReference;
import com.sun.jna.ptr.PointerByReference;

/** The functions of the C library that these layers use. The headers hold their contracts. */
interface Dioid extends Library {
    Dioid LIBRARY = Native.load("dioid", Dioid.class);

    int dioid_context_create(PointerByReference created);

    void dioid_context_destroy(Pointer ctx);

    String dioid_last_error(Pointer ctx);

    int dioid_mask_count(Pointer ctx, Descriptor mask, LongByReference count, int flags);

    int dioid_masked_select(
            Pointer ctx, Descriptor x, Descriptor mask, Descriptor out, LongByReference count, int flags);

    int dioid_masked_select_backward(
            Pointer ctx, Descriptor mask, Descriptor gradOut, Descriptor gradX, int flags);

    int dioid_stack_padded(
            Pointer ctx, Descriptor[] parts, Descriptor[] masks, long count, int axis,
            Descriptor value, Descriptor out, Descriptor outMask, int flags);

    int dioid_unstack_padded(
            Pointer ctx, Descriptor x, int axis, Descriptor[] parts, long count, int flags);
}
