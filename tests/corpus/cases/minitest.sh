# shellcheck shell=bash
# status: 1
# intent: which tests fail
# wanted: test_vat
# wanted: Expected: 19
# wanted: Actual: 7
# wanted: test_greeting
# wanted: undefined method `upcase'
{
    echo 'require "minitest/autorun"; class ShopTest < Minitest::Test'
    for name in $(names 330); do echo "def test_${name}_error; assert true; end"; done
    echo 'def test_vat; assert_equal 19, 7; end'
    echo 'def test_greeting; nil.upcase; end; end'
} >shop_test.rb
ruby shop_test.rb --verbose --seed 1
