/* As much of DLPack's ABI as dioid/dlpack.h reads, so that pip needs no header package. */
#pragma once

#include <stdint.h>

#define DLPACK_DLPACK_H_

enum { kDLCPU = 1 };
enum { kDLInt = 0, kDLUInt = 1, kDLFloat = 2 };

typedef struct DLDataType {
    uint8_t code, bits;
    uint16_t lanes;
} DLDataType;

/* The first member of the DLManagedTensor in a capsule named "dltensor". */
typedef struct DLTensor {
    void *data;
    struct {
        int32_t device_type, device_id;
    } device;
    int32_t ndim;
    DLDataType dtype;
    int64_t *shape, *strides;
    uint64_t byte_offset;
} DLTensor;
