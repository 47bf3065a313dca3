/* Versions, statuses and flags. */
#ifndef DIOID_BASE_H
#define DIOID_BASE_H

#include <stdint.h>

#define DIOID_VERSION_MAJOR 1
#define DIOID_VERSION_MINOR 1
#define DIOID_VERSION_PATCH 0

/* A DLL takes its exports from a list, so that the same objects serve the static library. */
#if defined(__GNUC__) && !defined(_WIN32)
#define DIOID_API __attribute__((visibility("default")))
#else
#define DIOID_API
#endif

#ifdef __cplusplus
extern "C" {
#endif

typedef int32_t dioid_status;
enum {
    DIOID_OK = 0,
    DIOID_ERROR_ARGUMENT = 1, /* a NULL or misaligned pointer, an unknown constant or flag */
    DIOID_ERROR_DTYPE = 2,
    DIOID_ERROR_SHAPE = 3,
    DIOID_ERROR_AXIS = 4,
    DIOID_ERROR_INDEX = 5,    /* an index out of range */
    DIOID_ERROR_ORDER = 6,    /* a list that should be sorted and is not */
    DIOID_ERROR_OVERLAP = 7,  /* an output shares elements with itself or another argument */
    DIOID_ERROR_OVERFLOW = 8, /* a size past its type or a stated limit */
    DIOID_ERROR_MEMORY = 9,
    DIOID_ERROR_ISA = 10 /* an ISA that this CPU or this build lacks */
};

/* Each operation lists the flags it takes, and refuses all other bits. */
enum {
    /* Add the result to the output, with the semiring's sum if there is one. Without this flag the
     * output's old contents are never read. */
    DIOID_ACCUMULATE = 1 << 0,
    /* Rank the smallest value first. */
    DIOID_SMALLEST = 1 << 1,
    /* Negative indices count from the end. */
    DIOID_FROM_END = 1 << 2,
    /* For a scatter's backward pass: the forward pass copied, and did not accumulate. */
    DIOID_OVERWROTE = 1 << 3,
    /* Refuse a structure that has a -1 anywhere but in its padding. */
    DIOID_COMPLETE = 1 << 4,
    /* A scan leaves each position's own entry out of its sum. */
    DIOID_EXCLUSIVE = 1 << 5,
    /* A scan starts at the last position. */
    DIOID_REVERSE = 1 << 6,
    /* The mask has a bit for each entry, as dioid_mask_pack() writes it. */
    DIOID_PACKED_MASK = 1 << 7
};

/* The version of the library that is loaded, as "major.minor.patch". */
DIOID_API const char *dioid_version(void);

/* Which of "OpenMP", "BLIS" and "SLEEF" the library was built with, in that order and with spaces
 * between them. */
DIOID_API const char *dioid_dependencies(void);

/* The name of a status constant, such as "DIOID_ERROR_SHAPE", or "unknown". */
DIOID_API const char *dioid_status_name(dioid_status status);

#ifdef __cplusplus
}
#endif
#endif
