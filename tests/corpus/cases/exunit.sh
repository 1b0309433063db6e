# shellcheck shell=bash
# status: 2
# intent: which test fails
# wanted: sums the basket
# wanted: left:  6
# wanted: right: 7
{
    echo 'ExUnit.start(trace: true, seed: 0); defmodule ShopTest do use ExUnit.Case'
    for name in $(names 120); do echo "test \"$name returns an error\" do assert true end"; done |
        sed '70a test "sums the basket" do assert Enum.sum([1, 2, 3]) == 7 end'
    echo end
} >shop_test.exs
elixir shop_test.exs
