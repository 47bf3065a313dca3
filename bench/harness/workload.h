// A workload is a call to time, with the inputs and outputs that it owns.
#pragma once

#include <dioid/dioid.h>

#include <functional>
#include <memory>
#include <string>
#include <vector>

using Shape = std::vector<int64_t>;

Shape without(Shape shape, int axis);
// Puts an axis for the components in front, if there is more than one component.
Shape with_components(int64_t components, Shape shape);

struct Workload {
    std::function<void()> run;
    int64_t elements;
    int64_t bytes; // of all the tensors that the call is given
};

struct Setting {
    std::string isa;
    int32_t dtype;
    int threads;
};

enum class Pass { forward, forward_with_where, backward };

std::shared_ptr<dioid_context> context_for(const Setting &setting);
// Throws the context's message unless the status is DIOID_OK.
void require_ok(const dioid_context *ctx, dioid_status status);

// Runs `call` once, which warms the scratch and lets a refusal surface before any timing.
template <class Call>
Workload checked(const Setting &setting, int64_t elements, int64_t bytes, Call call) {
    const auto ctx = context_for(setting);
    require_ok(ctx.get(), call(ctx.get()));
    return {[ctx, call] { call(ctx.get()); }, elements, bytes};
}

enum class Values {
    normal,
    masked,      // 90% are -inf
    half_masked, // 50% are -inf
    spread,      // uniform over [-200, 200]
    ascending,   // along the last axis
    descending,
    constant
};

// A dense tensor that owns its memory. Copies share the memory.
struct Array {
    Array(int32_t dtype, const Shape &shape);
    Array(int32_t dtype, const Shape &shape, Values values);
    // Out of line, since every workload's closure copies and destroys several arrays.
    Array(const Array &other);
    Array &operator=(const Array &other);
    ~Array();

    template <class T> T *data() const { return static_cast<T *>(view.data); }
    int64_t bytes() const { return count * dioid_dtype_size(view.dtype); }

    int64_t count;
    dioid_tensor view;
    std::shared_ptr<void> memory;
};

// The shape is {batch, lists, length}. Each list is in descending order.
Array sorted_lists(int32_t dtype, const Shape &shape);
Array list_ids(const Shape &shape);

// Random integers, which are the same in each run.
class Draws {
  public:
    Draws();
    int32_t below(int64_t limit);
    // Integers below `limit`, or with `distinct` a permutation of the array's positions.
    Array indices(const Shape &shape, int64_t limit, bool distinct);

  private:
    struct Engine; // hidden, because <random> is slow to compile
    std::shared_ptr<Engine> engine;
};
