# shellcheck shell=bash
# status: 1
# intent: which test fails
# wanted: keeps the currency
# wanted: 'EUR'
# wanted: 'USD'
{
    echo "const { test } = require('node:test'), assert = require('node:assert')"
    for name in $(names 200); do
        echo "test('$name rejects an invalid request', () => {})"
    done | sed "120a test('keeps the currency', () => assert.deepStrictEqual({ sum: 3, unit: 'EUR' }, { sum: 3, unit: 'USD' }))"
} >shop.test.js
node --test --test-reporter tap
