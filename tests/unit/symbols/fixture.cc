// A library whose calls lie at known lines. Each entry returns a return address, as an allocator
// would see it, and stores the lines of the calls that led there, innermost first.
#include <cstdint>

__attribute__((noipa)) static uintptr_t caller() {
    return reinterpret_cast<uintptr_t>(__builtin_return_address(0));
}

// The addition keeps the call from being a jump.
#define CALL(lines) (*(lines) = __LINE__, caller() + zero)
static volatile uintptr_t zero;

namespace shop {
struct Cart {
    __attribute__((always_inline)) static uintptr_t add(int *lines) {
        return CALL(lines);
    }
};
} // namespace shop

extern "C" uintptr_t through_inline(int *lines) {
    return lines[1] = __LINE__, shop::Cart::add(lines);
}

extern "C" uintptr_t through_lambda(int *lines) {
    auto lambda = [](int *out) __attribute__((noipa)) {
        return CALL(out);
    };
    return lambda(lines) + zero;
}
