/* Kernels under a boolean mask: turning it into bits, compressing the true entries into a list, and
 * expanding a list back into them. */
#include "exported.h"
#include "kernels/half_scalars.h"
#include "preconditions.h"
#include "simd/bit_lanes.h"
#include "simd/element_sizes.h"

enum { WORD = 64 };

/* With fewer than one true entry in SPARSE, visiting each is quicker than going by vectors. */
enum { SPARSE = 2 * LANES };

/* Both 16-bit floats are 0 if all bits but the sign are. */
INLINE uint64_t nonzero_floats(int size, const char *from) {
    uint64_t word = 0;
    UNROLL_BY(8)
    for (int i = 0; i < WORD; i += LANES, from += (ptrdiff_t)LANES * size) {
        const mask is_true = size == 2
                                 ? ivec_gt(load_narrow(from, 2) & (HALF_SIGN - 1), ivec_splat(0))
                                 : vec_nonzero(vec_load((const real *)from));
        word |= (uint64_t)mask_bits(is_true) << i;
    }
    return word;
}

INLINE bool is_true_at(int size, const char *from, int i) {
    return size == 1   ? from[i] != 0
           : size == 2 ? (((const uint16_t *)from)[i] & (HALF_SIGN - 1)) != 0
                       : ((const real *)from)[i] != 0;
}

INLINE void read_words(int size, bit_mask *m, const char *from) {
    const int64_t whole = m->length / WORD, rest = m->length % WORD;
    uint64_t *words = m->words;
    int64_t count = 0;
    for (int64_t i = 0; i < whole; i++, from += (ptrdiff_t)WORD * size) {
        const uint64_t word =
            size == 1 ? nonzero_bytes((const uint8_t *)from) : nonzero_floats(size, from);
        words[i] = word;
        count += __builtin_popcountll(word);
    }
    uint64_t last = 0;
    for (int i = 0; i < rest; i++)
        last |= (uint64_t)is_true_at(size, from, i) << i;
    if (rest)
        words[whole] = last;
    m->count = count + __builtin_popcountll(last);
}

static void read_mask(bit_mask *m, const void *from, int size) {
    assert(m->length >= 0 && is_element_size(size));
    WITH_CONSTANT_SIZE(read_words, size, m, from);
}

static int64_t count_bytes(const uint8_t *from, int64_t length) {
    typedef uint8_t bytes __attribute__((vector_size(sizeof(vec)), aligned(1)));
    enum { VECTORS = 4, SPAN = VECTORS * sizeof(bytes), ROUNDS = UINT8_MAX / VECTORS };
    assert(length >= 0);
    int64_t count = length;
    for (const uint8_t *end = from + length / SPAN * SPAN; from < end;) {
        bytes zeros = {0};
        for (int round = 0; round < ROUNDS && from < end; round++, from += SPAN) {
            const bytes *v = (const bytes *)from;
            zeros -= (bytes)(((v[0] == 0) + (v[1] == 0)) + ((v[2] == 0) + (v[3] == 0)));
        }
        for (size_t i = 0; i < sizeof zeros; i++)
            count -= zeros[i];
    }
    for (int64_t i = 0; i < length % SPAN; i++)
        count -= from[i] == 0;
    return count;
}

static int64_t count_bits(const uint64_t *words, int64_t length) {
    enum { SUMS = 4 }; /* Zen counts four words in a cycle, and one sum would add only one */
    assert(length >= 0);
    int64_t sums[SUMS] = {0}, i = 0;
    for (; i + SUMS <= length; i += SUMS) {
        UNROLL
        for (int k = 0; k < SUMS; k++)
            sums[k] += __builtin_popcountll(words[i + k]);
    }
    for (; i < length; i++)
        sums[0] += __builtin_popcountll(words[i]);
    return (sums[0] + sums[1]) + (sums[2] + sums[3]);
}

INLINE ivec load_elements(const char *from, int size) {
    return size == sizeof(real) ? ivec_load((const lane_int *)from) : load_narrow(from, size);
}

INLINE void store_elements(char *to, int size, ivec v) {
    if (size == sizeof(real))
        ivec_store((lane_int *)to, v);
    else
        store_narrow(to, size, v);
}

INLINE unsigned lane_bits(uint64_t word, int first) {
    return (unsigned)(word >> first) & ((1U << LANES) - 1);
}

/* The last place in the list at which a word of the mask may be handled by whole vectors: their
 * loads and stores need WORD elements of the list to be left. For a sparse mask it is -1, which
 * leaves all entries to each_true(). */
INLINE int64_t vector_share(const bit_mask *m) {
    return m->count * SPARSE < m->length ? -1 : m->count - WORD;
}

typedef struct move {
    char *to;
    const char *from;
    int64_t start;
} move;
typedef void visit_entry(int size, move m, int64_t position, int64_t place);

/* Writes `first` + the index of each set bit of `word`, and returns the end of those. The first
 * ALWAYS slots are written whether such bits exist or not, which leaves no branch to mispredict in
 * most words of a sparse mask. */
INLINE uint16_t *note_bits(uint16_t *to, uint64_t word, int first) {
    enum { ALWAYS = 4 };
    uint16_t *const end = to + __builtin_popcountll(word);
    do {
        UNROLL
        for (int i = 0; i < ALWAYS; i++, word &= word - 1)
            *to++ = (uint16_t)(first + __builtin_ctzll(word | (uint64_t)1 << (WORD - 1)));
    } while (UNLIKELY(word));
    return end;
}

/* Calls `visit` for each true entry from `position` on, which is a multiple of WORD. `place` is the
 * first such entry's index in the list. */
INLINE void each_true(visit_entry *visit, int size, move job, bit_mask m, int64_t position,
                      int64_t place) {
    enum { BATCH = 64 * WORD };
    uint16_t offsets[BATCH];
    for (; place < m.count; position += BATCH) {
        uint16_t *end = offsets;
        for (int i = 0; i < BATCH && position + i < m.length; i += WORD)
            end = note_bits(end, m.words[(position + i) / WORD], i);
        for (const uint16_t *offset = offsets; offset < end; offset++)
            visit(size, job, position + *offset, place++);
    }
}

INLINE void take_element(int size, move m, int64_t position, int64_t place) {
    memcpy(m.to + place * size, m.from + position * size, (size_t)size);
}

INLINE void take_position(int size, move m, int64_t position, int64_t place) {
    ((lane_int *)m.to)[place] = (lane_int)(m.start + position);
}

INLINE void put_element(int size, move m, int64_t position, int64_t place) {
    memcpy(m.to + position * size, m.from + place * size, (size_t)size);
}

INLINE void put_value(int size, move m, int64_t position, int64_t place) {
    put_element(size, m, position, 0);
}

INLINE void compress_sized(int size, bool numbers, bit_mask m, move job) {
    int64_t position = 0, place = 0;
    for (const int64_t last = vector_share(&m); place <= last; position += WORD) {
        const uint64_t word = m.words[position / WORD];
        if (!word)
            continue;
        UNROLL_BY(8)
        for (int i = 0; i < WORD; i += LANES) {
            const ivec v = numbers ? ivec_iota() + (lane_int)(job.start + position + i)
                                   : load_elements(job.from + (position + i) * size, size);
            store_elements(job.to + place * size, size, ivec_pack(lane_bits(word, i), v));
            place += count_lanes(lane_bits(word, i));
        }
    }
    each_true(numbers ? take_position : take_element, size, job, m, position, place);
}

static void compress(const bit_mask *m, void *list, const void *from, int size) {
    assert(is_counted(m) && is_element_size(size));
    WITH_CONSTANT_SIZE(compress_sized, size, false, *m, (move){list, from});
}

static void positions(const bit_mask *m, void *list, int64_t start) {
    assert(is_counted(m));
    compress_sized(sizeof(real), true, *m, (move){list, NULL, start});
}

INLINE void expand_sized(int size, bool one_value, bit_mask m, move job, const char *rest) {
    const ivec value = ivec_splat(one_value ? load_element(job.from, size) : 0);
    const int64_t last = one_value ? m.count - 1 : vector_share(&m);
    int64_t position = 0, place = 0;
    for (; place <= last && position + WORD <= m.length; position += WORD) {
        const uint64_t word = m.words[position / WORD];
        UNROLL_BY(8)
        for (int i = 0; i < WORD; i += LANES) {
            const unsigned bits = lane_bits(word, i);
            const int64_t offset = (position + i) * size;
            const ivec chosen =
                one_value ? value : ivec_unpack(bits, load_elements(job.from + place * size, size));
            const ivec other = rest ? load_elements(rest + offset, size) : ivec_splat(0);
            store_elements(job.to + offset, size, ivec_select(mask_of_bits(bits), chosen, other));
            place += one_value ? 0 : count_lanes(bits);
        }
        place += one_value ? __builtin_popcountll(word) : 0;
    }
    const size_t bytes = (size_t)((m.length - position) * size);
    if (!rest)
        memset(job.to + position * size, 0, bytes);
    else if (rest != job.to)
        memcpy(job.to + position * size, rest + position * size, bytes);
    each_true(one_value ? put_value : put_element, size, job, m, position, place);
}

static void expand(const bit_mask *m, void *to, const void *list, const void *rest, int size) {
    assert(is_counted(m) && is_element_size(size));
    WITH_CONSTANT_SIZE(expand_sized, size, false, *m, (move){to, list}, rest);
}

static void fill(const bit_mask *m, void *to, const void *value, const void *rest, int size) {
    assert(is_counted(m) && is_element_size(size));
    WITH_CONSTANT_SIZE(expand_sized, size, true, *m, (move){to, value}, rest);
}

const mask_kernels EXPORTED(masks) = {read_mask, count_bytes, count_bits, compress,
                                      positions, expand,      fill};
