# shellcheck shell=bash
# status: 1
# intent: what crashed
# wanted: heap-use-after-free
# wanted: total /src/shop/cart.c:4
# wanted: empty /src/shop/cart.c:3
cat >cart.c <<'END'
#include <stdio.h>
#include <stdlib.h>
void empty(int *cart) { free(cart); }
int total(int *cart) { return cart[1]; }
int main(void) {
    int *cart = calloc(4, sizeof *cart);
    for (int i = 0; i < 400; i++) printf("order %d priced, %d errors so far\n", i, 0);
    fflush(stdout);
    empty(cart);
    return total(cart);
}
END
gcc -g -fsanitize=address cart.c -o cart && ./cart
