// The C++ kinds of leak, marked as in planted.c: planted_cxx [REQUESTS].
#include <cstdio>
#include <map>
#include <memory>
#include <stdexcept>
#include <string>
#include <vector>

namespace shop {

struct Cart {
    std::vector<int> items;
    std::shared_ptr<Cart> self;

    __attribute__((noipa)) void fill(int count) {
        items.resize(count); // LEAK: indirectly, inside a lost cart
        items.front() = count;
    }
};

std::map<int, std::string> catalogue;

__attribute__((noipa)) void check(const Cart *, int request) {
    if (request % 20 == 0)
        throw std::runtime_error("out of stock");
}

__attribute__((noipa)) void order(int request) {
    Cart *cart = new Cart; // LEAK: when an exception passes
    cart->fill(30);
    check(cart, request);
    delete cart;
}

template <typename T> __attribute__((noipa)) void share(int request) {
    auto object = std::make_shared<T>(); // LEAK: a cycle of shared pointers
    if (request % 7 == 0)
        object->self = object;
}

} // namespace shop

int main(int argc, char **argv) {
    int requests = argc > 1 ? std::stoi(argv[1]) : 1000, failed = 0;
    for (int request = 0; request < requests; request++) {
        shop::catalogue[request % 500] = std::string(100 + request % 50, 'x');
        shop::share<shop::Cart>(request);
        try {
            shop::order(request);
        } catch (const std::exception &) {
            failed++;
        }
    }
    std::printf("%d\n", failed);
}
