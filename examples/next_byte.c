/* usage: next_byte FILE
 *
 * Counts which byte follows each pair of bytes in a file, and asks dioid how predictable that is.
 * The model is a 65536 x 256 matrix of log counts, nearly all of it -inf.
 */
#include <dioid/dioid.h>

#include <errno.h>
#include <inttypes.h>
#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>

enum { BYTES = 256, CONTEXTS = BYTES * BYTES, SHOWN = 6, LIKELIEST = 5, REPEATS = 5 };

static uint64_t counts[CONTEXTS][BYTES];
static float log_counts[CONTEXTS][BYTES];

/* For each context, an element of the variance semiring: its weight is how often it occurs, and its
 * quantity is the entropy of the next byte. Their sum holds the mean of that entropy over the file.
 */
enum { LOG_COUNT, ENTROPY, VARIANCE, COMPONENTS };
static float contexts[COMPONENTS][CONTEXTS], whole_file[COMPONENTS];
static float best_log_counts[CONTEXTS][LIKELIEST];
static int32_t best_bytes[CONTEXTS][LIKELIEST];

static void check(dioid_status status) {
    if (status != DIOID_OK) {
        (void)fprintf(stderr, "next_byte: %s\n", dioid_last_error(NULL));
        exit(EXIT_FAILURE);
    }
}

static dioid_tensor vector(void *data, int32_t dtype, int64_t length) {
    dioid_tensor view;
    check(dioid_tensor_dense(NULL, data, dtype, 1, &length, &view));
    return view;
}

static dioid_tensor matrix(void *data, int32_t dtype, int64_t rows, int64_t columns) {
    dioid_tensor view;
    check(dioid_tensor_dense(NULL, data, dtype, 2, (int64_t[]){rows, columns}, &view));
    return view;
}

/* Returns the file's size. */
static uint64_t count_triples(const char *path) {
    FILE *file = fopen(path, "rb");
    uint64_t size = 0;
    for (int context = 0, byte; file && (byte = getc(file)) != EOF; size++) {
        counts[context][byte] += size >= 2;
        context = (context * BYTES + byte) % CONTEXTS;
    }
    if (!file || ferror(file)) {
        (void)fprintf(stderr, "next_byte: %s: %s\n", path, strerror(errno));
        exit(EXIT_FAILURE);
    }
    (void)fclose(file);
    for (int context = 0; context < CONTEXTS; context++) {
        for (int byte = 0; byte < BYTES; byte++)
            log_counts[context][byte] =
                counts[context][byte] ? logf((float)counts[context][byte]) : -INFINITY;
    }
    return size;
}

static void analyse(void) {
    const dioid_tensor model = matrix(log_counts, DIOID_F32, CONTEXTS, BYTES);
    const dioid_tensor totals = vector(contexts[LOG_COUNT], DIOID_F32, CONTEXTS);
    const dioid_tensor entropies = vector(contexts[ENTROPY], DIOID_F32, CONTEXTS);
    check(dioid_logsumexp(NULL, &model, 1, &totals, 0));
    check(dioid_entropy(NULL, &model, 1, &entropies, 0));

    const dioid_tensor elements = matrix(contexts, DIOID_F32, COMPONENTS, CONTEXTS);
    const dioid_tensor sum = vector(whole_file, DIOID_F32, COMPONENTS);
    check(dioid_sum(NULL, DIOID_VARIANCE, &elements, 0, &sum, NULL, 0));

    const dioid_tensor values = matrix(best_log_counts, DIOID_F32, CONTEXTS, LIKELIEST);
    const dioid_tensor indices = matrix(best_bytes, DIOID_I32, CONTEXTS, LIKELIEST);
    check(dioid_topk(NULL, &model, 1, &values, &indices, 0));
}

/* As in a C string, so that no byte of the file reaches the terminal as a command. */
static void print_byte(int byte) {
    const char *plain = "\n\t\r\"\\", *escaped = "ntr\"\\",
               *found = byte ? strchr(plain, byte) : NULL;
    if (found)
        printf("\\%c", escaped[found - plain]);
    else
        printf(byte >= ' ' && byte <= '~' ? "%c" : "\\x%02x", byte);
}

static void print_continuations(void) {
    float log_count[SHOWN];
    int32_t commonest[SHOWN];
    const dioid_tensor totals = vector(contexts[LOG_COUNT], DIOID_F32, CONTEXTS);
    const dioid_tensor values = vector(log_count, DIOID_F32, SHOWN),
                       indices = vector(commonest, DIOID_I32, SHOWN);
    check(dioid_topk(NULL, &totals, 0, &values, &indices, 0));

    puts("\nThe commonest contexts and their likeliest continuations:");
    for (int i = 0; i < SHOWN && log_count[i] > -INFINITY; i++) {
        const int context = commonest[i];
        printf("  \"");
        print_byte(context / BYTES);
        print_byte(context % BYTES);
        printf("\" ->");
        for (int j = 0; j < LIKELIEST && best_log_counts[context][j] > -INFINITY; j++) {
            printf("  \"");
            print_byte(best_bytes[context][j]);
            printf("\" %.1f%%", 100 * expf(best_log_counts[context][j] - log_count[i]));
        }
        puts("");
    }
}

static double milliseconds(void) {
    struct timespec now;
    (void)timespec_get(&now, TIME_UTC);
    return 1e3 * (double)now.tv_sec + 1e-6 * (double)now.tv_nsec;
}

static void print_times(void) {
    printf("\nlogsumexp, entropy and top-%d of %d x %d (threads: %d; best of %d runs):\n",
           LIKELIEST, CONTEXTS, BYTES, dioid_num_threads(NULL), REPEATS);
    for (int i = 0; dioid_available_isa(i); i++) {
        check(dioid_set_isa(NULL, dioid_available_isa(i)));
        double best = INFINITY;
        for (int repeat = 0; repeat < REPEATS; repeat++) {
            const double start = milliseconds();
            analyse();
            best = fmin(best, milliseconds() - start);
        }
        printf("  %-8s %7.1f ms\n", dioid_isa_name(NULL), best);
    }
}

int main(int argc, char **argv) {
    if (argc != 2) {
        (void)fputs("usage: next_byte FILE\n", stderr);
        return 2;
    }
    const uint64_t size = count_triples(argv[1]);
    if (size < 3) {
        (void)fprintf(stderr, "next_byte: %s has %" PRIu64 " bytes, and needs at least 3\n",
                      argv[1], size);
        return EXIT_FAILURE;
    }
    analyse();
    printf("ISA: %s\n", dioid_isa_name(NULL));
    printf("Size: %" PRIu64 " bytes\n", size);
    printf("Entropy, given the two bytes before: %.4f bits per byte\n",
           whole_file[ENTROPY] / log(2));
    print_continuations();
    print_times();
    return EXIT_SUCCESS;
}
