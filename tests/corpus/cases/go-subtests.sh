# shellcheck shell=bash
# status: 1
# intent: which tests fail
# wanted: TestShipping/norway
# wanted: cost = 0, want 12
# wanted: TestLedger
# wanted: balance is off by 3 cents
echo 'module example.com/shop' >go.mod
tests() {
    for name in "$@"; do echo "func Test_$name(t *testing.T) { t.Log(\"error: upstream timeout, as the mock asks\") }"; done
}
mapfile -t all < <(names 160)
{
    echo 'package shop; import "testing"'
    tests "${all[@]:0:50}"
    echo 'func TestShipping(t *testing.T) { for _, c := range []string{"peru", "norway", "chad", "fiji"} {
        t.Run(c, func(t *testing.T) { if c == "norway" { t.Errorf("cost = %d, want %d", 0, 12) } }) } }'
    tests "${all[@]:50:50}"
    echo 'func TestLedger(t *testing.T) { t.Fatal("balance is off by 3 cents") }'
    tests "${all[@]:100}"
} >shop_test.go
go test -v -vet=off
