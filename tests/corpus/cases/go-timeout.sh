# shellcheck shell=bash
# status: 1
# intent: which test hangs
# wanted: test timed out
# wanted: TestDrain
# wanted: queue.go:2
echo 'module example.com/shop' >go.mod
printf 'package shop\nfunc Drain(c chan int) { <-c }\nfunc Work() { select {} }\n' >queue.go
printf 'package shop; import "testing"\nfunc TestPool(t *testing.T) { for i := 0; i < 90; i++ { go Work() } }\nfunc TestDrain(t *testing.T) { Drain(make(chan int)) }\n' >shop_test.go
go test -vet=off -timeout 1s
