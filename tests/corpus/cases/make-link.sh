# shellcheck shell=bash
# status: 2
# intent: why does the build fail
# wanted: undefined reference to `round_cents'
# wanted: tax.c:3
# wanted: multiple definition of `default_rate'
for name in $(names 45); do
    printf 'int %s(int error) {\n    int failed;\n    return 0;\n}\n' "$name" >"$name.c"
done
printf 'int round_cents(int);\nint default_rate = 19;\nint tax(int sum) { return round_cents(sum); }\n' >tax.c
printf 'int default_rate = 7;\nint main(void) { return 0; }\n' >main.c
cat >Makefile <<'END'
CFLAGS = -g -Wall -Wextra
shop: $(patsubst %.c,%.o,$(wildcard *.c))
	$(CC) -o $@ $^
END
make
