// Prints what C++'s new and delete do, to be compared with what they do over glibc.
#include <cstdint>
#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <new>

struct alignas(4096) Page {
    char bytes[4096];
};

struct Counted {
    static int alive;
    Counted() {
        alive++;
    }
    ~Counted() {
        alive--;
    }
};
int Counted::alive;

#ifdef REPLACES
// Every other unaligned form must come through these two.
static long news, deletes;

void *operator new(std::size_t bytes) {
    news++;
    if (void *object = std::malloc(bytes))
        return object;
    throw std::bad_alloc();
}

void operator delete(void *object) noexcept {
    deletes++;
    std::free(object);
}
#endif

static volatile std::size_t huge = std::size_t{1} << 55;
static int handler_calls;

template <typename Function> static void try_to(const char *what, Function allocate) {
    handler_calls = 0;
    std::set_new_handler([] {
        if (++handler_calls == 3)
            std::set_new_handler(nullptr);
    });
    try {
        std::printf("%s gave %s", what, allocate() ? "memory" : "null");
    } catch (const std::bad_alloc &error) {
        std::printf("%s threw %s", what, error.what());
    }
    std::printf(" after %d calls of the handler\n", handler_calls);
}

int main() {
    const std::align_val_t wide{256};
    try_to("new", [] { return operator new(huge); });
    try_to("new[]", [] { return operator new[](huge); });
    try_to("nothrow new", [] { return operator new(huge, std::nothrow); });
    try_to("aligned new", [=] { return operator new(huge, wide); });
    try_to("aligned nothrow new[]", [=] { return operator new[](huge, wide, std::nothrow); });
    try_to("empty new", [] { return operator new(0); });
    try_to("empty aligned new", [=] { return operator new(0, wide); });
    for (int count = 1; count < 40; count += 9) {
        Page *one = new Page, *many = new Page[count];
        Counted *counted = new Counted[count];
        std::memset(many, 1, count * sizeof *many);
        std::printf("%zu %zu %d\n", reinterpret_cast<std::uintptr_t>(one) % 4096,
                    reinterpret_cast<std::uintptr_t>(many) % 4096, Counted::alive);
        delete one;
        delete[] many;
        delete[] counted;
    }
    operator delete(nullptr);
    // Enough for a second allocator to find out, if it were given our objects or we its.
    for (int round = 0; round < 20; round++) {
        static Counted *singles[5000], *arrays[5000];
        for (int i = 0; i < 5000; i++) {
            singles[i] = i % 2 ? new Counted : new (std::nothrow) Counted;
            arrays[i] = i % 2 ? new Counted[3] : new (std::nothrow) Counted[3];
        }
        for (int i = 0; i < 5000; i++) {
            delete singles[i];
            delete[] arrays[i];
        }
    }
#ifdef REPLACES
    std::printf("%ld calls of our new, %ld of our delete\n", news, deletes);
#endif
}
